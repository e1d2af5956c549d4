"""The hidden record, beside a command's outputs, of which files vidjax wrote there.

It has one JSON line for each file, and a later line replaces an earlier one of the same name.
Names are relative, so a folder can be moved or copied. A line is written before its file is, so
a process that is killed leaves no file that the record does not know.
"""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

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
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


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


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from changing the record. Hold it to `add` or `rewrite`."""
    path = folder / NAME
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The process that held the lock may have put a new file in this one's place.
            if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
                yield
                return
        finally:
            os.close(descriptor)


def add(folder: Path, entries: Iterable[Entry]) -> None:
    with (folder / NAME).open("a") as file:
        file.write(_lines(entries))


def rewrite(folder: Path, entries: Iterable[Entry]) -> None:
    """Replaces the record, which ends the lock on it."""
    text = _lines(entries)
    if text:
        storage.write_text(folder / NAME, text)
    else:
        (folder / NAME).unlink()


def _lines(entries: Iterable[Entry]) -> str:
    # Each line starts with its newline, so that it never continues one that was cut short.
    return "".join("\n" + json.dumps(dataclasses.asdict(entry)) for entry in entries)
