"""The sentence that says how data was read, and the list of what was not used."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import bullets
from vidjax.base.paths import relative
from vidjax.data.examples import SPLITS, Listing
from vidjax.data.formats.rows import Table

_MOST_NAMED = 3  # files, in the sentence


def of_tables(found: Listing, tables: Sequence[Table], root: Path, details: Sequence[str]) -> str:
    names = [name_of(table, root) for table in tables]
    if len(names) > _MOST_NAMED:
        names = [names[0], f"{len(names) - 1} other files"]
    kinds = _joined(list(dict.fromkeys(table.kind for table in tables)))
    own = [detail for table in tables for detail in table.details]
    return sentence(found, f"{_joined(names)} as {kinds}", [*own, *details])


def sentence(found: Listing, source: str, details: Sequence[str] = ()) -> str:
    """Returns a sentence such as "Read labels.csv as a table: 20 clips, no split given."."""
    examples = found.examples
    if any(example.is_stretch for example in examples):
        videos = len({example.path for example in examples})
        count = f"{_counted(len(examples), 'segment')} of {_counted(videos, 'video')}"
    else:
        count = _counted(len(examples), "example")
    sizes = collections.Counter(example.split for example in examples)
    given = [f"{sizes[split]} {split}" for split in SPLITS if sizes[split]]
    split = f"a given split ({', '.join(given)})" if given else "no split given"
    tags = "several tags an example" if found.task == "tags" else ""
    parts = dict.fromkeys(filter(None, [count, *details, tags, split]))
    return f"Read {source}: {'; '.join(parts)}."


def reading_of(found: Listing) -> str:
    """Returns a listing's sentence, or a plain one where its builder wrote none."""
    return found.reading or sentence(found, "the data as its builder lists it")


def name_of(table: Table, root: Path) -> str:
    name = relative(table.path, root)
    return f"{name} (sheet {table.origin.worksheet})" if table.origin.worksheet else name


def unused_columns(tables: Sequence[Table], root: Path, no_groups: Mapping[str, str]) -> list[str]:
    """Names each column and sheet that was not used, once for all the tables that have it.

    `no_groups` says why some columns give no groups.
    """
    holders = collections.defaultdict(list)
    for table in tables:
        passed_over = [column.name for column in table.group_columns if column.name in no_groups]
        for column in [*table.unused_columns, *passed_over]:
            words = column if column.startswith("column ") else f"the column {column}"
            reason = f" (for groups, {no_groups[column]})" if column in passed_over else ""
            holders[words, reason].append(name_of(table, root))
        for sheet in table.unused_sheets:
            holders[f"the sheet {sheet}", ""].append(relative(table.path, root))
    lines = []
    for (words, reason), names in holders.items():
        files = _joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} files"
        lines.append(f"{words} of {files}{reason}")
    return lines


def unused_files(files: Sequence[Path], root: Path) -> list[str]:
    return [f"the file {relative(file, root)}" for file in files]


def announcement(reading: str, unused: Sequence[str]) -> str:
    """Returns what a command prints first."""
    return f"{reading}\nNot used:{bullets(unused, 60)}" if unused else reading


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _joined(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
