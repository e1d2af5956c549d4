"""Checking a data set before training on it."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data import checking, groups, recordings, splits, strata, survey
from vidjax.data.examples import Dataset, Example, LeftOut, Listing
from vidjax.data.formats import wording
from vidjax.data.qualifications import are_independent, qualifications
from vidjax.data.sampler import Sampler
from vidjax.evaluation import pages
from vidjax.video import Clip, sample

SHEET_ROWS, SHEET_FRAMES = 20, 8


def inspect(data: ConfigDict, listing: Listing, size: int, sheet: Path) -> dict[str, Any]:
    """Decodes every frame of every file, draws the contact sheet, and returns the findings."""
    sampler = Sampler.of(data)
    clips, unreadable = _decode(listing.examples)
    if not clips:
        raise UserError(
            f"None of the {len(unreadable)} files can be read. The first: {unreadable[0]}"
        )
    readable = [example for example, _ in clips]
    videos = [(example, clip) for example, clip in clips if not example.is_still]

    try:
        dataset, problem = checking.split_readable(listing, data, readable, unreadable), None
    except UserError as error:
        dataset = Dataset(listing.classes, readable, unreadable, listing.ignored)
        problem = str(error)
    copies = collections.defaultdict(list)
    for example in readable:
        copies[example.content].append(example.name)
    durations = [_seconds(example, clip) for example, clip in videos]
    sizes = collections.Counter("{}x{}".format(*clip.source_size) for _, clip in clips)
    shown = _one_class_after_another(readable)[:SHEET_ROWS]
    _draw_sheet(shown, sampler, size, sheet)
    return {
        "reading": wording.reading_of(listing),
        "unused": listing.unused,
        "count": len(readable),
        "stills": len(readable) - len(videos),
        "groups": len(set(splits.join_groups(dataset.examples))),
        "groups_are_independent": are_independent(dataset, dataset.examples),
        "groups_used": groups.describe(dataset.examples, listing.grouped_by),
        "qualifications": [] if problem else qualifications(dataset, dataset.split("test")),
        "task": listing.task,
        "classes": _class_counts(dataset),
        "numbers": _number_ranges(dataset),
        "split_problem": problem,
        "durations": {
            statistic.__name__: float(statistic(durations))
            for statistic in (np.min, np.median, np.max)
            if videos
        },
        "sizes": dict(sizes.most_common()),
        "unreadable": list(map(dataclasses.asdict, dataset.unreadable)),
        "duplicates": [names for names in copies.values() if len(names) > 1],
        "short": [
            {"path": example.name, "frames": _frames_in(_seconds(example, clip), clip)}
            for example, clip in videos
            if _is_short(example, clip, sampler)
        ],
        "dropped": list(map(dataclasses.asdict, dataset.dropped)),
        "contact_sheet": str(sheet),
        "contact_sheet_rows": [example.id for example in shown],
    }


def _class_counts(dataset: Dataset) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {name: collections.Counter() for name in dataset.classes}
    for example in dataset.examples:
        for label in example.labels:
            counts[label][example.split or "unsplit"] += 1
    return counts


def _number_ranges(dataset: Dataset) -> dict[str, dict[str, float]]:
    """Returns, by split, how many examples have a number, and its least, median and greatest."""
    values = collections.defaultdict(list)
    for example in dataset.examples:
        if example.value is not None:
            values[example.split or "unsplit"].append(example.value)
    return {
        split: {"count": len(own), "min": min(own), "median": np.median(own), "max": max(own)}
        for split, own in values.items()
    }


def _decode(examples: Sequence[Example]) -> tuple[list[tuple[Example, Clip]], list[LeftOut]]:
    """Returns the examples that read, each with the facts about its video, and the others."""
    # One stretch of each recording is enough to decode all of its frames.
    thorough = {example.path: example.id for example in examples}

    def read(example: Example) -> tuple[Example, Clip] | LeftOut:
        try:
            example = survey.with_digest(example)
            clip = survey.read_overview(example, thorough[example.path] == example.id)
        except UnreadableFileError as error:
            return LeftOut(error.path, error.cause)
        example = survey.as_read(example, clip.total_frames)
        return example, dataclasses.replace(clip, frames=clip.frames[:0].copy())

    results = recordings.read_each(read, examples, "Decoding")
    clips = [result for result in results if isinstance(result, tuple)]
    return clips, [result for result in results if isinstance(result, LeftOut)]


def _seconds(example: Example, clip: Clip) -> float:
    end = clip.duration if example.end is None else min(example.end, clip.duration)
    return end - example.start


def _frames_in(seconds: float, clip: Clip) -> int:
    """Returns how many of a video's frames lie in so many seconds, at its mean rate."""
    share = seconds / clip.duration if clip.duration else 1
    return max(round(share * clip.total_frames), 1)


def _is_short(example: Example, clip: Clip, sampler: Sampler) -> bool:
    """Returns whether an example has fewer frames than the sampler asks for."""
    seconds = min(_seconds(example, clip), sampler.duration or math.inf)
    return math.ceil(_frames_in(seconds, clip) / (sampler.stride or 1)) < sampler.num_frames


def _one_class_after_another(examples: Sequence[Example]) -> list[Example]:
    counts: collections.Counter[str] = collections.Counter()
    places_in_class = []
    for example in strata.as_classes(examples):
        places_in_class.append(counts[example.label])
        counts[example.label] += 1
    return [examples[place] for place in np.argsort(places_in_class, kind="stable")]


def _draw_sheet(examples: Sequence[Example], sampler: Sampler, size: int, path: Path) -> None:
    """Draws frames exactly as the backbone gets them: a row for each video, or a grid of stills."""
    strips = []
    for example in examples:
        frames = sampler.read_example(example, size).frames
        strips.append(frames[np.unique(sample.evenly(len(frames), SHEET_FRAMES))])
    longest = max(map(len, strips))
    columns = max(1, SHEET_FRAMES // max(longest, 2))
    rows = math.ceil(len(strips) / columns)
    figure = Figure(figsize=(11, rows * (11 / columns / longest + 0.3)), layout="constrained")
    for number, (example, strip) in enumerate(zip(examples, strips, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(np.concatenate(strip, axis=1))
        axes.set(xlim=(-0.5, longest * size - 0.5))
        axes.set_axis_off()
        title = f"{number}. {example.caption}"
        if columns == 1:
            title += f": {example.id}"
        axes.set_title(title[: 130 // columns], loc="left", fontsize=9, parse_math=False)
    pages.save_figure(path, figure)
