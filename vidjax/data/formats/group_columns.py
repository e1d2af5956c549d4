"""The columns of a table that say which rows belong together: a person, a session, a site."""

import collections
import dataclasses
import re
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vidjax.base.errors import UserError, bullets
from vidjax.data.examples import SPLITS
from vidjax.data.formats import ambiguity
from vidjax.data.sheets import Sheet

# A stated group is always kept whole. The others are, in this order, while the data can be split.
_STATED = "group match".split()
_PEOPLE = (
    "subject subj person patient participant actor performer signer speaker individual volunteer "
    "athlete player driver child infant mouse rat"
).split()
# A user may be whoever typed the labels, and an animal may be a species.
_OTHERS = (
    "user animal session recording sourcevideo originalvideo game episode site hospital clinic "
    "location"
).split()
_WORDS = [*_STATED, *_PEOPLE, *_OTHERS]
_COLUMN = re.compile(rf"(?:id)?({'|'.join(_WORDS)})(?:s|id|no|nr|num|number|name|code)?")


@dataclasses.dataclass(frozen=True)
class Column:
    word: str  # one of `_WORDS`
    name: str  # as typed
    values: list[str]  # one for each row; "" where the cell is empty


@dataclasses.dataclass(frozen=True)
class Grouping:
    groups: list[str]  # one for each row; "" for none
    description: str  # for `Listing.grouped_by`
    unused: dict[str, str]  # why each of the other columns was passed over, by its name


def word_of(key: str) -> str:
    """Returns the kind of group that a column's name stands for, or ""."""
    match = _COLUMN.fullmatch(key)
    return match[1] if match else ""


def read_columns(sheet: Sheet, taken: Collection[int]) -> tuple[list[Column], list[int]]:
    """Returns the other columns that may give groups, and their places."""
    columns, places = [], []
    for place, word in enumerate(map(word_of, sheet.keys)):
        if word and place not in taken and sheet.is_filled(place):
            cells = sheet.column(place)
            values = {cell: _normalized(cell, word) for cell in set(cells)}
            columns.append(Column(word, sheet.name(place), [values[cell] for cell in cells]))
            places.append(place)
    return columns, places


def _normalized(cell: str, word: str) -> str:
    value = " ".join(cell.casefold().split())
    if word in _STATED:
        return value
    # One person's number may be written as 7, 07 or 7.0.
    if re.fullmatch(r"\d{1,15}(\.0+)?(e\+\d\d)?", value):
        return str(int(float(value)))
    return value


def concatenated(tables: Sequence[tuple[int, Sequence[Column]]]) -> list[Column]:
    """Returns the columns of several tables, each given with its length, as those of one."""
    total = sum(length for length, _ in tables)
    joined: dict[tuple[str, int], Column] = {}
    first_row = 0
    for length, columns in tables:
        seen: collections.Counter[str] = collections.Counter()
        for column in columns:
            empty = dataclasses.replace(column, values=[""] * total)
            whole = joined.setdefault((column.word, seen[column.word]), empty)
            whole.values[first_row : first_row + length] = column.values
            seen[column.word] += 1
        first_row += length
    return list(joined.values())


def choose(
    columns: Sequence[Column],
    units: Sequence[Hashable],
    labels: Sequence[str],
    splits: Sequence[str],
    scoring: bool = False,
) -> Grouping:
    """Returns groups that keep whole every column that can be kept whole.

    Rows that share a value in any column that is used share a group. A column is passed over, and
    named, if the data could then not be split: session numbers that start again for every person
    would join everybody.

    Args:
        columns: The candidates.
        units: What each row cannot be parted from in any case, such as its file.
        labels: Each row's class.
        splits: Each row's given split, or "".
        scoring: The rows are only to be scored, so the first column counts however few values it
            has. It is what shows that a run was trained on the same person.
    """
    used: list[Column] = []
    unused = {}
    for column in sorted(columns, key=lambda column: _WORDS.index(column.word)):
        is_first = not used
        obstacle = ""
        if column.word != "group" and not (is_first and (scoring or column.word in _STATED)):
            obstacle = _obstacle(_components([*used, column], units), labels, splits)
        if obstacle and is_first and column.word in _PEOPLE:
            obstacle = _obstacle_to_people(column, splits)
        if obstacle:
            unused[column.name] = obstacle
        else:
            used.append(column)
    if not used:
        return Grouping([""] * len(units), "", unused)
    names = " and ".join(column.name for column in used)
    description = f"the column {names}" if len(used) == 1 else f"the columns {names}"
    return Grouping(_named(_components(used, units), used), description, unused)


def _components(columns: Sequence[Column], units: Sequence[Hashable]) -> list[Hashable]:
    """Returns for each row a token that it shares with all the rows that it is linked to."""
    rows, linked = [], []
    for values in [units, *(column.values for column in columns)]:
        first_with: dict[Hashable, int] = {}
        firsts = (row if v == "" else first_with.setdefault(v, row) for row, v in enumerate(values))
        rows.append(np.arange(len(units)))
        linked.append(np.fromiter(firsts, int, len(units)))
    links = np.concatenate(rows), np.concatenate(linked)
    graph = sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(len(units),) * 2)
    return list(csgraph.connected_components(graph, directed=False)[1].tolist())


def _named(components: Sequence[Hashable], columns: Sequence[Column]) -> list[str]:
    """Names each group after its least value in the first column in which it has one."""
    names: dict[Hashable, str] = {}
    for column in reversed(columns):
        prefix = "" if column is columns[0] else f"{column.name} "
        least: dict[Hashable, str] = {}
        for component, value in zip(components, column.values, strict=True):
            if value:
                least[component] = min(least.get(component, value), value)
        names |= {component: prefix + value for component, value in least.items()}
    return [names.get(component, "") for component in components]


def _torn(groups: Sequence[Hashable], splits: Sequence[str]) -> dict[Hashable, set[str]]:
    if len(set(splits)) == 1:
        return {}
    sides = collections.defaultdict(set)
    for group, split in zip(groups, splits, strict=True):
        if group != "":
            sides[group].add(split or "train")
    return {group: found for group, found in sides.items() if len(found) > 1}


def _groups_needed(splits: Sequence[str]) -> int:
    """Returns how many splits must come out of the rows that are not held out already."""
    return len(SPLITS) - len({"validation", "test"}.intersection(splits))


def _obstacle(groups: Sequence[Hashable], labels: Sequence[str], splits: Sequence[str]) -> str:
    """Returns why these groups cannot be kept whole, or "" if they can."""
    if _torn(groups, splits):
        return "the given split has its values on several sides"
    rows = zip(groups, labels, splits, strict=True)
    pool = [(group, label) for group, label, split in rows if split in ("", "train")]
    groups_of_class = collections.Counter(label for _, label in set(pool))
    needed = _groups_needed(splits)
    can_be_split = sum(groups_of_class[label] >= needed for _, label in pool)
    if pool and 2 * can_be_split <= len(pool):
        return "it would leave too few groups to split"
    return ""


def _obstacle_to_people(column: Column, splits: Sequence[str]) -> str:
    """A person on two sides is a leak, so that is refused unless there is only one person."""
    people = set(column.values) - {""}
    if len(people) == 1:
        return "it has only one value"
    remedy = (
        f"To let one {column.word} be in several splits, rename the column {column.name}, or set "
        f"{ambiguity.columns(('ignore', column.name))}."
    )
    torn = _torn(column.values, splits)
    if torn:
        lines = [f"{person}: {' and '.join(sorted(sides))}" for person, sides in torn.items()]
        raise UserError(
            f"The given split puts one {column.word} on different sides, which inflates the "
            f"score. Move each to one side. {remedy}{bullets(lines, 5)}"
        )
    if len(people) < len(SPLITS):
        raise UserError(
            f"The column {column.name} has only two values, and training, validation and test "
            f"need one each. {remedy}"
        )
    return ""
