"""Reading a table with a header, in the forms in which people and spreadsheets save one."""

import csv
import dataclasses
import io
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import webencodings

from vidjax.base.errors import UserError
from vidjax.data.examples import composed
from vidjax.video import is_media

# Each kind of column, and its names. Where a table has several of them, the first counts.
Columns = Mapping[str, Sequence[str]]
Record = tuple[int, dict[str, str]]  # a row's line, and its cells by kind
Line = tuple[int, list[str]]  # a row's line, and all of its cells

MAX_BYTES = 1 << 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# Copy and paste leaves these characters, which nobody can see.
INVISIBLE = str.maketrans("\N{NO-BREAK SPACE}", " ", "\0\N{ZERO WIDTH SPACE}")

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
# These start like a comment, but are values: a numbered name, and spreadsheets' errors.
_HASH_VALUE = re.compile(r"#(\d|N/A$|[A-Z/0]+[!?]$)")


class NotATableError(UserError):
    """A file that shows no sign of being the table that is wanted."""


class NotTextError(NotATableError):
    """A file whose content cannot be looked at, so that it may or may not be that table."""


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table's header, and the rows below it without comments. Each row has a cell a column."""

    path: Path
    separator: str
    names: list[str]  # of the columns, as typed
    places: dict[str, int]  # of the columns that were asked for, by kind
    rows: list[Line]

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    def where(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def find(self, aliases: Sequence[str], kind: str) -> int | None:
        """Returns the place of the column that has the first of these names that is present."""
        keys = self.keys
        for alias in aliases:
            if keys.count(alias) > 1:
                raise UserError(f"{self.path}: there are two {kind} columns.")
            if alias in keys:
                return keys.index(alias)
        return None

    def typed(self, place: int) -> list[str]:
        """Returns a column's cells as they were typed."""
        for line, cells in self.rows:
            if "\n" in cells[place].strip():
                raise UserError(
                    f"{self.where(line)}: a quote opens here and does not close on this line."
                )
        return [cells[place] for _, cells in self.rows]

    def column(self, place: int) -> list[str]:
        return [cleaned(cell) for cell in self.typed(place)]

    def names_except(self, used: Collection[int]) -> list[str]:
        """Returns a name for each other column that holds anything."""
        return [
            name.strip() or f"column {place + 1}"
            for place, name in enumerate(self.names)
            if place not in used and any(cells[place].strip() for _, cells in self.rows)
        ]


def read_text(path: Path) -> str:
    """Returns a file as UTF-8, or as the UTF-16 that its byte order mark announces."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise NotTextError(f'{path} is a workbook. Save its sheet as "CSV UTF-8".')
    if path.stat().st_size > MAX_BYTES:
        raise NotTextError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table.")
    try:
        text: str = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise NotTextError(
            f'{path}, line {line}: not UTF-8 text. Save it as "CSV UTF-8".'
        ) from error
    return text


def read(path: Path, columns: Columns, optional: Collection[str] = ()) -> list[Record]:
    """Returns the rows below the header, with their cells cleaned."""
    sheet = read_sheet(path, columns, optional)
    by_kind = {kind: sheet.column(place) for kind, place in sheet.places.items()}
    return [
        (line, {kind: cells[number] for kind, cells in by_kind.items()})
        for number, (line, _) in enumerate(sheet.rows)
    ]


def read_sheet(path: Path, columns: Columns, optional: Collection[str] = ()) -> Sheet:
    """Returns the table in a file, which must have a header with these columns."""
    if not path.is_file():
        raise UserError(f"{path} is not a file.")
    sheet = parse(path, read_text(path), columns, optional)
    if sheet is None:
        wanted = ",".join(kind for kind in columns if kind not in optional)
        raise NotATableError(f"{path} needs a header that names its columns: {wanted}.")
    return sheet


def parse(path: Path, text: str, columns: Columns, optional: Collection[str] = ()) -> Sheet | None:
    """Returns the table in a file's text, or None if no header has the columns that are needed."""
    needed = {kind: set(aliases) for kind, aliases in columns.items() if kind not in optional}
    for separator, titles, names, rest in headers(path, text):
        keys = set(map(column_key, names))
        if all(keys & aliases for aliases in needed.values()):
            header = Sheet(path, separator, names, {}, [])
            found = {kind: header.find(aliases, kind) for kind, aliases in columns.items()}
            places = {kind: place for kind, place in found.items() if place is not None}
            header = dataclasses.replace(header, places=places)
            _check_titles(header, titles)
            return dataclasses.replace(header, rows=_data_rows(header, rest, needed))
    return None


def headers(path: Path, text: str) -> Iterator[tuple[str, list[Line], list[str], Iterator[Line]]]:
    """Yields each row that may be the header: its separator, the rows above, it, and the rest."""
    for separator in _SEPARATORS:
        rows = _rows(path, text, separator)
        titles: list[Line] = []
        for line, cells in itertools.islice(rows, _MAX_TITLE_ROWS):
            yield separator, titles, cells, rows
            titles.append((line, cells))


def column_key(name: str) -> str:
    """Returns a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def cleaned(cell: str) -> str:
    return composed(cell.translate(INVISIBLE).strip())


def names_media(cell: str) -> bool:
    return is_media(Path(cell.strip().replace("\\", "/")))


def is_hashed_file(name: str, folder: Path) -> bool:
    """Returns whether text that starts with # is the path of a file, and not a comment on one."""
    name = name.strip().replace("\\", "/")
    return names_media(name) and (" " not in name or os.path.exists(folder / name))


def _rows(path: Path, text: str, separator: str) -> Iterator[Line]:
    """Yields the rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise NotATableError(f"{path} is not a table: {error}.") from error


def _check_titles(header: Sheet, titles: Sequence[Line]) -> None:
    """Raises for data above the header, which sorting a sheet together with its header leaves."""
    for line, cells in titles:
        is_full = sum(map(bool, cells)) >= len(header.places) > 1
        files = [cells[place] for place in header.places.values() if place < len(cells)]
        is_title = cells[0].startswith("#") or cells[0].strip().endswith(":")
        if is_full and any(map(names_media, files)) and not is_title:
            raise UserError(f"{header.where(line)}: this row is above the header. Move it below.")


def _data_rows(header: Sheet, rows: Iterator[Line], needed: Collection[str]) -> list[Line]:
    width, keys = len(header.names), header.keys
    data = []
    for line, cells in rows:
        is_header_again = all(column_key(c) == key for c, key in zip(cells, keys, strict=False))
        cells = cells + [""] * (width - len(cells))
        if is_header_again or _is_comment(header, cells, needed):
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"{header.where(line)}: {len(cells)} cells under {width} column names. "
                "Put quotes around text that contains the separator."
            )
        data.append((line, cells))
    if not data:
        raise UserError(f"{header.path} has no rows below its header.")
    _check_hashes(header, data)
    return data


def _is_comment(header: Sheet, cells: list[str], needed: Collection[str]) -> bool:
    """A row that starts with # is data if it has a row's content, as `#fail,a.mp4` does."""
    first, *others = (cell.strip() for cell in cells)
    if not first.startswith("#") or _HASH_VALUE.match(first):
        return False
    if names_media(first) or header.places.get("path") == 0:
        return not is_hashed_file(first, header.path.parent)
    if any(map(names_media, others)):
        return False
    is_complete = all(cells[header.places[kind]].strip() for kind in needed)
    has_number = any(re.match(r"\d", cell) for cell in others)
    is_prose = first.startswith("# ") and not has_number
    return "path" in needed or is_prose or not is_complete


def _check_hashes(header: Sheet, rows: Sequence[Line]) -> None:
    """Raises for `#cat,a.mp4` among rows of `cat`: it may be a comment, or another class."""
    firsts = {cells[0].strip() for _, cells in rows}
    for line, cells in rows:
        first = cells[0].strip()
        if not first.startswith("#") or names_media(first):
            continue
        if first.startswith("# ") or first.lstrip("#") in firsts:
            raise UserError(
                f"{header.where(line)}: {first!r} could be a value, or start a comment. "
                "Delete the row, or the #."
            )
