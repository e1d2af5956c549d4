"""Giving the class numbers of a list the names that its folders, or a file beside it, have."""

import collections
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named, split_of_table

_FILE_NAME = re.compile(
    r".*(class(es)?|class_?(ind|ids?|names?|map|list|index)|label_?(map|names|list).*|labels"
    r"|categories|category)\.(txt|csv|tsv|json)",
    re.IGNORECASE,
)
_MOST_BYTES = 1 << 20


def name(tables: Sequence[Table]) -> tuple[str, Path | None]:
    """Renames the rows' labels. Returns some words on where the names came from, and any file."""
    rows = [row for table in tables for row in table.rows]
    numbers = {label for row in rows for label in row.labels}
    if not all(table.has_class_numbers for table in tables) or not numbers:
        return "", None
    numbered = [table for table in tables if all(r.label.isdecimal() or r.tags for r in table.rows)]
    if not numbered:
        return "", None
    if _name_after_folders(numbered):
        return "class numbers named after the folders", None
    rows = [row for table in numbered for row in table.rows]
    numbers = {label for row in rows for label in row.labels}
    for file, names in _class_lists(tables) if all(map(str.isdecimal, numbers)) else ():
        found = _looked_up(numbers, names)
        if found:
            for row in rows:
                row.label = found.get(row.label, "")
                row.tags = None if row.tags is None else tuple(found[tag] for tag in row.tags)
            return f"class numbers named by {file.name}", file
    return "", None


def refuse_list_of_classes(file: LabelFile, ids: Sequence[str], labels: Sequence[object]) -> None:
    """Raises for lines such as `1 walk` or `walk 1`, which may well find 1.mp4 or a folder walk."""
    if len(ids) < 2 or sheets.names_media(ids[0]) or split_of_table(file.origin):
        return
    if file.options.task == "number" or not len(set(labels)) == len(set(ids)) == len(ids):
        return
    if any(are_counted(list(map(str, column))) for column in (ids, labels)):
        raise NoLabelsError(f"{file.origin} numbers {len(ids)} classes, and labels no video.")
    are_names = all(isinstance(label, str) and label[:1].isalpha() for label in labels)
    if are_names and any(map(os.path.isdir, file.search(ids)(ids[0]))):
        raise NoLabelsError(f"{file.origin} names {len(ids)} classes, and labels no video.")


def are_counted(cells: Sequence[str]) -> bool:
    """Returns whether some cells are the numbers from 0, or from 1, in any order."""
    if not all(cell.strip().isdecimal() for cell in cells):
        return False
    numbers = sorted(map(int, cells))
    return numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(cells)))


def _folder(row: Row) -> str:
    return os.path.basename(os.path.dirname(row.path))


def _name_after_folders(tables: Sequence[Table]) -> bool:
    """Names the classes if each number goes with one folder, outside any list of test videos."""
    tests = [
        table for table in tables if split_of_table(table.origin) == "test" and len(tables) > 1
    ]
    others = [table for table in tables if not any(table is test for test in tests)] or tests
    pairs = {(row.label, _folder(row)) for table in others for row in table.rows}
    folders = dict(pairs)
    is_one_to_one = 1 < len(pairs) == len(folders) == len(set(folders.values()))
    if not is_one_to_one or not all(map(all, pairs)) or all(map(split_named, folders.values())):
        return False
    for table in tests:
        _name_test_rows(table, folders)
    for table in others:
        for row in table.rows:
            row.label = folders[row.label]
    return True


def _name_test_rows(table: Table, folders: dict[str, str]) -> None:
    """SlowFast needs a label for each test video, so people write one number for them all."""
    classes = set(folders.values())
    is_placeholder = len({row.label for row in table.rows}) == 1 < len(table.rows)
    for row in table.rows:
        folder, named = _folder(row), folders.get(row.label, row.label)
        if folder in classes and folder != named and not is_placeholder:
            raise UserError(
                f"{table.where(row)}: the test label contradicts its folder. {row.path} has the "
                f"number {row.label}, which the other lists give to {named}."
            )
        if folder not in classes and is_placeholder:
            raise UserError(
                f"{table.origin} gives every test video the number {row.label}, which is likely a "
                "placeholder. Give the true labels, or move the list away."
            )
        row.label = folder if folder in classes else named


def _class_lists(tables: Sequence[Table]) -> list[tuple[Path, dict[int, str] | list[str]]]:
    own = {table.path for table in tables}
    folders = dict.fromkeys(table.path.parent for table in tables)
    files = [file for folder in folders for file in sorted(folder.iterdir()) if file not in own]
    return [
        (file, names)
        for file in files
        if _FILE_NAME.fullmatch(file.name) and file.is_file() and file.stat().st_size < _MOST_BYTES
        if (names := _names_in(file))
    ]


def _names_in(file: Path) -> dict[int, str] | list[str]:
    """Returns the classes by their numbers, or in order where the file gives no numbers."""
    try:
        text = sheets.read_text(file)
        document = json.loads(text) if file.suffix.lower() == ".json" else None
    except (UserError, ValueError):
        return []
    if isinstance(document, list):
        return document if all(isinstance(item, str) for item in document) else []
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if isinstance(document, dict):
        lines = [f"{key}\t{value}" for key, value in document.items()]
    if any(sheets.names_media(word) for line in lines for word in re.split(r"[\s,;]", line)):
        return []
    for pattern in (
        r"(?P<number>\d+)[\s,;:]+(?P<name>.+)",
        r"(?P<name>.+?)[\s,;:]+(?P<number>\d+)",
    ):
        matches = [re.fullmatch(pattern, line) for line in lines]
        if len(matches) > 1 and all(matches[1:]):  # The first line may be a header.
            return {int(match["number"]): match["name"].strip('"') for match in matches if match}
    return lines if document is None else []


def _looked_up(labels: set[str], names: dict[int, str] | list[str]) -> dict[str, str]:
    """Returns the names of class numbers, or nothing if they do not show where they start."""
    numbers = {label: int(label) for label in labels}
    by_number = names if isinstance(names, dict) else dict(enumerate(names))
    if max(collections.Counter(by_number.values()).values()) > 1:
        return {}
    # A list may count from 0 and its file of names from 1, or the other way round.
    first = min(by_number)
    shifts = {0: [0, -1], 1: [0, 1]}.get(first, [0])
    fitting = [s for s in shifts if all(number + s in by_number for number in numbers.values())]
    if len(fitting) != 1:
        return {}
    return {label: by_number[number + fitting[0]] for label, number in numbers.items()}
