"""The bytes of a folder of frames: a tar archive, from which its digest and its records are made.

The archive holds the frame rate and then the frames, under their numbers. So it depends on the
pictures, their order and their rate, but not on their names or dates.
"""

import bisect
import io
import itertools
import os
import tarfile
from pathlib import Path
from typing import Any, BinaryIO

from vidjax.video import frame_folders
from vidjax.video.frame_folders import RATE_FILE

_SIGNATURE = RATE_FILE.encode() + b"\0"  # A tar archive starts with its first member's name.


def open_folder(folder: Path) -> BinaryIO:
    """Returns a folder's archive as a file, which reads each frame only when it is reached."""
    rate = str(frame_folders.stated_rate(folder) or "").encode()
    members: list[tuple[str, bytes | str]] = [(RATE_FILE, rate)]
    for number, frame in enumerate(frame_folders.frames_of(folder)):
        members.append((f"{number:08d}{os.path.splitext(frame)[1].lower()}", frame))
    parts: list[bytes | str] = []
    for name, content in members:
        header = tarfile.TarInfo(name)
        header.size = _size(content)
        padding = bytes(-header.size % tarfile.BLOCKSIZE)
        parts += [header.tobuf(tarfile.USTAR_FORMAT), content, padding]
    return io.BufferedReader(_Joined([*parts, bytes(2 * tarfile.BLOCKSIZE)]))


def is_archive(content: BinaryIO) -> bool:
    return content.read(len(_SIGNATURE)) == _SIGNATURE


def contents(content: BinaryIO) -> tuple[float | None, list[tarfile.TarInfo]]:
    """Returns an archive's frame rate, if it has one, and where each frame lies in it."""
    with tarfile.open(fileobj=content, mode="r:") as archive:
        rate, *frames = archive.getmembers()
    text = read(content, rate)
    return float(text) if text else None, frames


def read(content: BinaryIO, member: tarfile.TarInfo) -> bytes:
    content.seek(member.offset_data)
    return content.read(member.size)


def _size(part: bytes | str) -> int:
    return len(part) if isinstance(part, bytes) else os.path.getsize(part)


class _Joined(io.RawIOBase):
    """Bytes and files, which are given by their paths, one after another."""

    def __init__(self, parts: list[bytes | str]) -> None:
        self._parts, self._position = parts, 0
        self._starts = [0, *itertools.accumulate(map(_size, parts))]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._starts[-1]}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._starts[-1]:
            return 0
        number = bisect.bisect_right(self._starts, self._position) - 1
        part = self._parts[number]
        with io.BytesIO(part) if isinstance(part, bytes) else open(part, "rb") as file:
            file.seek(self._position - self._starts[number])
            count = file.readinto(memoryview(buffer)[: self._starts[number + 1] - self._position])
        self._position += count
        return count
