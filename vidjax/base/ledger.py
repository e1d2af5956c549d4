"""The hidden record, beside a command's outputs, of which files vidjax wrote there.

It has one JSON line for each file, and a later line replaces an earlier one of the same name.
Names are relative, so a folder can be moved or copied. A line is written before its file is, so
a process that is killed leaves no file that the record does not know.
"""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path, PurePath

from vidjax.base import storage

NAME = ".vidjax-outputs"


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str  # relative to the folder, with forward slashes
    command: str
    digests: list[str]  # of the file; while it is being replaced, also of the version before
    for_training: bool = False


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_inside(name: str) -> bool:
    """Returns whether a relative name stays within its folder."""
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def read(folder: Path) -> dict[str, Entry]:
    """Returns the entries by name. A damaged line is skipped, which makes its file the user's."""
    try:
        lines = (folder / NAME).read_bytes().splitlines()
    except OSError:
        return {}
    entries = {}
    for line in lines:
        with contextlib.suppress(ValueError, TypeError):
            entry = Entry(**json.loads(line))
            if is_inside(entry.name) and isinstance(entry.digests, list):
                entries[entry.name] = entry
    return entries


def locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Keeps other processes from changing the record. Hold it to `add` or `rewrite`."""
    return storage.lock(folder / f"{NAME}.lock")


def add(folder: Path, entries: Iterable[Entry]) -> None:
    with (folder / NAME).open("ab") as file:
        file.write(_lines(entries).encode())


def rewrite(folder: Path, entries: Iterable[Entry]) -> None:
    text = _lines(entries)
    if text:
        storage.write_text(folder / NAME, text)
    else:
        (folder / NAME).unlink(missing_ok=True)


def _lines(entries: Iterable[Entry]) -> str:
    # Each line starts with its newline, so that it never continues one that was cut short.
    return "".join("\n" + json.dumps(dataclasses.asdict(entry)) for entry in entries)
