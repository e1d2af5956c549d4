"""Recognising train, validation and test in the names of folders and tables, and in cells."""

import re
from collections.abc import Collection

from vidjax.base.errors import UserError
from vidjax.data.examples import SPLIT_WORDS
from vidjax.data.sheets import Origin, Sheet, cleaned, column_key

COLUMNS = ("split", "subset", "set", "partition", "datasplit")
_WORDS = SPLIT_WORDS | {"eval": "validation", "holdout": "test", "heldout": "test"}
_FILLER = r"(?:set|data|dataset|split|videos?|clips?|images?|imgs?|frames|files|samples|\d+)*"
_SPLIT_NAME = re.compile(rf"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")
# Flags, by what a row that is true means and what one that is false means.
FLAG_COLUMNS = {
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


def split_in_name(name: str) -> str:
    """Returns the split that a name such as my_train or testlist01 mentions, if any."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold().replace("list", " ")
    splits = set(map(split_named, re.findall(r"[a-z]+", apart))) - {""}
    return splits.pop() if len(splits) == 1 else ""


def split_of_table(origin: Origin) -> str:
    """Returns the split that a table's sheet, its file or its own folder is named after."""
    in_file = split_in_name(origin.worksheet) or split_in_name(origin.path.stem)
    return in_file or split_named(origin.path.parent.name)


def read_splits(sheet: Sheet, taken: Collection[int]) -> tuple[list[str], list[int]]:
    """Returns each row's split, or "" if the table gives none, and the columns that were used."""
    place = sheet.find(COLUMNS, "split")
    if place is None:
        return _splits_under_another_name(sheet, taken)
    words = sheet.column(place)
    splits = {word: split_named(word) for word in set(words)}
    for line, word in zip(sheet.lines, words, strict=True):
        if not splits[word]:
            raise UserError(f"{sheet.where(line)}: the split is {word!r}, not train, val or test.")
    return [splits[word] for word in words], [place]


def _splits_under_another_name(sheet: Sheet, taken: Collection[int]) -> tuple[list[str], list[int]]:
    """Finds a column such as `usage` that holds nothing but splits, or one such as `is_test`."""
    for place, key in enumerate(sheet.keys):
        is_ignored = not key and column_key(sheet.names[place])
        if (
            place in taken
            or is_ignored
            or not all(_meanings(key, set(sheet.sample(place))).values())
        ):
            continue
        meanings = _meanings(key, set(map(cleaned, sheet.cells[place])))
        if len(set(meanings.values())) > 1 and all(meanings.values()):
            return [meanings[word] for word in sheet.column(place)], [place]
    return [""] * len(sheet), []


def _meanings(key: str, words: set[str]) -> dict[str, str]:
    if key not in FLAG_COLUMNS:
        return {word: split_named(word) for word in words}
    if_true, if_false = FLAG_COLUMNS[key]
    flags = dict.fromkeys(_TRUE, if_true) | dict.fromkeys(_FALSE, if_false)
    return {word: flags.get(word.casefold(), "") for word in words}
