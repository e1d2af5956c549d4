"""Getting at the bytes of an example's recording, in a file or in records."""

import collections
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import filelock

from vidjax.base import cache, parallel, progress, storage
from vidjax.base.errors import UnreadableFileError
from vidjax.data.examples import Example
from vidjax.data.formats import records
from vidjax.video import Encoded, passes, source

T = TypeVar("T")


def recording(example: Example) -> Path | Encoded:
    """Returns what to decode. Once an example has a digest, its file must still match it."""
    folder = records.folder_of(example)
    if folder is not None:
        return _from_records(folder, example)
    path = Path(example.path)
    source.checked(path)
    if example.digest and source.digest(path) != example.digest:
        raise UnreadableFileError(path, "has changed since it was listed")
    return path


def file_of(example: Example) -> Path:
    """Returns an example's recording as a file, which for one in records is a copy in the cache."""
    folder = records.folder_of(example)
    if folder is not None:
        return _unpacked(folder, example)
    recording(example)  # raises if it has changed
    return Path(example.path)


def is_at_hand(example: Example) -> bool:
    """Returns whether the bytes that an example's digest names are still where its path says."""
    folder = records.folder_of(example)
    if folder is not None:
        return (
            records.is_records(folder) and example.digest in records.read_index(folder).recordings
        )
    try:
        return os.path.exists(example.path) and source.digest(example.path) == example.digest
    except UnreadableFileError:  # A folder may have lost its frames.
        return False


def in_passes(examples: Sequence[Example], most: int = sys.maxsize) -> list[list[Example]]:
    """Returns the stretches of each recording together and in order, and whole files alone.

    After `most` stretches, a new pass goes on from where the last one stopped.
    """
    stretches = collections.defaultdict(list)
    whole = []
    for example in examples:
        if example.is_stretch:
            stretches[example.path].append(example)
        else:
            whole.append([example])
    in_order = (sorted(own, key=lambda example: example.start) for own in stretches.values())
    return whole + [part for own in in_order for part in parallel.chunks(own, most)]


def read_in_one_pass(read: Callable[[Example], T], examples: Sequence[Example]) -> list[T]:
    """Applies `read` to one of the lists that `in_passes` returns, with one decoder for all."""
    if len(examples) == 1:
        return [read(examples[0])]
    with passes.over([(example.start, example.end) for example in examples]):
        return list(map(read, examples))


def read_each(read: Callable[[Example], T], examples: Sequence[Example], title: str) -> list[T]:
    """Applies `read` to every example, on threads, and shows the progress under that title."""

    def read_part(part: Sequence[Example]) -> list[tuple[int, T]]:
        return read_in_one_pass(lambda example: (id(example), read(example)), part)

    results = itertools.chain.from_iterable(parallel.thread_map(read_part, in_passes(examples)))
    by_identity = dict(progress.bar(results, title, "file", total=len(examples)))
    return [by_identity[id(example)] for example in examples]


def _from_records(folder: Path, example: Example) -> Path | Encoded:
    if len(records.record_numbers(folder, example)) > 1:
        return _unpacked(folder, example)
    (content,) = records.parts(folder, example)
    if hashlib.sha256(content).hexdigest() != example.digest:
        raise records.damaged(example)
    return Encoded(example.path, content)


def _unpacked(folder: Path, example: Example) -> Path:
    """Returns a long recording as a file in the cache, where it can be read without holding it."""
    home = cache.root() / "datasets" / cache.key(example.digest)
    path = home / "recordings" / f"{records.FORMAT_VERSION}.0.0" / Path(example.path).name
    home.mkdir(parents=True, exist_ok=True)
    # Many stretches of the recording may be asked for at once.
    with filelock.FileLock(home / "lock"):
        if not path.is_file() or cache.file_digest(path) != example.digest:
            with storage.atomic(path) as scratch, scratch.open("wb") as file:
                digest = hashlib.sha256()
                for part in records.parts(folder, example):
                    digest.update(part)
                    file.write(part)
                if digest.hexdigest() != example.digest:
                    raise records.damaged(example)
    return path
