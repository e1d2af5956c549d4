"""Reading a table with a header, in the forms in which people and spreadsheets save one."""

import csv
import io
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

MAX_BYTES = 1 << 30
# No comments, though they start like one: a numbered name, and spreadsheets' errors.
_VALUE = re.compile(r"#(\d|N/A$|[A-Z/0]+[!?]$)")
# Left by copy and paste.
UNSEEN = str.maketrans("\N{NO-BREAK SPACE}", " ", "\0\N{ZERO WIDTH SPACE}")


class NotATableError(UserError):
    """A file that shows no sign of being the table that is wanted."""


def read_text(path: Path) -> str:
    """Returns a file as UTF-8, or as the UTF-16 that its byte order mark announces."""
    if path.stat().st_size > MAX_BYTES:
        raise NotATableError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table.")
    try:
        text: str = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise NotATableError(
            f'{path}, line {line}: not UTF-8 text. Save it as "CSV UTF-8".'
        ) from error
    return text


def read(path: Path, columns: Columns, optional: Collection[str] = ()) -> list[Record]:
    """Returns the rows below the header, with their cells cleaned."""
    if not path.is_file():
        raise UserError(f"{path} is not a file.")
    records = below_header(path, read_text(path), columns, optional)
    if records is None:
        wanted = ",".join(kind for kind in columns if kind not in optional)
        raise NotATableError(f"{path} needs a header that names its columns: {wanted}.")
    if not records:
        raise UserError(f"{path} has no rows below its header.")
    return [(line, {k: cleaned(cell) for k, cell in cells.items()}) for line, cells in records]


def cleaned(cell: str) -> str:
    return composed(cell.translate(UNSEEN).strip())


def below_header(
    path: Path, text: str, columns: Columns, optional: Collection[str]
) -> list[Record] | None:
    """Returns the rows as they are, or None if no header has the columns that are needed."""

    def header(cells: list[str]) -> dict[str, list[int]]:
        names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        found = {}
        for kind, aliases in columns.items():
            if name := next((alias for alias in aliases if alias in names), None):
                found[kind] = [place for place, other in enumerate(names) if other == name]
        return found if {*found, *optional} >= columns.keys() else {}

    for delimiter in ",;\t|":
        rows = _rows(text, delimiter)
        try:
            for (line, names), _ in zip(rows, range(50), strict=False):
                if found := header(names):
                    if twice := [kind for kind, places in found.items() if len(places) > 1]:
                        raise UserError(f"{path}, line {line}: there are two {twice[0]} columns.")
                    places = {kind: place for kind, (place,) in found.items()}
                    return [
                        (line, _cells(f"{path}, line {line}", cells, len(names), places))
                        for line, cells in rows
                        if header(cells) != found
                        and (_VALUE.match(cells[0]) or not is_comment(cells[0]))
                    ]
        except csv.Error as error:
            raise NotATableError(f"{path} is not a table: {error}.") from error
    return None


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = reader.line_num + 1


def _cells(where: str, cells: list[str], width: int, places: dict[str, int]) -> dict[str, str]:
    if any(cell.strip() for cell in cells[width:]):
        raise UserError(
            f"{where}: {len(cells)} cells under {width} column names. "
            "Put quotes around text that contains the separator."
        )
    values = {kind: (cells + [""] * width)[place] for kind, place in places.items()}
    if any("\n" in value.strip() for value in values.values()):
        raise UserError(f"{where}: a quote opens here and does not close on this line.")
    return values


def is_comment(start: str) -> bool:
    return start.startswith("# ") or (start.startswith("#") and not is_media(Path(start.strip())))
