"""Telling videos and stills from the other files that lie among them."""

import os
from collections.abc import Iterator
from pathlib import Path

from vidjax.base import ownership
from vidjax.base.errors import UnreadableFileError
from vidjax.base.paths import name_of

STILL_SUFFIXES = frozenset(
    ".apng .avif .bmp .heic .heif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(
    ".264 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt .ts .vob .webm .wmv .y4m".split()
)
_SUFFIXES = STILL_SUFFIXES | VIDEO_SUFFIXES
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})


def is_media(path: str | Path) -> bool:
    name = name_of(path)
    return _suffix(name) in _SUFFIXES and not name.startswith(".")


def is_still(path: str | Path) -> bool:
    """Returns whether a name is that of a picture. Only its content says if it is animated."""
    return _suffix(path) in STILL_SUFFIXES


def stem(path: str | Path) -> str:
    """Returns a name without its suffix. A folder of frames, such as take1.2, has none."""
    name = name_of(path)
    return name.rpartition(".")[0] if _suffix(name) in _SUFFIXES else name


def _suffix(path: str | Path) -> str:
    """Is asked several times of each of a million files, for which `os.path` is too slow."""
    before, _, after = name_of(path).rpartition(".")
    return f".{after.lower()}" if before else ""


def check_file(path: Path) -> None:
    if not path.is_file():
        raise UnreadableFileError(path, "is not a file" if path.exists() else "does not exist")
    if not path.stat().st_size:
        raise UnreadableFileError(path, "is empty")


def find_media(folder: Path) -> list[Path]:
    """Returns a user's videos and stills below `folder`, sorted.

    What vidjax wrote there is left out, as `ownership.without_outputs` describes.
    """
    found = (below / name for below, names in walk(folder) for name in names)
    return ownership.without_outputs(sorted(found, key=lambda path: path.parts))


def is_data_folder(folder: Path) -> bool:
    """Returns whether a search for data goes into `folder`: not if hidden, a run or a sweep."""
    if folder.name.startswith(".") or folder.name in _SYSTEM_FOLDERS:
        return False
    return not (ownership.is_run(folder) or ownership.is_sweep(folder))


def walk(
    folder: Path, ancestors: frozenset[Path] = frozenset()
) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder with the names of its videos and stills. Follows links, not in circles."""
    real = folder.resolve()
    if real in ancestors:
        return
    subfolders, media = contents(folder)
    yield folder, media
    for name in subfolders:
        if is_data_folder(folder / name):
            yield from walk(folder / name, ancestors | {real})


def contents(folder: Path) -> tuple[list[str], list[str]]:
    """Returns the names of the subfolders, and of the videos and stills, directly in a folder."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    subfolders = [entry.name for entry in entries if entry.is_dir()]
    media = [entry.name for entry in entries if is_media(entry.name) and not entry.is_dir()]
    return subfolders, media
