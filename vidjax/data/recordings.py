"""Getting at the bytes of an example's recording."""

from pathlib import Path

from vidjax.base import cache
from vidjax.base.errors import UnreadableFileError
from vidjax.data.examples import Example
from vidjax.video import Encoded, files


def recording(example: Example) -> Path | Encoded:
    """Returns what to decode. Once an example has a digest, its file must still match it."""
    path = Path(example.path)
    files.check_file(path)
    if example.digest and cache.file_digest(path) != example.digest:
        raise UnreadableFileError(path, "has changed since it was listed")
    return path
