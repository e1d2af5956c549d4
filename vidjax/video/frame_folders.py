"""A folder of pictures that are the frames of one clip."""

import re
from pathlib import Path

from vidjax.base.errors import UnreadableFileError
from vidjax.video import files, frame_names

# A clip's folder may keep its frames one level down, beside others such as depth/ and flow/.
INNER_FOLDER = re.compile(
    r"(rgb|colou?r|imgs?|images?|(raw)?frames?|jpe?gs?)[_-]?1?", re.IGNORECASE
)


def frames_of(folder: Path) -> list[Path]:
    """Returns a clip's pictures in order, without the flow pictures and previews among them."""
    home, names = pictures_in(folder)
    if not names:
        raise UnreadableFileError(folder, "is a folder without frames")
    runs = frame_names.series(names) or [names]
    if len(runs) > 1:
        first, second = (frame_names.in_order(run)[0] for run in runs[:2])
        raise UnreadableFileError(
            folder,
            f"holds several series of pictures, such as those from {first} and from {second}. "
            "Keep one of them in this folder",
        )
    return [home / name for name in frame_names.in_order(runs[0])]


def has_frames(folder: Path) -> bool:
    """Returns whether a path is a folder that can be read as a clip, if a table names it."""
    return folder.is_dir() and bool(pictures_in(folder)[1])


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
