"""Reading a label table: CSV or TSV with a header, or else a list of `path label` lines."""

import dataclasses
import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.examples import check_labels
from vidjax.data.formats import group_columns, label_list, split_names, times
from vidjax.data.formats.rows import Row, Table

SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
UNSUPPORTED_SUFFIXES = (".json", ".jsonl", ".parquet", ".xml", ".yaml", ".yml")

COLUMNS: sheets.Columns = {
    "path": (
        "path filepath videopath imagepath filename file videoname imagename video image clip name "
        "videofile imagefile clipname clippath"
    ).split(),
    "label": (
        "label class classname tag category labels labelname action activity behavior behaviour "
        "gesture target classid labelid"
    ).split(),
}
# A table that has only these beside its paths describes the files, and does not label them.
_DESCRIPTIVE_COLUMNS = frozenset(
    "text caption description note notes comment comments url source author credit license licence "
    "duration length fps frames width height size bytes md5 sha1 sha256 checksum".split()
)


class NoLabelsError(sheets.NotATableError):
    """A table of files that plainly says nothing of classes, splits or groups."""


def read(path: Path) -> Table:
    """Returns a table's rows. Labels are text and stay as typed."""
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise sheets.NotATableError(
            f"{path}: vidjax does not read labels from {path.suffix} files. Write them as CSV, "
            "with the columns path and label."
        )
    text = sheets.read_text(path)
    sheet = sheets.parse(path, text, COLUMNS)
    if sheet is None:
        _refuse_header_without_labels(path, text)
        table = Table(path, label_list.parse(path, text))
    else:
        table = from_sheet(sheet, sheet.column(sheet.places["path"]))
    return tidied(table)


def from_sheet(sheet: sheets.Sheet, paths: list[str]) -> Table:
    """Returns the labels, stretches, splits and groups in a sheet, for the files at `paths`."""
    labels = sheet.typed(sheet.places["label"])
    spans, span_places = times.read_spans(sheet)
    splits, split_places = split_names.read_splits(sheet)
    columns, group_places = group_columns.read_columns(sheet)
    lines = [line for line, _ in sheet.rows]
    rows = [Row(*cells) for cells in zip(lines, paths, labels, splits, spans, strict=True)]
    used = {*sheet.places.values(), *span_places, *split_places, *group_places}
    return Table(sheet.path, rows, columns, sheet.names_except(used))


def tidied(table: Table) -> Table:
    """Returns the table with clean paths and labels, or raises for a row that lacks either."""
    visible = {row.label.translate(sheets.INVISIBLE) for row in table.rows}
    check_labels(filter(str.strip, visible), table.path)
    rows = []
    for row in table.rows:
        path, label = row.path.strip().replace("\\", "/"), sheets.cleaned(row.label)
        if not path or not label:
            raise UserError(f"{table.where(row)}: the {'label' if path else 'path'} is empty.")
        if re.match(r"""[\[{]\s*["'{]""", label):
            raise UserError(
                f"{table.where(row)}: the label {label} is a list or an object. "
                "Give each row the name of one class."
            )
        rows.append(Row(row.line, path, label, row.split, row.span))
    return dataclasses.replace(table, rows=rows)


def _refuse_header_without_labels(path: Path, text: str) -> None:
    """Keeps such a table from being read as a list, whose second column would be the label."""
    for _, titles, names, _ in sheets.headers(path, text):
        keys = set(map(sheets.column_key, names)) - {""}
        others = keys.difference(COLUMNS["path"])
        above = [cell for _, cells in titles for cell in cells]
        if others and others != keys and not any(map(sheets.names_media, [*above, *names])):
            error = NoLabelsError if others <= _DESCRIPTIVE_COLUMNS else sheets.NotATableError
            raise error(
                f"{path} has no label column among {', '.join(filter(None, names))}. "
                "Name the column that holds each row's class `label`."
            )
