"""Reading label tables: CSV, TSV, and `path label` lists."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from vidjax.data.examples import SPLIT_WORDS, check_labels, composed
from vidjax.errors import UserError
from vidjax.video import is_media

SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
MAX_BYTES = 1 << 30
_UNSEEN = str.maketrans(
    "\N{NO-BREAK SPACE}", " ", "\0\N{ZERO WIDTH SPACE}"
)  # left by copy and paste

# Where a table has several of these, the first counts.
COLUMNS = {
    "path": (
        "path filepath videopath imagepath filename file videoname imagename video image clip name"
    ).split(),
    "label": "label class classname tag category labels".split(),
    "split": ["split", "subset", "set", "partition"],
    "group": ["group", "groupid"],
}


class NotATableError(UserError):
    """A file that shows no sign of being a label table."""


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    split: str = ""
    group: str = ""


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


def read(path: Path) -> list[Row]:
    """Returns a table's rows. Labels are text and stay as typed."""
    text = read_text(path)
    rows = _with_header(path, text)
    if rows is None:
        rows = _without_header(path, text)
    if not rows:
        raise UserError(f"{path} has no rows below its header.")
    rows = [dataclasses.replace(row, label=row.label.translate(_UNSEEN)) for row in rows]
    check_labels((row.label for row in rows), path)
    return [_checked(path, row) for row in rows]


def _checked(path: Path, row: Row) -> Row:
    if not row.path.strip() or not row.label.strip():
        raise UserError(
            f"{path}, line {row.line}: the {'label' if row.path.strip() else 'path'} is empty."
        )
    return dataclasses.replace(
        row, path=row.path.strip().replace("\\", "/"), label=composed(row.label.strip())
    )


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = reader.line_num + 1


def _columns(cells: list[str]) -> dict[str, list[int]]:
    """Returns where each kind of column stands, if `cells` is a header."""
    names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    found = {}
    for kind, aliases in COLUMNS.items():
        if name := next((alias for alias in aliases if alias in names), None):
            found[kind] = [place for place, other in enumerate(names) if other == name]
    return found if found.keys() >= {"path", "label"} else {}


def _with_header(path: Path, text: str) -> list[Row] | None:
    for delimiter in ",;\t|":
        records = _records(text, delimiter)
        try:
            for (line, header), _ in zip(records, range(50), strict=False):
                if columns := _columns(header):
                    if twice := [kind for kind, places in columns.items() if len(places) > 1]:
                        raise UserError(f"{path}, line {line}: there are two {twice[0]} columns.")
                    places = {kind: place for kind, (place,) in columns.items()}
                    return [
                        _row(path, line, cells, len(header), places)
                        for line, cells in records
                        if _columns(cells) != columns and not _is_comment(cells[0])
                    ]
        except csv.Error as error:
            raise NotATableError(f"{path} is not a table: {error}.") from error
    return None


def _row(path: Path, line: int, cells: list[str], width: int, places: dict[str, int]) -> Row:
    if any(cell.strip() for cell in cells[width:]):
        raise UserError(
            f"{path}, line {line}: {len(cells)} cells under {width} column names. "
            "Put quotes around text that contains the separator."
        )
    values = {kind: (cells + [""] * width)[place] for kind, place in places.items()}
    if any("\n" in value.strip() for value in values.values()):
        raise UserError(f"{path}, line {line}: a quote opens here and does not close on this line.")
    if "split" in values:
        word = values["split"].strip()
        if word.casefold() not in SPLIT_WORDS:
            raise UserError(f"{path}, line {line}: the split is {word!r}, not train, val or test.")
        values["split"] = SPLIT_WORDS[word.casefold()]
    return Row(line, **values)


def _is_comment(start: str) -> bool:
    return start.startswith("# ") or (start.startswith("#") and not is_media(Path(start.strip())))


def _without_header(path: Path, text: str) -> list[Row]:
    rows = []
    for line, content in enumerate(map(str.strip, text.splitlines()), 1):
        if not content.strip(",;\t") or _is_comment(content.split(" ")[0]):
            continue
        if (row := _list_row(line, content)) is not None:
            rows.append(row)
        elif rows:
            raise UserError(
                f"{path}, line {line}: expected a video's path and a label, not {content!r}."
            )
    if not rows:
        raise NotATableError(
            f"{path} has neither `path label` lines nor a header with a path column (path, file, "
            "video_name or name) and a label column (label, class or tag)."
        )
    if several := [row for row in rows if re.search(r"[,;\t]|^\d+ \d+", row.label)]:
        raise UserError(
            f"{path}, line {several[0].line}: several values follow the path. Add a header that "
            "names the columns: path and label, and optionally split and group."
        )
    return _name_classes(path, rows)


def _list_row(line: int, content: str) -> Row | None:
    # The path ends at its extension, so that both it and the label may contain spaces.
    for end in re.finditer(r'(\.\w+)"?(\s*[,;\t]\s*|\s+|$)', content):
        file, label = content[: end.end(1)].lstrip('"'), content[end.end() :].strip('",;\t')
        if is_media(Path(file.replace("\\", "/"))):
            return Row(line, file.replace("\\", "/"), label)
    return None


def _name_classes(path: Path, rows: list[Row]) -> list[Row]:
    """Gives a list's class numbers, from 0 or from 1, the names that go with them."""
    labels = {row.label for row in rows}
    folders = [Path(row.path).parent.name for row in rows]
    pairs = set(zip((row.label for row in rows), folders, strict=True))
    numbered = all(label.isdecimal() for label in labels)
    # UCF101's test lists have no labels at all.
    if labels == {""} or (
        numbered and all(folders) and 1 < len(pairs) == len(labels) == len(set(folders))
    ):
        names = folders
    elif numbered and (index := path.with_name("classInd.txt")).is_file():
        classes = class_index(index)
        numbers = [int(row.label) for row in rows]
        starts = [n for n in (0, 1) if n <= min(numbers) and max(numbers) < n + len(classes)]
        if len(starts) != 1:
            return rows  # The list does not show where its numbers start.
        names = [classes[number - starts[0]] for number in numbers]
    else:
        return rows
    return [dataclasses.replace(row, label=name) for row, name in zip(rows, names, strict=True)]


def class_index(path: Path) -> list[str]:
    """Returns the names in a file of `number name` lines, in the order of their numbers."""
    entries = re.findall(r"^\s*(\d+)\s+(.*\S)", read_text(path), re.MULTILINE)
    return [name for _, name in sorted(entries, key=lambda entry: int(entry[0]))]
