"""Which columns of a table hold its labels, and what a cell of labels means."""

import ast
import collections
import contextlib
import dataclasses
import json
import re
import statistics
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence

from vidjax.base.errors import UserError
from vidjax.data import numbers, sheets
from vidjax.data.formats import ambiguity, column_names, group_columns, split_names, times
from vidjax.data.formats.label_file import LabelFile, cell_text
from vidjax.data.formats.rows import NoLabelsError
from vidjax.data.sheets import Sheet

Target = str | tuple[str, ...]  # a label as typed, or tags

_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_STRUCTURE = re.compile(r"""[\[({]\s*["'{\[].*|\[[-\d.,\s]*\]""", re.DOTALL)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!)")
_NOT_LABELS = {
    *column_names.DESCRIPTIONS,
    *column_names.IDS,
    *column_names.PATHS,
    *column_names.FOLDERS,
    *split_names.COLUMNS,
    *split_names.FLAG_COLUMNS,
    *times.STARTS,
    *times.ENDS,
    *times.DURATIONS,
    "",
}
_FEW = 5  # columns, to name in one setting
_LEAST_CAPTIONS, _WORDS_IN_A_CAPTION = 4, 4


@dataclasses.dataclass(frozen=True)
class Labels:
    targets: Sequence[Target]  # one for each row
    places: list[int]
    description: str


def read(file: LabelFile, sheet: Sheet, taken: Collection[int]) -> Labels | None:
    """Returns the labels, or None if the other columns only describe, split or group the files."""
    places = _label_columns(file, sheet, taken)
    names = ", ".join(map(sheet.name, places))
    if not places:
        return None
    if len(places) == 1:
        targets = _targets(file, sheet, places[0])
        return Labels(targets, places, f"labels from the column {names}")
    # In a list, lines of differing length have the numbers of their tags, even if only 0 and 1.
    is_ragged = not any(sheet.names) and "" in sheet.cells[places[-1]]
    if not is_ragged and all(is_yes_or_no(sheet, place) for place in places):
        _refuse_blank_rows(sheet, places)
        return Labels(_marked(sheet, places), places, f"a column for each label ({names})")
    columns = [_targets(file, sheet, place) for place in places]
    tags = [
        tuple(tag for cell in row for tag in as_tags(cell)) for row in zip(*columns, strict=True)
    ]
    return Labels(classes_if_single(tags), places, f"labels from the columns {names}")


def as_tags(target: Target) -> tuple[str, ...]:
    return target if isinstance(target, tuple) else (target,) if target.strip() else ()


def classes_if_single(tags: Sequence[tuple[str, ...]]) -> Sequence[Target]:
    """Lists of labels are classes if each has exactly one."""
    return [own[0] for own in tags] if all(len(own) == 1 for own in tags) else tags


def is_yes_or_no(sheet: Sheet, place: int) -> bool:
    return all(cell.strip().casefold() in _YES | _NO for cell in set(sheet.cells[place]))


def _marked(sheet: Sheet, places: Sequence[int]) -> Sequence[Target]:
    names = list(map(sheet.name, places))
    rows = list(zip(*(sheet.cells[place] for place in places), strict=True))
    tags = {
        row: tuple(n for n, cell in zip(names, row, strict=True) if cell.strip().casefold() in _YES)
        for row in set(rows)
    }
    return classes_if_single([tags[row] for row in rows])


def _refuse_blank_rows(sheet: Sheet, places: Sequence[int]) -> None:
    """Where a table writes 0 for no, an empty cell may be a label that nobody has given yet."""
    rows = list(zip(*(sheet.cells[place] for place in places), strict=True))
    marks = {row: {cell.strip().casefold() for cell in row} for row in dict.fromkeys(rows)}
    if any(own & (_NO - {""}) for own in marks.values()):
        for row in (row for row, own in marks.items() if "" in own and not own & _YES):
            where = sheet.where(sheet.lines[rows.index(row)])
            raise UserError(f"{where}: no label is marked, and a cell is empty. Fill it in.")


def _refuse_stray_marks(sheet: Sheet, places: Sequence[int]) -> None:
    """One mistyped cell would take a whole label out of a table with a column for each."""
    for place in places:
        cells = [cell.strip().casefold() for cell in sheet.cells[place]]
        strays = [number for number, cell in enumerate(cells) if cell not in _YES | _NO]
        if strays and len(strays) < len(cells) - len(strays) - cells.count(""):
            name, cell = sheet.name(place), sheet.cells[place][strays[0]]
            raise UserError(
                f"{sheet.where(sheet.lines[strays[0]])}: {name} is {cell!r}, not 0 or 1. If that "
                f"column is no label, set {ambiguity.columns(('ignore', name))}."
            )


def _label_columns(file: LabelFile, sheet: Sheet, taken: Collection[int]) -> list[int]:
    free = [place for place in range(len(sheet.keys)) if place not in taken]
    given = [place for place in free if sheet.keys[place] == "label"]
    if given and (file.choice.gives("label") or not any(sheet.names)):
        return given
    others = [p for p in free if _may_be_labels(sheet.keys[p]) and sheet.is_filled(p)]
    if "*" in file.choice.named("label"):
        return [place for place in others if is_yes_or_no(sheet, place)] or others
    plain = sheet.find(["label", "labels"], "label")
    if plain is not None:
        return [plain]
    readings = _readings(sheet, others, file.options.task)
    if file.options.task != "number" and len(others) > 1 and all(len(r) > 1 for r in readings):
        _refuse_stray_marks(sheet, others if any(is_yes_or_no(sheet, p) for p in others) else [])
    if len(readings) == 1:
        return readings[0]
    if readings:
        raise _which(sheet, readings, "has several columns that could hold the labels", {})
    others = [place for place in others if not _are_captions(sheet, place)]
    if others:
        problem = f"has no label column among {', '.join(filter(None, sheet.names))}"
        ignoring = ambiguity.columns(*(("ignore", sheet.name(place)) for place in others))
        folders = {"class folders give the labels": ignoring} if len(others) <= _FEW else {}
        error = _which(sheet, [[place] for place in others], problem, folders)
        raise sheets.NotATableError(str(error))
    return []


def _may_be_labels(key: str) -> bool:
    return key not in _NOT_LABELS and not group_columns.word_of(key)


def is_unknown(key: str) -> bool:
    """Returns whether a column's name says nothing of what it holds."""
    return _may_be_labels(key) and key not in column_names.LABELS


def _readings(sheet: Sheet, places: Sequence[int], task: str) -> list[list[int]]:
    """Returns each set of columns that could hold the labels, where none is called `label`."""
    named = [place for place in places if sheet.keys[place] in column_names.LABELS]
    if task == "number":
        numeric = [place for place in places if _is_numeric(sheet, place)]
        return [[place] for place in numeric or named]
    # Of class_id and class_name, which say the same, the names are kept.
    named.sort(key=lambda place: _is_numeric(sheet, place))
    readings = [[place] for place in named[:1]]
    readings += [[place] for place in named[1:] if not _say_the_same(sheet, named[0], place)]
    marks = [place for place in places if is_yes_or_no(sheet, place)]
    if len(marks) > 1:
        is_one_hot = all(isinstance(target, str) for target in _marked(sheet, marks))
        if not named or task == "tags" or (is_one_hot and set(named) <= set(marks)):
            readings.append(marks)
    return readings


def _is_numeric(sheet: Sheet, place: int) -> bool:
    """A stray "n/a" is named later, and does not hide that the column is one of numbers."""
    return numbers.are_mostly_numbers(sheet.sample(place))


def _say_the_same(sheet: Sheet, first: int, second: int) -> bool:
    ours, theirs = sheet.cells[first], sheet.cells[second]
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def _which(
    sheet: Sheet, readings: Sequence[Sequence[int]], problem: str, more: Mapping[str, str]
) -> UserError:
    settings = {}
    for places in readings:
        names = list(map(sheet.name, places))
        reading = f"the labels are in {names[0]}"
        if len(names) > 1:
            reading = f"{', '.join(names)} each mark one label"
        settings[reading] = ambiguity.columns(*(("label", name) for name in names))
    return ambiguity.AmbiguousError.of(
        f"{sheet.origin} {problem}.", sheet.shown_row(), {**settings, **more}
    )


def _targets(file: LabelFile, sheet: Sheet, place: int) -> Sequence[Target]:
    cells = sheet.cells[place]
    distinct = dict.fromkeys(cells)
    if not any(map(str.strip, distinct)):
        raise NoLabelsError(
            f"{sheet.origin} has no labels: the column {sheet.name(place)} is empty."
        )
    lists: dict[str, tuple[str, ...]] = {}
    for cell in distinct:
        try:
            if _SPREADSHEET_ERROR.fullmatch(cell.strip()):
                raise ValueError("is a spreadsheet's error")
            if _STRUCTURE.fullmatch(cell.strip()):
                lists[cell] = listed_in(cell.strip())
        except ValueError as error:
            where = sheet.where(sheet.lines[cells.index(cell)])
            raise UserError(f"{where}: the label {cell[:80]} {error}.") from None
    if lists:
        _refuse_vectors(sheet, place, lists.values())
        return classes_if_single([lists[c] if c in lists else as_tags(c) for c in cells])
    cells = sheet.typed(place)
    if not (file.choice.gives("label") or file.options.scoring or file.options.task):
        _refuse_captions(sheet, place)
    return _split_cells(sheet, place, list(distinct), file.options.task) or cells


def listed_in(cell: str) -> tuple[str, ...]:
    """Returns the labels in a list, as JSON or Python writes one, or in Label Studio's object."""
    value = None
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
        # NumPy prints a list without commas.
        as_python = re.sub(
            r"""(?<=['"\d.])\s+(?=['"\d])(?=([^'"]*['"][^'"]*['"])*[^'"]*$)""", ",", cell
        )
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(as_python)
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(cell)
    if isinstance(value, dict) and list(value) in (["choices"], ["labels"], ["tags"]):
        (value,) = value.values()
    is_list = isinstance(value, list | tuple | set)
    if not is_list or not all(isinstance(item, str | int | float) for item in value):  # type: ignore[union-attr]
        raise ValueError("is neither a name nor a list of names")
    return tuple(map(cell_text, value))  # type: ignore[arg-type]


def _refuse_vectors(sheet: Sheet, place: int, lists: Iterable[tuple[str, ...]]) -> None:
    """[0, 1, 0] marks one of three classes, and does not list the tags 0 and 1."""
    for items in lists:
        if len(set(items)) < len(items) and all(map(_NUMBER.fullmatch, items)):
            raise UserError(
                f"{sheet.origin}: the column {sheet.name(place)} has vectors such as "
                f"[{', '.join(items[:8])}], which name no class. Give each class a column of "
                "its own, or list the labels that apply."
            )


def _are_captions(sheet: Sheet, place: int) -> bool:
    texts = set(sheet.cells[place])
    are_distinct = len(texts) >= max(_LEAST_CAPTIONS, 0.8 * len(sheet))
    return are_distinct and statistics.median(len(t.split()) for t in texts) >= _WORDS_IN_A_CAPTION


def _refuse_captions(sheet: Sheet, place: int) -> None:
    if not _are_captions(sheet, place):
        return
    error = ambiguity.AmbiguousError.of(
        f"{sheet.origin}: the labels read like captions, since few of them recur.",
        sheet.shown_row(),
        {
            "each of them is a class": "data.task=class",
            "the labels are in another column": ambiguity.columns(("label", "NAME")),
        },
    )
    # Unless the file or its column says that they are labels, they may describe clips in folders.
    names = sheet.names[place], sheet.path.stem
    is_called_so = any(sheets.column_key(name) in column_names.LABELS for name in names)
    raise error if is_called_so else NoLabelsError(str(error))


def _split_cells(sheet: Sheet, place: int, labels: Sequence[str], task: str) -> Sequence[Target]:
    """Returns the tags in cells such as "a, b", or nothing if the cells are to stay whole.

    Semicolons are left to the task, since the name of a folder may have them too.
    """
    if task not in ("", "tags") or any(";" in label for label in labels):
        return []
    if all(_NUMBER.fullmatch(label.strip()) for label in labels) and not task:
        return []  # with a decimal comma
    separator = next((mark for mark in "|," if any(mark in label for label in labels)), None)
    parts = {label: tuple(filter(None, map(str.strip, label.split(separator)))) for label in labels}
    uses = collections.Counter(tag for tags in parts.values() for tag in set(tags))
    alone = {tags[0] for tags in parts.values() if len(tags) == 1}
    several = {label: set(tags) for label, tags in parts.items() if len(tags) > 1}
    if separator:
        evident = [label for label, tags in several.items() if task or min(map(uses.get, tags)) > 1]  # type: ignore[type-var,operator]
    else:
        # A class's name often has spaces, so each word must also be a label on its own.
        evident = [
            label
            for label, tags in several.items()
            if tags <= alone or all(map(str.isdecimal, tags))
        ]
    if evident and not task:
        number = sheet.cells[place].index(evident[0])
        raise ambiguity.AmbiguousError.of(
            f"{sheet.where(sheet.lines[number])}: {evident[0]!r} could be one class, or a list.",
            sheet.shown_row(number),
            {"several tags": "data.task=tags", "one class": "data.task=class"},
        )
    return [parts[cell] for cell in sheet.cells[place]] if evident else []
