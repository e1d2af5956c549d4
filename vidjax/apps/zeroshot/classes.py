"""Reading classes as people type them, or keep them in a file."""

import collections
import csv
import itertools
import json
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.base.errors import UserError
from vidjax.data import layouts, sheets, tables
from vidjax.data.examples import check_labels
from vidjax.data.formats.options import Options

# Each class's name, with its descriptions. Without any, the name describes it.
Described = dict[str, list[str]]
Classes = str | os.PathLike[str] | Sequence[str] | Mapping[str, str | Sequence[str]]
Entry = tuple[str, str]  # a name, and a description or ""

MAX_CLASSES = 10_000

_COLUMNS: tables.Columns = {
    "name": "name class classname label labelname category action classes labels names".split(),
    "description": "description descriptions prompt text caption".split(),
}
_AFTER_NAME = re.compile(r"(?<!\d):|:(?!\d)")  # but not the colon in 16:9
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])")
_NUMBER_FIRST = re.compile(r"(\d+)[.):,]?\s+(.+)")


def read(classes: Classes) -> Described:
    """Returns the classes in a line of text, a file, a folder of data, a list or a mapping."""
    described: Described = collections.defaultdict(list)
    for typed_name, typed_description in _entries(classes):
        name, description = _tidied(typed_name), _tidied(typed_description)
        if not name:
            raise UserError(f"The description {description!r} has no class name before it.")
        own = described[name]
        if description and description not in own:
            own.append(description)
    check_labels(described, "The list of classes")
    if len(described) < 2:
        raise UserError(
            f"Give at least two classes, or a file that has them, not {list(described)}. To find "
            "one thing, use `vidjax search --text`."
        )
    if len(described) > MAX_CLASSES:
        raise UserError(f"{len(described):,} classes are over the limit of {MAX_CLASSES:,}.")
    return dict(described)


def in_words(name: str) -> str:
    """Returns a name such as ApplyEyeMakeup, jump_rope or `3. Pull Shot` as it would be said."""
    unnumbered = re.sub(r"^\d+([.)] +|_)(?=\D)", "", name)
    # In a phrase, a capital within a word belongs to it, as in "an iPhone".
    spaced = unnumbered if " " in unnumbered else _BETWEEN_WORDS.sub(" ", unnumbered)
    return " ".join(spaced.replace("_", " ").lower().split())


def _tidied(text: str) -> str:
    return " ".join(sheets.cleaned(text).split())


def _entries(classes: Any) -> list[Entry]:
    if isinstance(classes, Mapping):
        return _from_mapping(classes)
    if isinstance(classes, list | tuple):
        return [_entry(item) for item in _texts(classes)]
    if not isinstance(classes, str | os.PathLike):
        raise UserError(f"classes must be text, a path, a list or a dict, not {classes!r}.")
    path = os.path.expanduser(classes)
    if os.path.isdir(path):
        listing = layouts.discover(layouts.existing(path), Options(scoring=True))
        return [(name, "") for name in listing.classes]
    if os.path.isfile(path):
        return _from_file(Path(path))
    if not isinstance(classes, str):
        raise UserError(f"{path} does not exist.")
    return _from_text(classes)


def _texts(values: Iterable[Any]) -> list[str]:
    texts = list(values)
    for text in texts:
        if not isinstance(text, str):
            raise UserError(f"A class or a description must be text, not {reprlib.repr(text)}.")
    return texts


def _entry(item: str) -> Entry:
    name, *description = _AFTER_NAME.split(item, maxsplit=1)
    return name, "".join(description)


def _from_mapping(mapping: Mapping[Any, Any]) -> list[Entry]:
    """Also takes the tables from numbers to names, and back, that come with data sets."""
    if all(str(key).isdecimal() for key in mapping):
        return [(name, "") for name in _texts(mapping.values())]
    if all(str(value).isdecimal() for value in mapping.values()):
        return [(name, "") for name in _texts(mapping)]
    entries = []
    for name in _texts(mapping):
        value = mapping[name] or ""
        descriptions = _texts(value if isinstance(value, list | tuple) else [value])
        entries += [(name, description) for description in descriptions]
    return entries


def _from_text(text: str) -> list[Entry]:
    """Lines part the classes; in one line, semicolons do; and without those, commas."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) != 1:
        return [_entry(line) for line in _unnumbered(lines)]
    separator = ";" if ";" in text else ","
    cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    entries = [_entry(cell) for cell in cells if cell.strip()]
    for (name, description), (following, its_description) in itertools.pairwise(entries):
        if separator == "," and description and not its_description:
            raise UserError(
                f"{following!r} could be a class, or go on with the description of {name!r}. "
                "Put semicolons between the classes."
            )
    return entries


def _unnumbered(lines: Sequence[str]) -> Sequence[str]:
    """Takes off the numbers of lines that count from 0 or 1, as in UCF101's classInd.txt."""
    matches = [match for line in lines if (match := _NUMBER_FIRST.fullmatch(line.strip()))]
    numbers = [int(match[1]) for match in matches]
    if numbers in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        return [match[2] for match in matches]
    return lines


def _from_file(path: Path) -> list[Entry]:
    if path.suffix.lower() == ".json":
        return _from_json(path)
    if path.suffix.lower() in ("", ".txt", ".names", ".lst", ".list"):
        lines = sheets.read_text(path).splitlines()
        return _from_text("\n".join(line for line in lines if not line.lstrip().startswith("#")))
    entries = []
    for line, cells in tables.read(path, _COLUMNS, optional=["description"]):
        if not cells["name"]:
            raise UserError(f"{path}, line {line}: the name is empty.")
        entries.append((cells["name"], cells.get("description", "")))
    return entries


def _from_json(path: Path) -> list[Entry]:
    try:
        document = json.loads(sheets.read_text(path))
    except ValueError as error:
        raise UserError(f"{path} is not JSON: {error}.") from error
    if not isinstance(document, list | dict):
        raise UserError(f"{path} must hold a list of names, or an object of their descriptions.")
    return _entries(document)
