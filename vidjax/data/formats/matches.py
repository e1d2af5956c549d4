"""Matches with tables of segments, which may name their video by their own name or place."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UserError
from vidjax.base.paths import relative
from vidjax.data import sheets
from vidjax.data.examples import Example, Listing, check_labels, composed
from vidjax.data.formats import (
    group_columns,
    label_table,
    readers,
    stretches,
    table_search,
    times,
    wording,
)
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.options import Options
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import Table
from vidjax.data.formats.split_names import split_in_name
from vidjax.data.tables import Columns, read_sheet
from vidjax.video import is_media
from vidjax.video.files import is_still

COLUMNS: Columns = {
    "start": list(times.START),
    "end": list(times.END),
    "label": ["label", "class", "scene", *label_table.COLUMNS["label"]],
    "video": "video videoname file filename path filepath videopath match".split(),
}
LEAST_MATCHES = 3  # to split by match: one for each split

Namer = Callable[[str, str], str]  # from a label and where it stands, to its class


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
    sheet = read_sheet(path, COLUMNS, optional=["video"])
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
    """Lists the rows of every table as stretches of their matches."""
    rows = _segments(tables, class_of)
    root = tables[0].path.parent
    check_labels((row.label for row in rows), root)
    names = [relative(row.path, root) for row in rows]
    spans = [
        f"{name}@{row.start:.12g}-{row.end or math.inf:.12g}"
        for name, row in zip(names, rows, strict=True)
    ]

    # With too few matches to hold one out, whole segments are held out, and the score says so.
    by_segment = len(set(names)) < LEAST_MATCHES and not scoring
    columns = group_columns.concatenated([(len(t.rows), t.group_columns) for t in tables])
    labels, splits = [row.label for row in rows], [row.split for row in rows]
    grouping = group_columns.choose(
        columns, spans if by_segment else names, labels, splits, scoring
    )
    examples = {}
    for row, span, group in zip(rows, spans, grouping.groups, strict=True):
        name = f"{span} {row.label}" if span in examples else span
        examples[name] = dataclasses.replace(
            row, id=name, group=group or (span if by_segment else "")
        )
    grouped_by = grouping.description or ("the segments" if by_segment else "")
    unused = wording.unused_columns(tables, root, grouping.unused)
    found = Listing(list(examples.values()), leaky=by_segment, grouped_by=grouped_by, unused=unused)
    return dataclasses.replace(found, reading=wording.of_tables(found, tables, root, []))


def _segments(tables: Sequence[Table], class_of: Namer) -> list[Example]:
    videos_in = functools.cache(_videos_in)
    videos_named = functools.cache(functools.partial(_videos_named, videos_in=videos_in))
    # A table called test_match.csv is named after its video, and not after a split.
    are_split_tables = len(tables) > 1 and all(
        split_in_name(table.path.stem) and table.rows[0].path != table.path.stem for table in tables
    )
    first_name: dict[Path, Path] = {}  # of each video, which links may give several names
    segments = []
    for table in tables:
        videos = []
        table_split = split_in_name(table.path.stem) if are_split_tables else ""
        for row in table.rows:
            wanted, where = table.path.parent / row.path, table.where(row)
            found = videos_named(wanted)
            if not found and len(tables) == 1 and row.path == table.path.stem:
                found = videos_in(wanted.parent)
            if len(found) != 1:
                raise UserError(f"{where}: there must be exactly one video named {wanted}.")
            videos.append(str(first_name.setdefault(found[0].resolve(), found[0])))
            row.path = found[0].name  # for messages, where the table itself names no video
        spans, _ = stretches.checked_spans(table, videos)
        for row, video, (start, end) in zip(table.rows, videos, spans, strict=True):
            label, split = class_of(row.label, table.where(row)), row.split or table_split
            segments.append(Example("", video, label, split=split, start=start, end=end))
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
