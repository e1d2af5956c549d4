"""Reading label tables: CSV, TSV, and `path label` lists."""

import dataclasses
import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.examples import SPLIT_WORDS, check_labels
from vidjax.video import is_media

SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")

COLUMNS: sheets.Columns = {
    "path": (
        "path filepath videopath imagepath filename file videoname imagename video image clip name"
    ).split(),
    "label": "label class classname tag category labels".split(),
    "split": ["split", "subset", "set", "partition"],
    "group": ["group", "groupid", "match", "matchid"],
}


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    split: str = ""
    group: str = ""


def read(path: Path) -> list[Row]:
    """Returns a table's rows. Labels are text and stay as typed."""
    text = sheets.read_text(path)
    records = sheets.below_header(path, text, COLUMNS, optional=("split", "group"))
    rows = _without_header(path, text) if records is None else [_row(path, *r) for r in records]
    if not rows:
        raise UserError(f"{path} has no rows below its header.")
    rows = [dataclasses.replace(row, label=row.label.translate(sheets.UNSEEN)) for row in rows]
    check_labels((row.label for row in rows), path)
    return [_checked(path, row) for row in rows]


def _checked(path: Path, row: Row) -> Row:
    if not row.path.strip() or not row.label.strip():
        raise UserError(
            f"{path}, line {row.line}: the {'label' if row.path.strip() else 'path'} is empty."
        )
    return dataclasses.replace(
        row, path=row.path.strip().replace("\\", "/"), label=sheets.cleaned(row.label)
    )


def _row(path: Path, line: int, values: dict[str, str]) -> Row:
    if "split" in values:
        word = values["split"].strip()
        if word.casefold() not in SPLIT_WORDS:
            raise UserError(f"{path}, line {line}: the split is {word!r}, not train, val or test.")
        values["split"] = SPLIT_WORDS[word.casefold()]
    return Row(line, **values)


def _without_header(path: Path, text: str) -> list[Row]:
    rows = []
    for line, content in enumerate(map(str.strip, text.splitlines()), 1):
        if not content.strip(",;\t") or sheets.is_comment(content.split(" ")[0]):
            continue
        if (row := _list_row(line, content)) is not None:
            rows.append(row)
        elif rows:
            raise UserError(
                f"{path}, line {line}: expected a video's path and a label, not {content!r}."
            )
    if not rows:
        raise sheets.NotATableError(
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
    entries = re.findall(r"^\s*(\d+)\s+(.*\S)", sheets.read_text(path), re.MULTILINE)
    return [name for _, name in sorted(entries, key=lambda entry: int(entry[0]))]
