"""Finding the files that a table names."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import composed
from vidjax.data.formats.rows import Row, Table
from vidjax.data.formats.split_names import split_in_name, split_named

_SAMPLE_ROWS = 50  # that are tried in each folder from which a table's paths may start


class Finder:
    """Finds paths as Windows and macOS would, whatever their case. It lists each folder once."""

    def __init__(self) -> None:
        self._names: dict[Path, dict[str, list[str]]] = {}
        self._folders: dict[Path, list[Path]] = {}

    def files(self, table: Table) -> list[Path]:
        """Returns the file of each row. One that is missing is returned as it was typed."""
        step = len(table.rows) // _SAMPLE_ROWS + 1
        root = self._root(table, table.rows[::step])
        return [self.find(root / row.path) for row in table.rows]

    def find(self, path: Path) -> Path:
        path = Path(os.path.abspath(path))
        if os.path.exists(path):
            return path
        matches = self._matches(path)
        return matches[0] if len(matches) == 1 else path

    def _matches(self, path: Path) -> list[Path]:
        if path == path.parent:
            return [path]
        if path.parent not in self._folders:
            self._folders[path.parent] = self._matches(path.parent)
        key = composed(path.name).casefold()
        return [
            folder / name
            for folder in self._folders[path.parent]
            for name in self._names_in(folder).get(key, [])
        ]

    def _names_in(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._names:
            self._names[folder] = collections.defaultdict(list)
            if os.path.isdir(folder) and os.access(folder, os.R_OK):
                for name in os.listdir(folder):
                    self._names[folder][composed(name).casefold()].append(name)
        return self._names[folder]

    def _root(self, table: Table, rows: Sequence[Row]) -> Path:
        """Returns the folder that a table's paths start from: its own, or one beside or below."""

        def count_found(root: Path) -> int:
            return sum(os.path.isfile(self.find(root / row.path)) for row in rows)

        home = table.path.parent
        if count_found(home):
            return home
        for around in (home, home.parent):
            folders = [around, *filter(os.path.isdir, sorted(around.iterdir()))]
            roots = [folder for folder in folders if 2 * count_found(folder) > len(rows)]
            split = split_in_name(table.path)
            own_split = [root for root in roots if split and split_named(root.name) == split]
            roots = own_split or roots
            if len(roots) == 1:
                return roots[0]
            if roots:
                raise UserError(
                    f"{table.path} could mean the files in {roots[0]} or in {roots[1]}. "
                    "Write its paths relative to the table."
                )
        raise UserError(
            f"{table.where(rows[0])}: {home / rows[0].path} does not exist, nor do the files in "
            "other rows. Paths are relative to the table, and include the extension."
        )
