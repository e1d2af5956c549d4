"""The readers of label files, and the choice among them. A plugin may add to `READERS`."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.base.registry import Registry
from vidjax.data import sheets
from vidjax.data.examples import LeftOut, check_labels
from vidjax.data.formats import json_table, label_list, label_table
from vidjax.data.formats.datasets import (
    activitynet,
    breakfast,
    charades,
    hmdb51,
    kinetics,
    slowfast,
    something,
)
from vidjax.data.formats.label_file import JSON_SUFFIXES, TEXT_SUFFIXES, LabelFile
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named, split_of_table
from vidjax.data.formats.tools import annotate, boris, deepethogram, elan, fiftyone, label_studio

__all__ = ["READERS", "LabelFile", "Reader", "Row", "Table", "read", "suffixes"]

_TABLES = (*TEXT_SUFFIXES, *sheets.WORKBOOK_SUFFIXES)
# These are looked at in a folder only so that labels in them are not passed over in silence.
_UNREAD_SUFFIXES = (".parquet", ".xml", ".yaml", ".yml")


@dataclasses.dataclass(frozen=True)
class Reader:
    read: Callable[[LabelFile], Table | None]  # returns None for a file in another format
    suffixes: tuple[str, ...]  # of the files that it is shown, in lower case


READERS: Registry[Reader] = Registry(
    {
        "activitynet": Reader(activitynet.read, JSON_SUFFIXES),
        "breakfast": Reader(breakfast.read, (".txt",)),
        "charades": Reader(charades.read, _TABLES),
        "hmdb51": Reader(hmdb51.read, (".txt",)),
        "kinetics": Reader(kinetics.read, _TABLES),
        "slowfast": Reader(slowfast.read, TEXT_SUFFIXES),
        "something": Reader(something.read, JSON_SUFFIXES),
        "annotate": Reader(annotate.read, _TABLES),
        "boris": Reader(boris.read, (*_TABLES, *JSON_SUFFIXES)),
        "deepethogram": Reader(deepethogram.read, _TABLES),
        "elan": Reader(elan.read, (*_TABLES, ".eaf")),
        "fiftyone": Reader(fiftyone.read, JSON_SUFFIXES),
        "label_studio": Reader(label_studio.read, (*_TABLES, *JSON_SUFFIXES)),
    }
)
# These read whatever has no format of its own.
_GENERAL = (json_table.read, label_table.read, label_list.read)


def suffixes() -> tuple[str, ...]:
    """Returns the extensions of the files that may hold labels."""
    own = (suffix for reader in READERS.values() for suffix in reader.suffixes)
    return tuple({*own, *_TABLES, *JSON_SUFFIXES, *_UNREAD_SUFFIXES})


def read(path: Path, options: Options = DEFAULT, finder: Finder | None = None) -> list[Table]:
    """Returns a file's table, or one for each sheet of a workbook that has labels."""
    file = LabelFile(Path(os.path.abspath(path)), options, finder or Finder())
    if not path.stat().st_size:
        raise NoLabelsError(f"{path} is empty.")
    if not sheets.is_workbook(path):
        return [tidied(_read(file), options)]
    grids = {grid.origin.worksheet: grid for grid in sheets.workbook_grids(file.path)}
    if file.choice.named("sheet") and len(grids) > 1:
        grids = {name: grids[name] for name in file.choice.pick("sheet", list(grids), path)}
    tables, failures = [], []
    for grid in grids.values():
        try:
            tables.append(tidied(_read(dataclasses.replace(file, worksheet=grid)), options))
        except sheets.NotATableError as error:
            failures.append(error)
    if not tables:
        raise failures[0] if failures else NoLabelsError(f"{path} is empty.")
    others = [name for name in grids if name not in (table.origin.worksheet for table in tables)]
    return [dataclasses.replace(tables[0], unused_sheets=others), *tables[1:]]


def _read(file: LabelFile) -> Table:
    found = {}
    for name, reader in READERS.items():
        if file.suffix in reader.suffixes and (table := _attempt(name, reader, file)):
            found[name] = table
    if len(found) > 1:
        raise UserError(
            f"{file.origin} fits the readers {' and '.join(found)}. Make a plugin's reader "
            "decline such files, or register it under the name of the one that it replaces."
        )
    if found:
        return found.popitem()[1]
    if file.suffix in _UNREAD_SUFFIXES:
        raise sheets.NotATableError(
            f"{file.path}: vidjax does not read labels from {file.suffix} files. Write them as "
            "CSV, with the columns path and label."
        )
    for read_general in _GENERAL:
        if table := read_general(file):
            return table
    raise sheets.NotATableError(
        f"{file.origin} is in no format that vidjax knows. It has neither `path label` lines nor "
        "a header with a path column (such as path, file or video) and a label column (such as "
        "label or class). If its columns have other names, give them in data.columns, as in "
        "path=NAME,label=NAME."
    )


def _attempt(name: str, reader: Reader, file: LabelFile) -> Table | None:
    """A tool's JSON is taken on trust once its format is recognised, so a fault ends up here."""
    try:
        return reader.read(file)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{file.origin} looks like the format {name}, but part of it is missing or of the "
            f"wrong kind ({type(error).__name__}: {error})."
        ) from error


def tidied(table: Table, options: Options = DEFAULT) -> Table:
    """Cleans the paths and labels, and raises for a row that lacks either."""
    if options.task != "number":
        table = _without_unlabelled_tests(table)
    typed = {label for row in table.rows for label in row.labels}
    check_labels(
        filter(str.strip, {text.translate(sheets.INVISIBLE) for text in typed}), table.origin
    )
    cleaned = {label: sheets.cleaned(label) for label in typed}
    are_classes = all(len(row.labels) == 1 for row in table.rows)
    for row in table.rows:
        row.path = row.path.strip().replace("\\", "/")
        if row.tags is None or are_classes:
            row.label, row.tags = cleaned[row.labels[0]], None
        else:
            row.tags = tuple(sorted({cleaned[tag] for tag in row.tags} - {""}))
        start, end = row.span
        if not row.path:
            raise UserError(f"{table.where(row)}: the path is empty.")
        if row.labels == ("",) and options.task != "tags":
            advice = "If the labels are tags, and this clip has none, set data.task=tags."
            if options.task == "number":
                advice = "Give the clip its number, or remove the row."
            raise UserError(f"{table.where(row)}: the label is empty. {advice}")
        if not (0 <= start < float("inf")) or not (end is None or start < end):
            raise UserError(f"{table.where(row)}: a segment cannot run from {start:g} to {end}.")
    return table


def _without_unlabelled_tests(table: Table) -> Table:
    """Published data often withholds all of its test labels, and writes nothing or -1 for them."""
    blank = [n for n, row in enumerate(table.rows) if row.tags is None and row.label in ("", "-1")]
    if not blank:
        return table
    of_table = split_of_table(table.origin)
    tests = [
        number
        for number, row in enumerate(table.rows)
        if (row.split or split_named(row.path.partition("/")[0]) or of_table) == "test"
    ]
    if blank != tests:
        return table
    if len(blank) == len(table.rows):
        raise NoLabelsError(f"{table.origin} names test videos, but gives no labels.")
    names = (os.path.basename(table.rows[number].path) for number in blank)
    left_out = [LeftOut(name, "is a test video without a label") for name in names]
    labelled = table.only(sorted(set(range(len(table.rows))).difference(blank)))
    return dataclasses.replace(labelled, left_out=[*table.left_out, *left_out])
