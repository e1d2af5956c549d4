"""Clips that are kept as pictures: a folder of frames, a TIFF stack, or an animation.

They come out as FFmpeg's frames, so all that follows treats them as it does a video's.
"""

import dataclasses
import functools
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float
from PIL import UnidentifiedImageError

from vidjax.base.errors import UnreadableFileError
from vidjax.video import files, frame_archive, frame_folders, levels, pages, picture, stills
from vidjax.video.source import Encoded, Source, is_folder, open_bytes, unreadable

DEFAULT_RATE = 25


@dataclasses.dataclass(frozen=True)
class Pictures:
    times: Float[np.ndarray, " frames"]
    has_clock: bool  # False where nothing states the frame rate, so the default is taken
    read: Callable[[Iterable[int]], Iterator[levels.Deep]]  # takes rising numbers of frames

    def decode(self, source: Source, numbers: Iterable[int]) -> Iterator[av.VideoFrame]:
        for values in self.read(numbers):
            picture.check_size(source, values.shape[1], values.shape[0])
            yield _as_frame(values)


def is_still(source: Source) -> bool:
    """Returns whether a source is a picture of one frame."""
    return files.is_still(source.name) and not is_sequence(source)


def is_sequence(source: Source) -> bool:
    if is_folder(source) or _is_archive(source):
        return True
    if not source.name.lower().endswith(pages.SUFFIXES):
        return False
    try:
        with stills.opened(source) as image:
            return pages.has_several(source, image)
    except UnreadableFileError as error:
        if isinstance(error.__cause__, UnidentifiedImageError):
            return False  # The reader of stills has another decoder to try.
        raise


def pictures_of(source: Source) -> Pictures:
    """Lists the frames of a source for which `is_sequence` holds."""
    if isinstance(source, Path) and source.is_dir():
        frames = frame_folders.frames_of(source)
        read = functools.partial(_read_folder, source, frames)
        return _at_rate(len(frames), frame_folders.stated_rate(source), read)
    if _is_archive(source):
        try:
            with open_bytes(source) as content:
                rate, members = frame_archive.contents(content)
        except (tarfile.TarError, ValueError) as error:
            raise unreadable(source, f"is a damaged archive of frames ({error})") from error
        return _at_rate(len(members), rate, functools.partial(_read_archive, source, members))
    with stills.opened(source) as image:
        found = pages.of(source, image)
    read = functools.partial(_read_pages, source, found.numbers)
    if found.times is None:
        return _at_rate(len(found.numbers), None, read)
    return Pictures(np.array(found.times), True, read)


def _at_rate(
    count: int, rate: float | None, read: Callable[[Iterable[int]], Iterator[levels.Deep]]
) -> Pictures:
    return Pictures(np.arange(count) / (rate or DEFAULT_RATE), rate is not None, read)


def _is_archive(source: Source) -> bool:
    with open_bytes(source) as content:
        return frame_archive.is_archive(content)


def _read_folder(
    folder: Path, frames: Sequence[str], numbers: Iterable[int]
) -> Iterator[levels.Deep]:
    for number in numbers:
        yield _read_frame(folder, Path(frames[number]))


def _read_archive(
    source: Source, members: Sequence[tarfile.TarInfo], numbers: Iterable[int]
) -> Iterator[levels.Deep]:
    with open_bytes(source) as content:
        for member in (members[number] for number in numbers):
            yield _read_frame(source, Encoded(member.name, frame_archive.read(content, member)))


def _read_frame(clip: Source, frame: Source) -> levels.Deep:
    try:
        with stills.opened(frame) as image:
            return stills.frame_values(frame, image)
    except UnreadableFileError as error:
        raise unreadable(clip, f"has a frame, {frame.name}, that {error.cause}") from error


def _read_pages(
    source: Source, page_numbers: Sequence[int], numbers: Iterable[int]
) -> Iterator[levels.Deep]:
    with stills.opened(source) as image:
        for number in numbers:
            image.seek(page_numbers[number])
            yield stills.frame_values(source, image)


def _as_frame(values: levels.Deep) -> av.VideoFrame:
    is_grey = values.ndim == 2
    if values.dtype == np.uint8:
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(values), "rgb24")
    if values.dtype.kind == "u" and values.itemsize == 2:
        form = "gray16le" if is_grey else "rgb48le"
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(values, np.uint16), form)
    form = "grayf32le" if is_grey else "gbrpf32le"
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(values, np.float32), form)
