"""Long videos with a table of labelled segments, as a data set of stills."""

import collections
import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from vidjax.base import cache, ownership, progress
from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.examples import Example, Listing, check_labels, composed
from vidjax.data.formats import group_columns, label_table, readers, table_search, times
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.options import Options
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import Table
from vidjax.data.formats.split_names import split_in_name
from vidjax.video import decode, is_media, picture, source
from vidjax.video.files import is_still
from vidjax.video.footage import Footage

COLUMNS: sheets.Columns = {
    "start": list(times.START),
    "end": list(times.END),
    "label": ["label", "class", "scene", *label_table.COLUMNS["label"]],
    "video": "video videoname file filename path filepath videopath match".split(),
}
MOST_FRAMES = 8  # of a segment, which gives one for each second
LEAST_MATCHES = 3  # to split by match: one for each split
_SLACK = 0.5  # seconds past the video's end, since players round its length

Namer = Callable[[str, str], str]  # from a label and where it stands, to its class


@dataclasses.dataclass(frozen=True, order=True)
class Segment:
    video: Path
    start: float
    end: float
    label: str
    split: str
    where: str
    group: str = ""


def find_tables(path: Path) -> list[Table]:
    """Returns the tables of segments at a table, beside a video, or in a folder."""
    if is_media(path) and path.with_suffix(".csv").is_file():
        return [_read(path.with_suffix(".csv"))]
    tables, failures = [], []
    for file in table_search.candidates(path) if path.is_dir() else [path]:
        if file.suffix.lower() in (".csv", ".tsv", *sheets.WORKBOOK_SUFFIXES):
            try:
                tables.append(_read(file))
            except sheets.NotATableError as error:
                failures.append((file, error))
    for file, failure in failures:
        # A match would be lost in silence if the table that has its name were passed over.
        is_superseded = any(table.path.stem == file.stem for table in tables)
        if tables and not is_superseded and _videos_named(file.with_suffix(""), _videos_in):
            raise failure
    return tables


def _read(path: Path) -> Table:
    """Returns a table whose rows' paths name their video, or are the table's own name."""
    sheet = sheets.read_sheet(path, COLUMNS, optional=["video"])
    named = [place for kind, place in sheet.places.items() if kind == "video"]
    videos = sheet.column(named[0]) if named else [path.stem] * len(sheet)
    for side in ("start", "end"):
        for line, cell in zip(sheet.lines, sheet.column(sheet.places[side]), strict=True):
            if not cell:
                raise UserError(f"{sheet.where(line)}: the {side} is empty.")
    sheet.keys[sheet.places["label"]] = "label"
    file = LabelFile(path, Options(task="class"), Finder())
    return readers.tidied(label_table.from_sheet(file, sheet, clips=(videos, named)))


def listing(tables: Sequence[Table], class_of: Namer, scoring: bool = False) -> Listing:
    """Checks every table, then saves the segments' frames in the cache and lists them."""
    segments = _segments(tables, class_of)
    check_labels((segment.label for segment in segments), tables[0].path.parent)
    footages = {video: Footage(video) for video in dict.fromkeys(s.video for s in segments)}
    by_match = len(footages) >= LEAST_MATCHES
    digests = {video: source.digest(video) for video in footages}
    units = [
        f"match {digests[s.video][:12]}" + ("" if by_match else f" from {s.start:g}")
        for s in segments
    ]
    columns = group_columns.concatenated([(len(t.rows), t.group_columns) for t in tables])
    labels, splits = [s.label for s in segments], [s.split for s in segments]
    grouping = group_columns.choose(columns, units, labels, splits, scoring)

    in_match = collections.defaultdict(list)
    for segment, group, unit in sorted(zip(segments, grouping.groups, units, strict=True)):
        in_match[segment.video].append(dataclasses.replace(segment, group=group or unit))
    for video, footage in footages.items():
        _check(in_match[video], footage)
    examples = []
    for video, footage in footages.items():
        name = os.path.relpath(video, tables[0].path.parent)
        examples += _stills(footage, name, digests[video], in_match[video])
    grouped_by = grouping.description or ("the match" if by_match else "the segment")
    return Listing(examples, grouped_by=grouped_by)


def _segments(tables: Sequence[Table], class_of: Namer) -> list[Segment]:
    videos_in = functools.cache(_videos_in)
    videos_named = functools.cache(functools.partial(_videos_named, videos_in=videos_in))
    # A table called test_match.csv is named after its video, and not after a split.
    are_split_tables = len(tables) > 1 and all(
        split_in_name(table.path.stem) and table.rows[0].path != table.path.stem for table in tables
    )
    first_name: dict[Path, Path] = {}  # of each video, which links may give several names
    segments = []
    for table in tables:
        table.warn_of_unused_columns()
        table_split = split_in_name(table.path.stem) if are_split_tables else ""
        for row in table.rows:
            wanted, where = table.path.parent / row.path, table.where(row)
            found = videos_named(wanted)
            if not found and len(tables) == 1 and row.path == table.path.stem:
                found = videos_in(wanted.parent)
            if len(found) != 1:
                raise UserError(f"{where}: there must be exactly one video named {wanted}.")
            video = first_name.setdefault(found[0].resolve(), found[0])
            start, end = row.span
            label, split = class_of(row.label, where), row.split or table_split
            segments.append(Segment(video, start, end or math.inf, label, split, where))
    return segments


def _videos_in(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return ownership.without_outputs(f for f in files if is_media(f) and not is_still(f))


def _videos_named(wanted: Path, videos_in: Callable[[Path], list[Path]]) -> list[Path]:
    """Returns the videos that have this name, with or without their extension, in any case."""
    key = composed(wanted.name).casefold()
    return [
        video
        for video in videos_in(wanted.parent)
        if key in (composed(video.name).casefold(), composed(video.stem).casefold())
    ]


def _check(segments: Sequence[Segment], footage: Footage) -> None:
    for segment in segments:
        ends_late = footage.duration + _SLACK < segment.end < math.inf
        if segment.start >= footage.duration or ends_late:
            raise UserError(
                f"{segment.where}: the segment ends at {segment.end:g} s, but "
                f"{footage.path.name} lasts {footage.duration:.2f} s."
            )
    for first, second in itertools.pairwise(segments):
        if second.start < first.end:
            raise UserError(f"{second.where}: the segment overlaps that of {first.where}.")


def _stills(footage: Footage, name: str, digest: str, segments: Sequence[Segment]) -> list[Example]:
    folder = cache.root() / "stills" / cache.key(digest, decode.VERSION)
    examples = {}
    for segment in segments:
        length = min(segment.end, footage.duration) - segment.start
        count = min(math.ceil(length), MOST_FRAMES)
        moments = segment.start + (np.arange(count) + 0.5) * length / count
        for time in moments.tolist():
            file = folder / f"{time:.3f}.jpg"
            examples[time] = Example(
                f"{name}@{time:.3f}", str(file), segment.label, segment.group, segment.split
            )
    missing = [time for time, example in examples.items() if not Path(example.path).exists()]
    if missing:
        frames = (f for f, repeats in footage.at(np.array(missing)) for _ in range(repeats))
        for frame, time in zip(frames, progress.bar(missing, name, "frame"), strict=True):
            picture.write_still(Path(examples[time].path), frame.rgb(None))
    return list(examples.values())
