"""From the timed rows of a listing to examples: overlaps, unlabelled time and long segments."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from vidjax.base import parallel
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.base.paths import short_names
from vidjax.data import events, labels, timelines
from vidjax.data.events import Timeline
from vidjax.data.examples import Example, LeftOut, Listing, composed, normalize_label
from vidjax.data.sampler import LATE_END
from vidjax.data.timelines import Renaming
from vidjax.video import sample
from vidjax.video.footage import Footage

KEYS = ("background", "segment_length")

_TYPICAL_LENGTHS = (1.0, 5.0)  # the least and the most seconds of a part, by default
_LONG = 3  # A segment that is more than so many parts long is divided.
_MOST_PARTS = 32  # of one segment or gap
_SLIVER = 0.25  # seconds; a shorter overlap comes from rounding the times


@dataclasses.dataclass(frozen=True)
class _Rules:
    background: str  # the class of unlabelled time, or ""
    part_length: float  # in seconds
    divides: bool  # whether a segment's target also holds for each part of it


@dataclasses.dataclass(frozen=True)
class _Recording:
    name: str
    first: Example  # its first row as it was read, which may since have been left out
    rows: list[Example]
    dropped: list[tuple[float, float | None]]  # the spans of the rows of dropped classes


def as_examples(listing: Listing, as_read: Listing, data: ConfigDict) -> Listing:
    """Returns a listing in which no two examples share any time, and none is very long.

    `as_read` is the listing before any class was renamed or left out.
    """
    renaming = Renaming(data.rename, data.drop, data.classes)
    if listing.timelines:  # Records hold examples that are already made.
        return renaming.of_timelines(listing)
    if not any(example.is_stretch for example in as_read.examples):
        return listing
    has_values = any(example.is_plain_number for example in listing.examples)
    task = data.task or ("number" if has_values else listing.task)
    rules = _rules(listing, data, task)
    rows_read, rows_kept = _by_recording(as_read.examples), _by_recording(listing.examples)
    recordings = []
    for path, name in _short_names(list(rows_read)).items():
        given = list(map(timelines.row_of, rows_read[path]))
        dropped = [(a, b) for a, b, own in renaming.of_rows(given, task == "tags") if own is None]
        # A row stays in a listing of tags even if all of its own are dropped.
        kept = [
            e for e in rows_kept.get(path, []) if e.tags != () or (e.start, e.end) not in dropped
        ]
        recordings.append(_Recording(name, rows_read[path][0], kept, dropped))

    to_cut = [recording for recording in recordings if _needs_cutting(recording, rules)]
    cut = parallel.thread_map(lambda recording: _cut(recording, rules), to_cut)
    made = {recording.first.path: own for recording, own in zip(to_cut, cut, strict=True)}
    examples_of = {one.first.path: one.rows for one in recordings} | made
    found = dataclasses.replace(
        listing,
        examples=list(itertools.chain(*examples_of.values())),
        timelines=[
            Timeline(
                examples=[e.id for e in examples_of[path]], rows=list(map(timelines.row_of, rows))
            )
            for path, rows in rows_read.items()
            if not rows[0].is_still
        ],
        background=rules.background,
    )
    if task != "tags" and all(example.tags is None for example in listing.examples):
        found = _with_overlaps_settled(found, may_be_tags=task == "class" and not data.task)
    return renaming.of_timelines(found)


def grouped_by_recording(listing: Listing, scoring: bool = False) -> Listing:
    """Makes its recording the group of each segment that has no wider one."""
    if not listing.timelines:
        return listing
    recordings = _by_recording([e for e in listing.examples if not e.group and not e.is_still])
    if not recordings:
        return listing
    # Other data may call another recording by the same short name as the training data does.
    names = {path: path for path in recordings} if scoring else _short_names(list(recordings))
    for path, examples in recordings.items():
        # Where a given split tears a recording, the splitting leaves out its training part.
        if len({example.split or "train" for example in examples}) > 1:
            del names[path]
    examples = [
        dataclasses.replace(e, group=names[e.path]) if e.path in names and not e.group else e
        for e in listing.examples
    ]
    grouped_by = " and ".join(filter(None, [listing.grouped_by, "the recordings"]))
    return dataclasses.replace(listing, examples=examples, grouped_by=grouped_by)


def check_inside(row: Example, duration: float) -> None:
    """Raises for a segment that its recording does not hold."""
    if row.start >= duration:
        fault = f"starts at {row.start:g} s"
    elif row.end is not None and row.end > duration + LATE_END:
        fault = f"ends at {row.end:g} s"
    else:
        return
    name = Path(row.path).name
    raise UserError(f"{row.id}: the segment {fault}, but {name} lasts {duration:.2f} s.")


def _rules(listing: Listing, data: ConfigDict, task: str) -> _Rules:
    spellings = {normalize_label(name): name for name in listing.classes}
    background = spellings.get(normalize_label(data.background), data.background.strip())
    lengths = [e.end - e.start for e in listing.examples if e.end is not None]
    typical = np.clip(statistics.median(lengths or [math.inf]), *_TYPICAL_LENGTHS)
    # A number may count or total something, and is then wrong for a part of its segment.
    divides = task != "number"
    return _Rules(background, data.segment_length or float(typical), divides)


def _by_recording(examples: Sequence[Example]) -> dict[str, list[Example]]:
    recordings = collections.defaultdict(list)
    for example in examples:
        recordings[example.path].append(example)
    return dict(recordings)


def _short_names(paths: Sequence[str]) -> dict[str, str]:
    """Returns names that tell the recordings apart, and stay the same when the data moves."""
    return dict(zip(paths, map(composed, short_names(paths)), strict=True))


def _needs_cutting(recording: _Recording, rules: _Rules) -> bool:
    """Most recordings do not, and so need not be opened."""
    if recording.first.is_still:
        return False
    spans = sorted((row.start, row.end or math.inf) for row in recording.rows)
    overlap = any(start < end for (_, end), (start, _) in itertools.pairwise(spans))
    has_long_row = any(_is_long(end - start, rules) for start, end in spans)
    return overlap or has_long_row or bool(rules.background)


def _is_long(seconds: float, rules: _Rules) -> bool:
    return rules.divides and seconds > _LONG * rules.part_length


def _cut(recording: _Recording, rules: _Rules) -> list[Example]:
    """Returns the examples of one recording. One that several labels cover has them as tags."""
    rows = recording.rows
    try:
        duration = Footage(Path(recording.first.path)).duration
    except UnreadableFileError:
        return rows  # The check of the files names it.
    for row in rows:
        check_inside(row, duration)
    given = [(row.start, row.end) for row in rows] + recording.dropped
    spans = [(start, min(end or duration, duration)) for start, end in given]

    examples = []
    # Unlabelled time takes its group and its split from the row before it.
    neighbour = min(rows, key=lambda row: row.start, default=recording.first)
    for start, end, places in events.cut(spans, duration):
        covering = [place for place in places if place < len(rows)]
        if covering:
            neighbour = rows[covering[0]]
            shortest_row = min(spans[place][1] - spans[place][0] for place in covering)
            if end - start < min(_SLIVER, shortest_row / 2):
                continue
            piece = _with_labels_of(neighbour, [rows[place] for place in covering], rules)
            is_long = _is_long(end - start, rules)
            if (start, end) == spans[covering[0]] and not is_long:
                examples.append(piece)  # A whole row keeps its id.
                continue
            parts = _parts(start, end, rules.part_length) if is_long else [(start, end)]
        elif rules.background and not places and end - start >= rules.part_length / 2:
            piece = dataclasses.replace(neighbour.without_target(), label=rules.background)
            parts = _parts(start, end, rules.part_length)
        else:
            continue
        examples += [
            dataclasses.replace(piece, id=f"{recording.name}@{a:.12g}-{b:.12g}", start=a, end=b)
            for a, b in parts
        ]
    return examples


def _with_labels_of(example: Example, rows: Sequence[Example], rules: _Rules) -> Example:
    found = {label for row in rows for label in timelines.row_of(row)[2] or ()}
    if len(found) > 1:
        found.discard(rules.background)  # Something happens here.
    if not found and rules.background:
        found = {rules.background}
    if len(found) == 1 and example.tags is None:
        return (
            example if example.value is not None else dataclasses.replace(example, label=min(found))
        )
    tags = (tag for label in found for tag in labels.split_tags(label))
    return dataclasses.replace(example, tags=tuple(tags))


def _parts(start: float, end: float, length: float) -> list[events.Span]:
    """Divides a stretch into equal parts of about that length, and takes a spread of them."""
    count = max(round((end - start) / length), 1)
    edges = np.linspace(start, end, count + 1).round(6).tolist()
    return [(edges[n], edges[n + 1]) for n in sample.evenly(count, min(count, _MOST_PARTS))]


def _with_overlaps_settled(listing: Listing, may_be_tags: bool) -> Listing:
    """Overlaps make the labels tags. Where `data.task` asks for one target, they are left out."""
    overlaps = [example for example in listing.examples if example.tags is not None]
    if not overlaps:
        return listing
    if may_be_tags:
        return _noted(
            dataclasses.replace(listing, task="tags"),
            "Some segments overlap, so the labels are tags.",
        )
    left_out = [LeftOut(e.name, f"is labelled both {' and '.join(e.labels)}") for e in overlaps]
    examples = [example for example in listing.examples if example.tags is None]
    return dataclasses.replace(listing, examples=examples, ignored=listing.ignored + left_out)


def _noted(listing: Listing, sentence: str) -> Listing:
    return dataclasses.replace(listing, reading=f"{listing.reading} {sentence}".strip())
