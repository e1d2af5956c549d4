"""Which columns of a table hold its labels."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from vidjax.base.errors import UserError
from vidjax.data import numbers, sheets
from vidjax.data.formats import (
    ambiguity,
    column_names,
    group_columns,
    label_cells,
    split_names,
    times,
)
from vidjax.data.formats.label_cells import Target, as_tags, classes_if_single
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.sheets import Sheet

_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}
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
        targets = label_cells.targets(file, sheet, places[0])
        return Labels(targets, places, f"labels from the column {names}")
    # In a list, lines of differing length have the numbers of their tags, even if only 0 and 1.
    is_ragged = not any(sheet.names) and "" in sheet.cells[places[-1]]
    if not is_ragged and all(is_yes_or_no(sheet, place) for place in places):
        _refuse_blank_rows(sheet, places)
        return Labels(_marked(sheet, places), places, f"a column for each label ({names})")
    columns = [label_cells.targets(file, sheet, place) for place in places]
    tags = [
        tuple(tag for cell in row for tag in as_tags(cell)) for row in zip(*columns, strict=True)
    ]
    return Labels(classes_if_single(tags), places, f"labels from the columns {names}")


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
    others = [place for place in others if not label_cells.are_captions(sheet, place)]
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
