"""Telling videos and stills from the other files that lie among them."""

import os
from pathlib import Path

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


def find_media(folder: Path, _above: frozenset[Path] = frozenset()) -> list[Path]:
    """Returns the videos and stills below `folder`, sorted. Follows links, but not in circles."""
    if folder.resolve() in _above:
        return []
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            found += [Path(entry)] if is_media(Path(entry)) else []
        elif not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS:
            found += find_media(Path(entry), _above | {folder.resolve()})
    return found
