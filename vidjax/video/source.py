"""Where the bytes of a video or a still are: in a file, in a folder of frames, or in memory."""

import dataclasses
import io
import os
from pathlib import Path
from typing import BinaryIO

from vidjax.base import cache
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.video import files, frame_archive, frame_folders


@dataclasses.dataclass(frozen=True)
class Encoded:
    """The content of a video or still file, held in memory."""

    name: str  # gives the suffix, and stands for the file in messages
    content: bytes = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.content, bytes):
            kinds = f"{type(self.name).__name__} and {type(self.content).__name__}"
            raise UserError(f"Encoded takes a name as str and its content as bytes, not {kinds}.")

    def __str__(self) -> str:
        return self.name


Source = Path | Encoded


def checked(source: str | os.PathLike[str] | Encoded) -> Source:
    """Returns what a caller gave as a source, and raises unless it has some bytes."""
    if isinstance(source, Encoded):
        if not source.content:
            raise UnreadableFileError(source.name, "is empty")
        return source
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"A video is given by its path, not as {type(source).__name__}.")
    path = Path(source)
    if not path.is_dir():
        files.check_file(path)
    return path


def is_folder(source: Source) -> bool:
    return isinstance(source, Path) and source.is_dir()


def files_of(path: Path) -> list[str]:
    """Returns the files that make up a source: the file itself, or a folder's frames."""
    return frame_folders.sources_of(path) if path.is_dir() else [str(path)]


def digest(path: str | Path) -> str:
    """Returns the SHA-256 of the bytes that `open_bytes` gives."""
    return cache.digest_of(files_of(Path(path)), lambda: open_bytes(Path(path)))


def open_bytes(source: Source) -> BinaryIO:
    if isinstance(source, Path):
        return frame_archive.open_folder(source) if source.is_dir() else source.open("rb")
    file = io.BytesIO(source.content)
    file.name = source.name  # FFmpeg knows some formats only by their suffix.
    return file


def unreadable(source: Source, cause: str) -> UnreadableFileError:
    return UnreadableFileError(str(source), cause)
