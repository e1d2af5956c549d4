"""Finding a table's header, and telling its rows from titles and comments."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.sheets import Grid, Line, NotATableError, Origin, Sheet, column_key, names_media

# Each kind of column, and its names. Where a table has several of them, the first counts.
Columns = Mapping[str, Sequence[str]]
Record = tuple[int, dict[str, str]]  # a row's line, and its cells by kind

_MAX_TITLE_ROWS = 50
# These start like a comment, but are values: a numbered name, and spreadsheets' errors.
_HASH_VALUE = re.compile(r"#(\d|N/A$|[A-Z/0]+[!?]$)")


@dataclasses.dataclass(frozen=True)
class Header:
    """A row that may name the columns of the rows below it."""

    grid: Grid
    titles: list[Line]  # the rows above it
    names: list[str]
    keys: list[str]

    def has(self, columns: Columns, optional: Collection[str] = ()) -> bool:
        needed = (aliases for kind, aliases in columns.items() if kind not in optional)
        return not any(map(set(self.keys).isdisjoint, needed))

    def below(self) -> Iterator[Line]:
        return itertools.islice(self.grid.rows(), len(self.titles) + 1, None)

    def sheet(self, columns: Columns, optional: Collection[str] = ()) -> Sheet:
        """Returns the table, with the places of those of these columns that it has."""
        origin, separator = self.grid.origin, self.grid.separator
        empty = Sheet(origin, separator, self.names, self.keys, {}, [], [])
        found = {kind: empty.find(aliases, kind) for kind, aliases in columns.items()}
        places = {kind: place for kind, place in found.items() if place is not None}
        empty = dataclasses.replace(empty, places=places)
        _check_titles(empty, self.titles)
        needed = [kind for kind in places if kind not in optional]
        sheet = Sheet.of(origin, self.names, _data_rows(empty, self.below(), needed), separator)
        if not sheet:
            raise UserError(f"{origin} has no rows below its header.")
        _check_hashes(sheet)
        return dataclasses.replace(sheet, keys=self.keys, places=places)


def headers(grids: Iterable[Grid]) -> Iterator[Header]:
    """Yields each row that is near enough to the top to be the header."""
    for grid in grids:
        top = list(itertools.islice(grid.rows(), _MAX_TITLE_ROWS))
        for number, (_, names) in enumerate(top):
            yield Header(grid, top[:number], names, list(map(column_key, names)))


def read(path: Path, columns: Columns, optional: Collection[str] = ()) -> list[Record]:
    """Returns the rows below the header, with their cells cleaned."""
    sheet = read_sheet(path, columns, optional)
    by_kind = {kind: sheet.column(place) for kind, place in sheet.places.items()}
    return [
        (line, {kind: cells[number] for kind, cells in by_kind.items()})
        for number, line in enumerate(sheet.lines)
    ]


def read_sheet(path: Path, columns: Columns, optional: Collection[str] = ()) -> Sheet:
    """Returns the table in a file, which must have a header with these columns."""
    if not path.is_file():
        raise UserError(f"{path} is not a file.")
    grids = (
        sheets.workbook_grids(path)
        if sheets.is_workbook(path)
        else sheets.text_grids(Origin(path), sheets.read_text(path))
    )
    for header in headers(grids):
        if header.has(columns, optional):
            return header.sheet(columns, optional)
    wanted = ",".join(kind for kind in columns if kind not in optional)
    raise NotATableError(f"{path} needs a header that names its columns: {wanted}.")


def _check_titles(header: Sheet, titles: Sequence[Line]) -> None:
    """Raises for data above the header, which sorting a sheet together with its header leaves."""
    for line, cells in titles:
        is_full = sum(map(bool, cells)) >= len(header.places) > 1
        files = [cells[place] for place in header.places.values() if place < len(cells)]
        is_title = cells[0].startswith("#") or cells[0].strip().endswith(":")
        if is_full and any(map(names_media, files)) and not is_title:
            raise UserError(f"{header.where(line)}: this row is above the header. Move it below.")


def _data_rows(header: Sheet, rows: Iterator[Line], needed: Collection[str]) -> Iterator[Line]:
    width, keys = len(header.names), list(map(column_key, header.names))
    probe = max(range(width), key=lambda place: len(keys[place]))
    probed_name = header.names[probe].strip().casefold()
    for line, cells in rows:
        cells = cells + [""] * (width - len(cells))
        # Tables that were joined end to end repeat their header. One cell rules most rows out.
        may_be_header = cells[probe].strip().lstrip("\ufeff").casefold() == probed_name
        if may_be_header and list(map(column_key, cells[:width])) == keys:
            continue
        if "#" in cells[0] and _is_comment(header, cells, needed):
            continue
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise UserError(
                f"{header.where(line)}: {len(cells)} cells under {width} column names. "
                "Put quotes around text that contains the separator."
            )
        if header.separator and "\n" in "".join(cells) and _holds_rows(cells, header):
            raise sheets.open_quote(header.where(line))
        yield line, cells


def _holds_rows(cells: list[str], header: Sheet) -> bool:
    """Returns whether a stray quote, perhaps in a note, has made later rows part of a cell."""
    later = [line.split(header.separator) for cell in cells for line in cell.split("\n")[1:]]
    return any(len(row) >= len(header.names) and any(map(names_media, row)) for row in later)


def _is_comment(header: Sheet, cells: list[str], needed: Collection[str]) -> bool:
    """A row that starts with # is data if it has a row's content, as `#fail,a.mp4` does."""
    first, *others = (cell.strip() for cell in cells)
    if not first.startswith("#") or _HASH_VALUE.match(first):
        return False
    if names_media(first) or header.places.get("path") == 0:
        return not sheets.is_hashed_file(first, header.path.parent)
    if any(map(names_media, others)):
        return False
    is_complete = any(others) and all(cells[header.places[kind]].strip() for kind in needed)
    has_number = any(re.match(r"\d", cell) for cell in others)
    is_prose = first.startswith("# ") and not has_number
    return "path" in needed or is_prose or not is_complete


def _check_hashes(sheet: Sheet) -> None:
    """Raises for `#cat,a.mp4` among rows of `cat`: it may be a comment, or another class."""
    rows = zip(sheet.lines, map(str.strip, sheet.cells[0]), strict=True)
    hashed = [(line, first) for line, first in rows if first[:1] == "#" and not names_media(first)]
    firsts = set(map(str.strip, sheet.cells[0])) if hashed else set()
    for line, first in hashed:
        if first.startswith("# ") or first.lstrip("#") in firsts:
            raise UserError(
                f"{sheet.where(line)}: {first!r} could be a value, or start a comment. "
                "Delete the row, or the #."
            )
