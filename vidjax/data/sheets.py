"""A file's cells, in the forms in which people and spreadsheets save them."""

import csv
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import webencodings

from vidjax.base.errors import UserError
from vidjax.data import workbooks
from vidjax.data.examples import composed
from vidjax.video import is_media

Line = tuple[int, list[str]]  # a row's line, and all of its cells

MAX_BYTES = 1 << 30
WORKBOOK_SUFFIXES = (*workbooks.SUFFIXES, ".numbers")
# Copy and paste leaves these characters, which nobody can see.
INVISIBLE = str.maketrans("\N{NO-BREAK SPACE}", " ", "\0\N{ZERO WIDTH SPACE}\ufeff")

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50
_ROWS_AT_ONCE = 10_000
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

csv.field_size_limit(MAX_BYTES)  # One cell of an annotation tool's export may hold a whole track.


class NotATableError(UserError):
    """A file that shows no sign of being the table that is wanted."""


class NotTextError(NotATableError):
    """A file whose content cannot be looked at, so that it may or may not be that table."""


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where rows come from, for messages."""

    path: Path
    worksheet: str = ""  # only in a workbook that has several
    unit: str = "line"  # what the rows' numbers count

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.worksheet}" if self.worksheet else str(self.path)

    def where(self, line: int) -> str:
        return f"{self}, {self.unit} {line}"


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table's header, and the rows below it without comments. It is stored by column."""

    origin: Origin
    separator: str
    names: list[str]  # of the columns, as typed
    keys: list[str]  # what they mean: the `column_key` of each name, unless the user says otherwise
    places: dict[str, int]  # of the columns that were asked for, by kind
    lines: list[int]  # of the rows
    cells: list[list[str]]  # of each column

    @classmethod
    def of(
        cls, origin: Origin, names: Sequence[str], rows: Iterable[Line], separator: str = ""
    ) -> Self:
        """Returns the sheet of some rows, each with at least a cell for every name."""
        lines: list[int] = []
        columns: list[list[str]] = [[] for _ in names]
        remaining = iter(rows)
        while batch := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
            lines += [line for line, _ in batch]
            # A label or a split is repeated in many rows, and is stored once for all of them.
            shared: dict[str, str] = {}
            for place, column in enumerate(columns):
                column += [shared.setdefault(row[place], row[place]) for _, row in batch]
        return cls(origin, separator, list(names), list(map(column_key, names)), {}, lines, columns)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def path(self) -> Path:
        return self.origin.path

    def where(self, line: int) -> str:
        return self.origin.where(line)

    def name(self, place: int) -> str:
        return self.names[place].strip() or f"column {place + 1}"

    def find(self, aliases: Iterable[str], kind: str) -> int | None:
        """Returns the place of the column that has the first of these names that is present."""
        present = set(self.keys)
        alias = next((alias for alias in aliases if alias in present), None)
        if alias is not None and self.keys.count(alias) > 1:
            raise UserError(f"{self.origin}: there are two {kind} columns.")
        return None if alias is None else self.keys.index(alias)

    def typed(self, place: int) -> list[str]:
        """Returns a column's cells as they were typed."""
        for line, cell in zip(self.lines, self.cells[place], strict=True):
            if "\n" in cell and "\n" in cell.strip():
                raise open_quote(self.where(line))
        return self.cells[place]

    def column(self, place: int) -> list[str]:
        return list(map(cleaned, self.typed(place)))

    def sample(self, place: int) -> list[str]:
        """Returns some of a column's cells that are not empty, from all parts of it."""
        step = len(self) // _SAMPLE_ROWS + 1
        return list(filter(None, map(cleaned, self.cells[place][::step])))

    def shown_row(self, number: int = 0) -> str:
        """Returns a row for a message."""
        cells = ((self.name(place), column[number]) for place, column in enumerate(self.cells))
        return ", ".join(f"{name}={cell.strip()}" for name, cell in cells if cell.strip())

    def only(self, numbers: Sequence[int]) -> Self:
        """Returns a sheet of the rows with these numbers, which may repeat."""
        lines = [self.lines[number] for number in numbers]
        cells = [[column[number] for number in numbers] for column in self.cells]
        return dataclasses.replace(self, lines=lines, cells=cells)

    def is_filled(self, place: int) -> bool:
        return any(map(str.strip, self.cells[place]))

    def names_except(self, used: Collection[int]) -> list[str]:
        """Returns a name for each other column that holds anything."""
        others = (place for place in range(len(self.names)) if place not in used)
        return [self.name(place) for place in others if self.is_filled(place)]


@dataclasses.dataclass(frozen=True)
class Grid:
    """One way to cut a file into cells: a sheet of a workbook, or text at one separator."""

    origin: Origin
    separator: str
    rows: Callable[[], Iterator[Line]]  # those that hold anything


def read_text(path: Path) -> str:
    """Returns a file as UTF-8, or as the UTF-16 that its byte order mark announces."""
    _check_size(path)
    try:
        text: str = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise NotTextError(
            f'{path}, line {line}: not UTF-8 text. Save it as "CSV UTF-8".'
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise NotTextError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table.")


def lines_of(text: str) -> Iterator[str]:
    """Yields the lines with their ends, without making a second copy of a long text."""
    return (match[0] for match in _LINE.finditer(text))


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def text_grids(origin: Origin, text: str, separators: str = _SEPARATORS) -> list[Grid]:
    return [Grid(origin, mark, functools.partial(_rows, origin, text, mark)) for mark in separators]


def workbook_grids(path: Path) -> list[Grid]:
    """Returns a grid for each sheet that holds anything."""
    _check_size(path)
    try:
        worksheets = dict(workbooks.worksheets(path))
    except workbooks.DamagedError as error:
        raise NotTextError(
            f'{path} is a workbook that cannot be read ({error}). Save its sheet as "CSV UTF-8".'
        ) from error
    filled = {
        name: [(line, cells) for line, cells in enumerate(rows, 1) if any(map(str.strip, cells))]
        for name, rows in worksheets.items()
        if any(map(any, rows))
    }
    return [
        Grid(Origin(path, name if len(filled) > 1 else "", "row"), "", rows.__iter__)
        for name, rows in filled.items()
    ]


def column_key(name: str) -> str:
    """Returns a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", composed(name).casefold())


def cleaned(cell: str) -> str:
    if cell.isascii() and "\0" not in cell:  # Most are, and stay shared between their rows.
        return cell.strip()
    return composed(cell.translate(INVISIBLE).strip())


def names_media(cell: str) -> bool:
    """Returns whether a cell is the path or the address of a video or a still."""
    path = cell.strip().replace("\\", "/")
    return is_media(path) or ("://" in path and is_media(path.partition("?")[0]))


def is_hashed_file(name: str, folder: Path) -> bool:
    """Returns whether text that starts with # is the path of a file, and not a comment on one."""
    name = name.strip().replace("\\", "/")
    return names_media(name) and (" " not in name or os.path.exists(folder / name))


def _rows(origin: Origin, text: str, separator: str) -> Iterator[Line]:
    """Yields the rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise NotATableError(f"{origin} is not a table: {error}.") from error


def open_quote(where: str) -> UserError:
    return UserError(f"{where}: a quote opens here and does not close on this line.")
