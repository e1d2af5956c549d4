"""Lists of `path label` lines without a header, as mmaction2 and UCF101 have them."""

import dataclasses
import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats.rows import Row
from vidjax.data.formats.split_names import split_named

# The path ends at its extension, so that both it and the label may contain spaces.
_END_OF_PATH = re.compile(r'(\.\w+)"?(\s*[,;\t|]\s*|\s+|$)')
_SEVERAL_VALUES = re.compile(r"[,;\t|]|(^| )-?[\d.:]+ +-?[\d.:]+( |$)")


def parse(path: Path, text: str) -> list[Row]:
    """Returns the rows in a list's text. Lines above the first row are titles."""
    rows: list[Row] = []
    titles = []
    for line, content in enumerate(map(str.strip, text.splitlines()), 1):
        if not content.strip(",;\t"):
            continue
        row = _row(line, content)
        if content.startswith("#") and not (row and sheets.is_hashed_file(row.path, path.parent)):
            continue
        if row is not None:
            rows.append(row)
        elif rows:
            raise _not_a_row(path, line, content)
        else:
            titles.append((line, content))
    if not rows:
        raise sheets.NotATableError(
            f"{path} has neither `path label` lines nor a header with a path column (path, file, "
            "video_name or name) and a label column (label, class or tag). Each path names a "
            "video or a still, with its extension."
        )
    labels = {row.label for row in rows}
    for line, content in titles:
        mistyped_row = re.fullmatch(r".*\.[^\W\d]\w*[\s,;]+(.+)", content)
        if mistyped_row and mistyped_row[1] in labels:
            raise _not_a_row(path, line, content)
    _check_one_value(path, rows)
    return _with_class_names(path, rows)


def _row(line: int, content: str) -> Row | None:
    for end in _END_OF_PATH.finditer(content):
        file = content[: end.end(1)].lstrip('"').replace("\\", "/")
        if sheets.names_media(file):
            return Row(line, file, content[end.end() :].strip('",;\t|'))
    return None


def _not_a_row(path: Path, line: int, content: str) -> UserError:
    return UserError(f"{path}, line {line}: expected a video's path and a label, not {content!r}.")


def _check_one_value(path: Path, rows: list[Row]) -> None:
    """Raises where times or a split follow the path, which would become part of the label."""
    words = [row.label.split() for row in rows]
    ends_in_split = all(len(w) > 1 and (split_named(w[0]) or split_named(w[-1])) for w in words)
    for row in rows:
        if ends_in_split or _SEVERAL_VALUES.search(row.label):
            raise UserError(
                f"{path}, line {row.line}: several values follow the path ({row.label!r}). "
                "Add a header that names the columns, with commas or tabs between them: path and "
                "label, and optionally start, end, split and group."
            )


def _with_class_names(path: Path, rows: list[Row]) -> list[Row]:
    """Gives a list's class numbers, from 0 or from 1, the names that go with them."""
    labels = [row.label for row in rows]
    folders = [Path(row.path).parent.name for row in rows]
    is_numbered = all(label.isdecimal() for label in labels)
    pairs = set(zip(labels, folders, strict=True))
    is_one_to_one = all(folders) and 1 < len(pairs) == len(set(labels)) == len(set(folders))
    index = path.with_name("classInd.txt")
    # UCF101's test lists have no labels at all.
    if not any(labels) or (is_numbered and is_one_to_one):
        labels = folders
    elif is_numbered and index.is_file():
        labels = _looked_up(labels, _class_index(index))
    return [dataclasses.replace(row, label=label) for row, label in zip(rows, labels, strict=True)]


def _looked_up(labels: list[str], classes: list[str]) -> list[str]:
    """Returns the names of class numbers, or the numbers if they do not show where they start."""
    numbers = [int(label) for label in labels]
    starts = [n for n in (0, 1) if n <= min(numbers) and max(numbers) < n + len(classes)]
    if len(starts) != 1:
        return labels
    return [classes[number - starts[0]] for number in numbers]


def _class_index(path: Path) -> list[str]:
    """Returns the names in a file of `number name` lines, in the order of their numbers."""
    entries = re.findall(r"^\s*(\d+)\s+(.*\S)", sheets.read_text(path), re.MULTILINE)
    return [name for _, name in sorted(entries, key=lambda entry: int(entry[0]))]
