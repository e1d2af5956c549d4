"""Opening every file once, to learn whether it reads and what it looks like."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from vidjax.base import cache, parallel, progress
from vidjax.base.errors import UnreadableFileError, UserError, bullets
from vidjax.data import arrays
from vidjax.data.examples import Example, LeftOut
from vidjax.data.sampler import Sampler
from vidjax.video import sample

MAX_UNREADABLE = 0.05
THUMBNAIL_SIZE, THUMBNAIL_FRAMES = 32, 8


def check_unchanged(example: Example) -> None:
    """Raises unless a file that was just read is the one whose digest will key the result."""
    if cache.file_digest(example.path) != example.digest:
        raise UnreadableFileError(example.path, "has changed since it was listed")


def thumbnails(example: Example, sampler: Sampler) -> UInt8[np.ndarray, "frames size size 3"]:
    """Returns a fixed number of the frames that the model sees, very small."""
    entry = cache.root() / "surveys" / f"{cache.key(example.digest, sampler.key)}.npy"
    if not entry.exists():
        frames = sampler.read(example.path, THUMBNAIL_SIZE).frames
        check_unchanged(example)
        arrays.save(entry, frames[sample.evenly(len(frames), THUMBNAIL_FRAMES)])
    return arrays.load(entry)[0]


def with_digest(example: Example) -> Example:
    try:
        return dataclasses.replace(example, digest=cache.file_digest(example.path))
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        if error.filename != example.path:
            raise
        raise UnreadableFileError(example.path, f"cannot be opened ({error.strerror})") from error


def survey(examples: Sequence[Example], sampler: Sampler) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples that read, with their digests, and those that do not, with the cause."""

    def check(example: Example) -> Example | LeftOut:
        try:
            thumbnails(example := with_digest(example), sampler)
        except UnreadableFileError as error:
            return LeftOut(error.path, error.cause)
        return example

    results = list(
        progress.bar(parallel.thread_map(check, examples), "Checking", "file", total=len(examples))
    )
    unreadable = [result for result in results if isinstance(result, LeftOut)]
    if len(unreadable) > MAX_UNREADABLE * len(examples):
        raise UserError(
            f"{len(unreadable)} of {len(examples)} files cannot be read, which is over "
            f"{MAX_UNREADABLE:.0%}. Repair or remove them:{bullets(unreadable)}"
        )
    return [result for result in results if isinstance(result, Example)], unreadable
