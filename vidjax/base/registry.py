"""Looking up a backbone, head, task or layout by its name."""

import dataclasses
import pkgutil
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TypeVar

from vidjax.base.errors import UserError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Lazy:
    """An entry that is imported on first use, so that the core need not import a paper's code."""

    name: str  # as in "vidjax.classical.coder:Coder"


class Registry(MutableMapping[str, T]):
    """A dictionary by name, which plugins add to."""

    def __init__(self, entries: Mapping[str, T | Lazy]):
        self._entries = dict(entries)

    def __getitem__(self, name: str) -> T:
        entry = self._entries[name]
        return pkgutil.resolve_name(entry.name) if isinstance(entry, Lazy) else entry

    def __setitem__(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def look_up(registry: Mapping[str, T], name: str, kind: str) -> T:
    if name not in registry:
        raise UserError(f"There is no {kind} named {name!r}. Choose from: {', '.join(registry)}.")
    return registry[name]
