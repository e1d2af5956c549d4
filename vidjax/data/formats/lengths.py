"""How long a clip is, for the readers that must compare a table with its videos."""

from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UnreadableFileError
from vidjax.video import container, files, frame_folders, sequences
from vidjax.video.footage import Footage


def stated_duration(clip: str) -> float | None:
    """Returns the seconds that a video's header claims, which is quick to read and may be wrong."""
    if files.is_still(clip) or not Path(clip).is_file():
        return None
    try:
        with container.open_video(Path(clip)) as (opened, _):
            return (opened.duration or 0) / av.time_base or None
    except UnreadableFileError:
        return None


def frame_edges(clip: str) -> Float[np.ndarray, " frames+1"] | None:
    """Returns when each frame starts and the last one ends, or None for a clip that does not read.

    The check of the files names such a clip later.
    """
    try:
        footage = Footage(Path(clip))
    except UnreadableFileError:
        return None
    return np.append(footage.starts, footage.duration)


def lacks_rate(clip: str) -> bool:
    """Returns whether a clip is kept as pictures, and nothing says how fast they follow."""
    if not (files.is_still(clip) or Path(clip).is_dir()):
        return False
    try:
        return not sequences.pictures_of(Path(clip)).has_clock
    except UnreadableFileError:
        return False


def frame_count(clip: str) -> int | None:
    try:
        path = Path(clip)
        return len(frame_folders.frames_of(path)) if path.is_dir() else Footage(path).count
    except UnreadableFileError:
        return None
