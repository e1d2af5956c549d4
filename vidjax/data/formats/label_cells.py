"""What the cells of a column of labels mean: names, lists of tags, or no labels at all."""

import ast
import collections
import contextlib
import json
import re
import statistics
import warnings
from collections.abc import Collection, Sequence

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats import ambiguity, column_names, split_names
from vidjax.data.formats.label_file import LabelFile, cell_text
from vidjax.data.formats.rows import NoLabelsError
from vidjax.data.sheets import Sheet

Target = str | tuple[str, ...]  # a label as typed, or tags

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_STRUCTURE = re.compile(r"""[\[({]\s*["'{\[].*|\[[-\d.,\s]*\]""", re.DOTALL)
_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[\d.]+""")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!)")
_LEAST_CAPTIONS, _WORDS_IN_A_CAPTION = 4, 4


def as_tags(target: Target) -> tuple[str, ...]:
    return target if isinstance(target, tuple) else (target,) if target.strip() else ()


def classes_if_single(tags: Sequence[tuple[str, ...]]) -> Sequence[Target]:
    """Lists of labels are classes if each has exactly one."""
    return [own[0] for own in tags] if all(len(own) == 1 for own in tags) else tags


def targets(file: LabelFile, sheet: Sheet, place: int) -> Sequence[Target]:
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
                lists[cell] = _listed_in(cell.strip())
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


def _listed_in(cell: str) -> tuple[str, ...]:
    """Returns the labels in a list, as JSON or Python writes one, or in Label Studio's object."""
    value = _literal(cell)
    if isinstance(value, dict) and list(value) in (["choices"], ["labels"], ["tags"]):
        (value,) = value.values()
    if isinstance(value, list | tuple | set) and all(
        isinstance(v, str | int | float) for v in value
    ):
        return tuple(map(cell_text, value))
    raise ValueError("is neither a name nor a list of names")


def _literal(cell: str) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints a list without commas, which Python would read as one joined string.
    items = _ITEM.findall(cell)
    has_no_commas = not _ITEM.sub("", cell).strip("[] \n")
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(f"[{','.join(items)}]" if has_no_commas else cell)
    return None


def _refuse_vectors(sheet: Sheet, place: int, lists: Collection[tuple[str, ...]]) -> None:
    """[0, 1, 0] marks one of three classes, and does not list the tags 0 and 1."""
    numeric = [items for items in lists if all(map(_NUMBER.fullmatch, items))]
    vectors = [items for items in numeric if len(set(items)) < len(items)]
    if {frozenset(items) for items in lists} == {frozenset("01")}:
        vectors = numeric
    if vectors:
        raise UserError(
            f"{sheet.origin}: the column {sheet.name(place)} has vectors such as "
            f"[{', '.join(vectors[0][:8])}], which name no class. Give each class a column of its "
            "own, or list the labels that apply."
        )


def are_captions(sheet: Sheet, place: int) -> bool:
    texts = set(sheet.cells[place])
    are_distinct = len(texts) >= max(_LEAST_CAPTIONS, 0.8 * len(sheet))
    return are_distinct and statistics.median(len(t.split()) for t in texts) >= _WORDS_IN_A_CAPTION


def _refuse_captions(sheet: Sheet, place: int) -> None:
    if not are_captions(sheet, place):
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
    raise (
        error
        if is_called_so or split_names.split_of_table(sheet.origin)
        else NoLabelsError(str(error))
    )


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
    if separator == "|" and task:
        evident = list(several)
    elif separator:
        # A class's name may have a comma, so each part must also be in another label.
        evident = [label for label, tags in several.items() if all(uses[t] > 1 for t in tags)]
    else:
        # It often has spaces, so each word must also be a label on its own.
        evident = [label for label, tags in several.items() if tags <= alone]
    if separator != "," or task:
        evident += [label for label, tags in several.items() if all(map(str.isdecimal, tags))]
    if evident and not task:
        number = sheet.cells[place].index(evident[0])
        raise ambiguity.AmbiguousError.of(
            f"{sheet.where(sheet.lines[number])}: {evident[0]!r} could be one class, or a list.",
            sheet.shown_row(number),
            {"several tags": "data.task=tags", "one class": "data.task=class"},
        )
    return [parts[cell] for cell in sheet.cells[place]] if evident else []
