"""Finding the files that label tables name."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data import tables
from vidjax.data.examples import SPLIT_WORDS, Example, check_labels, composed


def split_in_name(table: Path) -> str:
    """Returns the split that a name such as train.csv or testlist01.txt stands for, if any."""
    words = re.findall(r"[a-z]+", table.stem.casefold().replace("list", " "))
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else ""


def from_tables(files: Sequence[Path]) -> list[Example]:
    """Returns the examples of one table, or of several whose names give their splits."""
    find = _finder()
    examples: dict[tuple[str, str], Example] = {}
    labels: dict[Path, str] = {}
    for table in files:
        rows = tables.read(table)
        root = _root(table, rows[:: len(rows) // 50 + 1], find)
        for row in rows:
            path = find(root / row.path)
            if labels.setdefault(path, row.label) != row.label:
                raise UserError(
                    f"{table}, line {row.line}: {row.path} is labelled both {labels[path]!r} "
                    f"and {row.label!r}."
                )
            split = row.split or (split_in_name(table) if len(files) > 1 else "")
            name = composed(Path(os.path.relpath(path, table.parent)).as_posix())
            group = " ".join(composed(row.group).casefold().split())
            examples.setdefault((name, split), Example(name, str(path), row.label, group, split))
    check_labels(labels.values(), files[0].parent)
    return list(examples.values())


def _root(table: Path, rows: Sequence[tables.Row], find: Callable[[Path], Path]) -> Path:
    """Returns the folder that a table's paths start from: its own, or one beside or below."""
    home = table.parent

    def found(root: Path) -> int:
        return sum(os.path.isfile(find(root / row.path)) for row in rows)

    if found(home):
        return home
    for around in (home, home.parent):
        folders = [around, *(f for f in sorted(around.iterdir()) if os.path.isdir(f))]
        roots = [folder for folder in folders if 2 * found(folder) > len(rows)]
        own_split = [r for r in roots if SPLIT_WORDS.get(r.name.casefold()) == split_in_name(table)]
        if len(own_split or roots) == 1:
            return (own_split or roots)[0]
        if roots:
            raise UserError(
                f"{table} could mean the files in {roots[0]} or in {roots[1]}. "
                "Write its paths relative to the table."
            )
    raise UserError(
        f"{table}, line {rows[0].line}: {home / rows[0].path} does not exist, nor do the files in "
        "other rows. Paths are relative to the table, and include the extension."
    )


def _finder() -> Callable[[Path], Path]:
    """Returns a function that finds a path as Windows and macOS would, whatever its letter case."""

    @functools.cache
    def entries(folder: Path) -> list[tuple[str, str]]:
        names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
        return [(composed(name).casefold(), name) for name in names]

    def candidates(path: Path) -> list[Path]:
        if path == path.parent:
            return [path]
        wanted = composed(path.name).casefold()
        return [
            folder / name
            for folder in candidates(path.parent)
            for key, name in entries(folder)
            if key == wanted
        ]

    def find(path: Path) -> Path:
        path = Path(os.path.abspath(path))
        if os.path.exists(path):
            return path
        matches = candidates(path)
        return matches[0] if len(matches) == 1 else path

    return find
