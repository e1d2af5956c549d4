"""A folder of pictures that are the frames of one clip."""

import functools
import os
import re
from fractions import Fraction
from pathlib import Path

from vidjax.base.errors import UnreadableFileError
from vidjax.video import files, frame_names

RATE_FILE = "fps.txt"
# A clip's folder may keep its frames one level down, beside others such as depth/ and flow/.
INNER_FOLDER = re.compile(r"(?i)(rgb|colou?r|imgs?|images?|(raw)?frames?|jpe?gs?)[_-]?1?")
_RATE = re.compile(r"(?i)(?:fps\W*)?(\d+(?:[.,]\d+|/[1-9]\d*)?)\s*(?:fps|hz)?")


def frames_of(folder: Path) -> list[str]:
    """Returns the paths of a clip's frames in order, without flow pictures and previews."""
    home, names = pictures_in(folder)
    if not names:
        raise UnreadableFileError(folder, "is a folder without frames")
    runs = _ordered_series(tuple(names))
    if len(runs) > 1:
        raise UnreadableFileError(
            folder,
            f"holds several series of pictures, such as those from {runs[0][0]} and from "
            f"{runs[1][0]}. Give each a folder of its own",
        )
    return [f"{home}{os.sep}{name}" for name in runs[0]]


def others(folder: Path) -> list[str]:
    """Returns the paths of the pictures beside a clip's frames, such as those of optical flow."""
    home, names = pictures_in(folder)
    frames = set(_ordered_series(tuple(names))[0])
    return [f"{home}{os.sep}{name}" for name in names if name not in frames]


@functools.lru_cache(maxsize=32)
def _ordered_series(names: tuple[str, ...]) -> list[list[str]]:
    """Keeps the latest orders, since a long recording may be read for many stretches."""
    return [frame_names.in_order(run) for run in frame_names.series(names) or [list(names)]]


def pictures_in(folder: Path) -> tuple[Path, list[str]]:
    """Returns the folder in which a clip's pictures lie, and their names."""
    subfolders, media = files.contents(folder)
    pictures = list(filter(files.is_still, media))
    inner = list(filter(INNER_FOLDER.fullmatch, subfolders))
    if len(pictures) <= 1 and len(inner) == 1:
        below = list(filter(files.is_still, files.contents(folder / inner[0])[1]))
        if below:
            return folder / inner[0], below
    return folder, pictures


def rate_file(folder: Path) -> Path | None:
    """Returns the nearest file, in a clip's folder or above it, that states the frame rate."""
    folder = Path(os.path.abspath(folder))
    candidates = (above / RATE_FILE for above in (folder, *folder.parents))
    return next(filter(os.path.isfile, candidates), None)


def stated_rate(folder: Path) -> float | None:
    """Returns a clip's frames a second, if a file states them."""
    file = rate_file(folder)
    if file is None:
        return None
    # Without zero bytes and the byte order mark, UTF-16 reads as ASCII does.
    text = file.read_bytes().replace(b"\0", b"").decode("ascii", errors="ignore")
    match = _RATE.fullmatch(text.strip())
    rate = float(Fraction(match[1].replace(",", "."))) if match else 0
    if not rate:
        cause = f"takes its frame rate from {file}, which must hold just a number, such as 30"
        raise UnreadableFileError(folder, cause)
    return rate


def sources_of(folder: Path) -> list[str]:
    """Returns every file on which a clip depends."""
    file = rate_file(folder)
    return frames_of(folder) + ([str(file)] if file else [])
