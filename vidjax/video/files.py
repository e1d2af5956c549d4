"""Telling videos and stills from the other files that lie among them."""

import os
from collections.abc import Iterator
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UnreadableFileError

STILL_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(
    ".264 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt .ts .vob .webm .wmv .y4m".split()
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})


def is_media(path: Path) -> bool:
    return path.suffix.lower() in STILL_SUFFIXES | VIDEO_SUFFIXES and not path.name.startswith(".")


def is_still(path: str | Path) -> bool:
    return Path(path).suffix.lower() in STILL_SUFFIXES


def check_file(path: Path) -> None:
    if not path.is_file():
        raise UnreadableFileError(path, "is not a file" if path.exists() else "does not exist")
    if not path.stat().st_size:
        raise UnreadableFileError(path, "is empty")


def find_media(folder: Path) -> list[Path]:
    """Returns a user's videos and stills below `folder`, sorted.

    What vidjax wrote there is left out, as `ownership.without_outputs` describes.
    """
    return ownership.without_outputs(_media_below(folder, frozenset()))


def is_data_folder(folder: Path) -> bool:
    """Returns whether a search for data goes into `folder`: not if hidden, a run or a sweep."""
    if folder.name.startswith(".") or folder.name in _SYSTEM_FOLDERS:
        return False
    return not (ownership.is_run(folder) or ownership.is_sweep(folder))


def _media_below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follows links, but not in circles."""
    real = folder.resolve()
    if real in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry)
        if entry.is_dir():
            if is_data_folder(path):
                yield from _media_below(path, ancestors | {real})
        elif is_media(path):
            yield path
