"""Recognising train, validation and test in the names of folders and tables, and in cells."""

import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import SPLIT_WORDS
from vidjax.data.sheets import Sheet, cleaned, column_key

_SPLIT_COLUMNS = ("split", "subset", "set", "partition", "datasplit")
_WORDS = SPLIT_WORDS | {"eval": "validation", "holdout": "test", "heldout": "test"}
_FILLER = r"(?:set|data|dataset|split|videos?|clips?|images?|imgs?|frames|files|samples|\d+)*"
_SPLIT_NAME = re.compile(rf"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")
# Flags, by what a row that is true means and what one that is false means.
_FLAG_COLUMNS = {
    "istrain": ("train", "test"),
    "istraining": ("train", "test"),
    "istest": ("test", "train"),
    "isval": ("validation", "train"),
    "isvalidation": ("validation", "train"),
}
_TRUE, _FALSE = ("1", "true", "yes"), ("0", "false", "no")


def split_named(name: str) -> str:
    """Returns the split that the whole of a name stands for, as Val and training_set do."""
    match = _SPLIT_NAME.fullmatch(column_key(name))
    return _WORDS[match[1]] if match else ""


def split_in_name(table: Path) -> str:
    """Returns the split that a name such as my_train.csv or testlist01.txt mentions, if any."""
    words = re.findall(r"[a-z]+", table.stem.casefold().replace("list", " "))
    splits = set(map(split_named, words)) - {""}
    return splits.pop() if len(splits) == 1 else ""


def read_splits(sheet: Sheet) -> tuple[list[str], list[int]]:
    """Returns each row's split, or "" if the table gives none, and the columns that were used."""
    place = sheet.find(_SPLIT_COLUMNS, "split")
    if place is None:
        return _splits_under_another_name(sheet)
    splits = []
    for (line, _), word in zip(sheet.rows, sheet.column(place), strict=True):
        splits.append(split_named(word))
        if not splits[-1]:
            raise UserError(f"{sheet.where(line)}: the split is {word!r}, not train, val or test.")
    return splits, [place]


def _splits_under_another_name(sheet: Sheet) -> tuple[list[str], list[int]]:
    """Finds a column such as `usage` that holds nothing but splits, or one such as `is_test`."""
    for place, key in enumerate(sheet.keys):
        if place in sheet.places.values():
            continue
        words = {cleaned(cells[place]) for _, cells in sheet.rows}
        meanings = _meanings(key, words)
        if len(set(meanings.values())) > 1 and all(meanings.values()):
            return [meanings[word] for word in sheet.column(place)], [place]
    return [""] * len(sheet.rows), []


def _meanings(key: str, words: set[str]) -> dict[str, str]:
    if key not in _FLAG_COLUMNS:
        return {word: split_named(word) for word in words}
    if_true, if_false = _FLAG_COLUMNS[key]
    flags = dict.fromkeys(_TRUE, if_true) | dict.fromkeys(_FALSE, if_false)
    return {word: flags.get(word.casefold(), "") for word in words}
