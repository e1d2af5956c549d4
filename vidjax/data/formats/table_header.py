"""Finding the row that names a table's columns, among titles and rows of data."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence

from vidjax.data import sheets
from vidjax.data.formats import (
    times,
)
from vidjax.data.formats.column_names import IDS, LABELS, PATHS
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.tables import Header

_NAMES_OF_CLIPS, _STARTS = {*PATHS, *IDS}, set(times.STARTS)


def find(file: LabelFile) -> Header | None:
    """Returns the header, with the meanings that `data.columns` gives its columns."""
    rows = [h for h in file.headers if len(h.names) > 1 and not _names_files(h.names)]
    # Under weaker signs, a row that follows a video's name is a row of a list.
    on_top = [h for h in rows if not any(_names_files(cells) for _, cells in h.titles)]
    above_files = [h for h in on_top if _is_above_files(h)]
    named = set(map(sheets.column_key, file.choice.column_names)) - {""}
    surest_first = itertools.chain(
        (h for h in rows if named and named <= set(h.keys)),
        (h for h in rows if _has(h, _NAMES_OF_CLIPS) and _has(h, LABELS)),
        (h for h in on_top if _has(h, _STARTS) and (_has(h, times.ENDS) or _has(h, LABELS))),
        (h for h in above_files if _has(h, _NAMES_OF_CLIPS)),
        (h for h in on_top if _has(h, _NAMES_OF_CLIPS) and _is_full(h)),
        (h for h in above_files if _has(h, LABELS) or _is_full(h, 3)),
        (h for h in on_top if _has(h, LABELS) and _is_above_ids(file, h)),
        (h for h in on_top if _is_above_clips(file, h)),
    )
    found = next(surest_first, None)
    if found is None:
        return None
    check_named_columns(file, found.names)
    if file.choice.in_order and file.options.scoring and _has(found, LABELS):
        return found  # The order is that of the training data's list, which had no header.
    return dataclasses.replace(found, keys=file.choice.keys(found.names))


def _names_files(cells: Sequence[str]) -> bool:
    return any(map(sheets.names_media, cells))


def _has(header: Header, keys: Collection[str]) -> bool:
    return any(key in keys for key in header.keys)


def _is_full(header: Header, least: int = 2) -> bool:
    return sum(map(bool, header.keys)) >= least


def _is_above_files(header: Header) -> bool:
    first = next(header.below(), (0, []))[1]
    return len(first) <= len(header.names) and _names_files(first)


def _is_above_ids(file: LabelFile, header: Header) -> bool:
    first = next(header.below(), (0, []))[1]
    pairs = zip(header.names, first, strict=False)
    return any(file.names_clips([cell]) and not file.names_clips([name]) for name, cell in pairs)


def _is_above_clips(file: LabelFile, header: Header) -> bool:
    """Returns whether a row that `data.columns` gives in order names no clip, and the next does."""
    order = file.choice.in_order
    first = next(header.below(), (0, []))[1]
    if "path" not in order or not len(order) <= len(header.names) == len(first):
        return False
    above, below = ([cells[order.index("path")]] for cells in (header.names, first))
    is_name = not any(map(str.isdecimal, above[0]))
    return is_name and file.names_clips(below) and not file.names_clips(above)


def check_named_columns(file: LabelFile, names: Sequence[str]) -> None:
    """Raises if `data.columns` names a column that the table does not have."""
    keys = set(map(sheets.column_key, names))
    for name in file.choice.column_names:
        if name != "*" and sheets.column_key(name) not in keys and not file.options.scoring:
            raise sheets.NotATableError(
                f"data.columns names {name!r}, but {file.origin} has only: {', '.join(names)}."
            )
