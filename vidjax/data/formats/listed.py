"""From label tables to examples."""

import collections
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.base.paths import relative, with_slashes
from vidjax.data.examples import Example, LeftOut, Listing, check_labels, composed, normalize_label
from vidjax.data.formats import ambiguity, class_numbers, group_columns, stretches, wording
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.data.formats.paths import Finder
from vidjax.data.formats.rows import Row, Table
from vidjax.data.formats.split_names import split_named, split_of_table
from vidjax.data.formats.times import WHOLE, Span
from vidjax.data.labels import split_tags

_NONE: Mapping[str, float] = {}  # the parameters of every example, which nothing changes


@dataclasses.dataclass(frozen=True)
class Located:
    """A table, with the clip of each row. One that is missing has its path as it was typed."""

    table: Table
    files: list[str]


def locate(table: Table, finder: Finder) -> Located:
    """Finds a table's clips. Where a copy of a data set may lack some, their rows are left out."""
    found = finder.files(table)
    home, rows = table.path.parent, table.rows
    if rows and not any(found):
        raise MissingClipsError(
            f"{table.where(rows[0])}: {home / rows[0].path} does not exist, nor do the files in "
            "other rows. Paths count from the table's folder, and no file below it has their names."
        )
    if table.is_partial and not all(found):
        missing = dict.fromkeys(row.path for row, file in zip(rows, found, strict=True) if not file)
        left_out = [
            LeftOut(path, f"is in {table.path.name}, but was not found") for path in missing
        ]
        table = table.only([number for number, file in enumerate(found) if file])
        table = dataclasses.replace(table, left_out=[*table.left_out, *left_out])
        return Located(table, [file for file in found if file])
    pairs = zip(rows, found, strict=True)
    return Located(table, [file or os.path.normpath(home / row.path) for row, file in pairs])


class MissingClipsError(UserError):
    """A table of which no clip was found."""


def listing(
    located: Sequence[Located], root: Path, options: Options = DEFAULT, others: Sequence[Path] = ()
) -> Listing:
    """Returns the examples of one table, or of several that complete each other.

    The examples' ids count from `root`. Those of `others` that were not read are named as unused.
    """
    tables = [one.table for one in located]
    if not any(table.rows for table in tables):
        raise UserError(f"{tables[0].origin} labels no clip.")
    naming, class_list = ("", None) if options.task == "number" else class_numbers.name(tables)
    has_tags = options.task == "tags" or any(row.tags is not None for t in tables for row in t.rows)
    _check_labels(tables)
    names = [name for one in located for name in _names(one, root)]
    _give_splits(tables, names)
    timed = [stretches.checked_spans(one.table, one.files) for one in located]
    grouping = group_columns.choose(
        group_columns.concatenated([(len(table.rows), table.group_columns) for table in tables]),
        names,
        [row.label for table in tables for row in table.rows],
        [row.split for table in tables for row in table.rows],
        options.scoring,
    )

    examples = _Examples(has_tags, may_repeat=len(set(names)) < len(names))
    named = zip(names, grouping.groups, strict=True)
    for one, (spans, _) in zip(located, timed, strict=True):
        table = one.table
        source = dataclasses.replace(table.origin, path=Path(_relative(str(table.path), root)))
        # `named` runs on into the next table.
        for row, file, span, (name, group) in zip(
            table.rows, one.files, spans, named, strict=False
        ):
            if span != WHOLE:
                name = f"{_stretch_name(name, span)} ({source.where(row.line)})"
            tags = split_tags(row.label) if has_tags and row.tags is None else row.tags
            start, end = span
            example = Example(
                name, file, row.label, group, row.split, _NONE, "", start, end, tags=tags
            )
            examples.add(example, table, row)
    read = {class_list, *(table.path for table in tables)}
    unread = [file for file in others if file not in read]
    details = [naming, *(words for _, words in timed)]
    column = tables[0].label_column
    names_a_number = options.task == "number" and column.casefold() not in ("", "label", "labels")
    found = Listing(
        examples.all(),
        ignored=[entry for table in tables for entry in table.left_out],
        task="tags" if has_tags else "class",
        task_settings={"name": column} if names_a_number else {},
        grouped_by=grouping.description,
        unused=[
            *wording.unused_columns(tables, root, grouping.unused),
            *wording.unused_files(unread, root),
        ],
    )
    return dataclasses.replace(found, reading=wording.of_tables(found, tables, root, details))


class _Examples:
    """Collects examples, without the rows that only repeat another."""

    def __init__(self, has_tags: bool, may_repeat: bool) -> None:
        self._may_repeat = may_repeat  # Most tables name each clip once, and need no index.
        self._kept: list[Example] = []
        self._merges = has_tags
        self._whole: dict[str, int] = {}  # the place in `_kept` of each whole clip, by its id
        self._stretches: dict[str, list[int]] = collections.defaultdict(list)  # by file

    def add(self, example: Example, table: Table, row: Row) -> None:
        if not self._may_repeat:
            self._kept.append(example)
            return
        if example.is_stretch:
            self._stretches[example.path].append(len(self._kept))
            self._kept.append(example)
            return
        place = self._whole.setdefault(example.id, len(self._kept))
        earlier = self._kept[place] if place < len(self._kept) else None
        if earlier is not None and earlier.label != example.label and not self._merges:
            raise ambiguity.AmbiguousError.of(
                f"{table.where(row)}: {row.path} is labelled both {earlier.label!r} and "
                f"{example.label!r}. If one of them is a mistake, delete its row.",
                f"{row.path}, {example.label}",
                {"a clip has a row for each of its tags": "data.task=tags"},
            )
        if earlier is None or earlier.split != example.split:
            self._kept.append(example)  # The check of the splits deals with one on two sides.
        elif earlier.label != example.label:
            self._kept[place] = dataclasses.replace(earlier, tags=earlier.labels + example.labels)

    def all(self) -> list[Example]:
        """Returns the examples in the order of their rows."""
        repeats = set()
        for places in self._stretches.values():
            seen, ids = set(), set()
            for place in places:
                example = self._kept[place]
                facts = example.start, example.end, example.label, example.split
                if facts in seen:
                    repeats.add(place)
                elif example.id in ids:  # One line gives the same stretch several labels.
                    name = f"{example.id} {example.label}"
                    self._kept[place] = dataclasses.replace(example, id=name)
                seen.add(facts)
                ids.add(example.id)
        return [e for place, e in enumerate(self._kept) if place not in repeats]


def _check_labels(tables: Sequence[Table]) -> None:
    names = {label for table in tables for row in table.rows for label in row.labels}
    # Something-Something's test answers have its templates without their brackets.
    bracketed = {name.replace("[", "").replace("]", ""): name for name in names if "[" in name}
    if names & bracketed.keys():
        for table in tables:
            for row in table.rows:
                row.label = bracketed.get(row.label, row.label)
    check_labels(names - {""}, tables[0].path.parent)


def _names(located: Located, root: Path) -> Iterator[str]:
    """Yields each clip's path from the root, and gives it to its row, so that it is stored once."""
    last_file, name = None, ""
    for row, file in zip(located.table.rows, located.files, strict=True):
        if file != last_file:
            last_file, name = file, _relative(file, root)
        row.path = name
        yield name


def _relative(file: str, folder: Path) -> str:
    inside = file.removeprefix(f"{folder}{os.sep}")
    return composed(with_slashes(inside) if inside != file else relative(file, folder))


def _stretch_name(name: str, span: Span) -> str:
    start, end = span
    return f"{name}@{start:.12g}-" + ("end" if end is None else f"{end:.12g}")


def _give_splits(tables: Sequence[Table], names: Sequence[str]) -> None:
    """A split comes from a table's column, or else from its name, or else from its paths."""
    of_table = [split_of_table(table.origin) for table in tables]
    if len(set(of_table)) > 1:
        for table, split in zip(tables, of_table, strict=True):
            if not any(row.split for row in table.rows):
                for row in table.rows:
                    row.split = split
    if any(row.split for row in _rows(tables)):
        return
    classes = {normalize_label(label) for label in {row.label for row in _rows(tables)}}
    folders = {name.rpartition("/")[0] for name in names}
    in_folder = {folder: _split_of_folder(folder, classes) for folder in folders}
    if all(in_folder.values()) and len(set(in_folder.values())) > 1:
        for row, name in zip(_rows(tables), names, strict=True):
            row.split = in_folder[name.rpartition("/")[0]]


def _rows(tables: Sequence[Table]) -> Iterator[Row]:
    return (row for table in tables for row in table.rows)


def _split_of_folder(folder: str, classes: set[str]) -> str:
    """Returns the first split that a path passes through. A class's own folder is none."""
    parts = [part for part in folder.split("/") if normalize_label(part) not in classes]
    return next(filter(None, map(split_named, parts)), "")
