"""Finding the clips below a folder: videos, stills, and folders of frames.

Names cannot tell frames from stills: Office-31 calls its photos frame_0001.jpg. So a few pictures
are opened, to see whether each is like the next.
"""

import collections
import contextlib
import enum
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from vidjax.base import ownership, parallel
from vidjax.base.errors import UnreadableFileError
from vidjax.video import companions, files, frame_folders, frame_names, sample, stills

Small = Float[np.ndarray, "size size 3"]

_FOLDERS_SAMPLED, _PAIRS_SAMPLED = 12, 3
_GLIMPSE_SIZE = 16
# Consecutive frames of UCF101 have a likeness above 0.9, and frames a second apart about 0.7.
# Photos of one kind of product, each on white, have about 0.4.
_ALIKE, _UNRELATED = 0.75, 0.5
_UNCHANGED = 1 / 32  # of the brightest value
_CLIP_NAME = re.compile(
    r"(?<![a-z])(clip|video|vid|movie|seq|sequence|take|trial)[\W_]*\d|_g\d+_c\d|\.(avi|mp4|mov)$",
    re.IGNORECASE,
)


class Kind(enum.Enum):
    """What the numbered pictures in a folder are."""

    FRAMES = "frames"
    STILLS = "stills"
    EITHER = "either"


def find_clips(root: Path) -> list[Path]:
    """Returns a user's videos, stills and folders of frames below `root`, sorted.

    A folder stands in for its pictures if they may well be frames. A table has the last word, and
    may also name any of `alternatives(clips)`.
    """
    return list(map(Path, clip_paths(root)))


def clip_paths(root: Path) -> list[str]:
    """Returns what `find_clips` does as text, which takes a third of the time and memory."""
    loose, first_frames = [], {}
    for folder, names in files.walk(root):
        if folder != root and is_numbered(names):
            first_frames[folder] = f"{folder}{os.sep}{frame_names.series(names)[0][0]}"
        else:
            loose += [f"{folder}{os.sep}{name}" for name in names]
    if kind_of_most(list(first_frames)) is Kind.STILLS:
        loose += [str(file) for folder in first_frames for file in _media_in(folder)]
        first_frames = {}
    folders = {frame: str(_clip_folder(folder, root)) for folder, frame in first_frames.items()}
    own = ownership.without_outputs([*loose, *folders])
    # No name has a NUL, so this sorts by the parts of a path.
    return sorted({folders.get(p, p) for p in own}, key=lambda path: path.replace(os.sep, "\0"))


def find_inputs(root: Path, pictures: str = "") -> list[Path]:
    """Returns the clips at or below `root` for a model to label, judging each folder by itself.

    `pictures` may say that numbered pictures are "frames" or "stills", whatever they look like.
    """
    media = files.find_media(root)
    folders = [] if pictures == "stills" else numbered_folders(media)
    if not pictures:
        judged = zip(folders, parallel.thread_map(kind_of, folders), strict=True)
        folders = [folder for folder, kind in judged if kind in (Kind.FRAMES, Kind.EITHER)]
    found = collapsed(media, folders, root.parent)
    left_out = companions.among(found, root)
    return [clip for clip in found if clip not in left_out or not clip.is_dir()]


def numbered_folders(media: Sequence[Path]) -> list[Path]:
    """Returns the folders in which these files are named as frames would be."""
    names = collections.defaultdict(list)
    for file in media:
        names[file.parent].append(file.name)
    return [folder for folder in names if is_numbered(names[folder])]


def collapsed(media: Iterable[Path], folders: Collection[Path], root: Path) -> list[Path]:
    """Returns the media, sorted, with each of these folders in place of its pictures."""
    clips = {folder: _clip_folder(folder, root) for folder in folders}
    found = dict.fromkeys(clips.get(file.parent, file) for file in media) if clips else media
    return sorted(found, key=lambda path: path.parts)


def pictures_of(folder: Path) -> list[Path]:
    """Returns the stills that a folder of frames stands in for."""
    home, names = frame_folders.pictures_in(folder)
    return [home / name for name in names]


def alternatives(clips: Sequence[Path]) -> Iterator[Path]:
    """Yields what else a table may name: the folder of any still, and then any single frame."""
    folders = dict.fromkeys(clip.parent for clip in clips if files.is_still(clip))
    yield from folders
    yield from (folder.parent for folder in folders if _is_inner(folder))
    for clip in clips:
        if clip.is_dir():
            yield from files.find_media(clip)


def not_among(clips: Sequence[Path], used: Iterable[str | Path]) -> list[Path]:
    """Returns the clips that are not used, neither as they are nor as one of `alternatives`."""
    paths = set(map(str, used))
    folders = {path.rpartition(os.sep)[0] for path in paths}
    holders = folders | set(map(os.path.dirname, folders))
    unnamed = (clip for clip in clips if str(clip) not in paths and str(clip) not in holders)
    return [
        clip for clip in unnamed if not files.is_still(clip) or paths.isdisjoint(_two_above(clip))
    ]


def _two_above(path: str | Path) -> tuple[str, str]:
    folder = os.path.dirname(path)
    return folder, os.path.dirname(folder)


def is_clip_name(name: str) -> bool:
    """Returns whether a folder is named as only a clip would be, such as video_12 or a.mp4."""
    return bool(_CLIP_NAME.search(name))


def is_numbered(names: Sequence[str]) -> bool:
    """Returns whether a folder's media are all pictures, and are named as frames would be."""
    return all(map(files.is_still, names)) and 1 <= len(frame_names.series(names)) <= 2


def kind_of_most(folders: Sequence[Path]) -> Kind:
    """Returns what three in four of these folders hold, going by a sample of them."""
    places = sample.evenly(len(folders), min(len(folders), _FOLDERS_SAMPLED))
    sampled = parallel.thread_map(kind_of, [folders[place] for place in places])
    counts = collections.Counter(kind for kind in sampled if kind is not None)
    if not counts:
        return Kind.STILLS
    frames, unrelated = counts[Kind.FRAMES], counts[Kind.STILLS]
    if 2 * frames >= counts.total() and frames >= 3 * unrelated:
        return Kind.FRAMES
    if 2 * unrelated >= counts.total() and unrelated >= 3 * frames:
        return Kind.STILLS
    return Kind.EITHER


def kind_of(folder: Path) -> Kind | None:
    """Returns what a folder's pictures are, or None if it has no two in a row that read."""
    home, names = frame_folders.pictures_in(folder)
    runs = frame_names.series(names)
    if not runs:
        return Kind.STILLS
    if any(map(frame_names.is_flow, names)):
        return Kind.FRAMES
    ordered = frame_names.in_order(runs[0])
    pairs = []
    for place in sample.evenly(len(ordered) - 1, min(len(ordered) - 1, _PAIRS_SAMPLED)):
        with contextlib.suppress(UnreadableFileError):
            pairs.append([stills.glimpse(home / n, _GLIMPSE_SIZE) for n in ordered[place:][:2]])
    if not pairs:
        return None
    if any(a.is_animated or b.is_animated for a, b in pairs):
        return Kind.STILLS
    if all(a.size != b.size for a, b in pairs):
        # The crops that follow a person or a face change their size from frame to frame.
        is_crop = min(_likeness(a.values, b.values) for a, b in pairs) >= _ALIKE
        return Kind.EITHER if is_crop or is_clip_name(folder.name) else Kind.STILLS
    likeness = np.median([_likeness(a.values, b.values) for a, b in pairs])
    has_one_background = np.median([_unchanged(a.values, b.values) for a, b in pairs]) >= _ALIKE
    if likeness >= _ALIKE or is_clip_name(folder.name):
        return Kind.FRAMES
    if has_one_background:
        # On a plain one, a moving thing looks like stills of it. Classes seldom have numbers.
        is_clip = likeness >= _UNRELATED or re.search(r"\d", folder.name)
        return Kind.FRAMES if is_clip else Kind.EITHER
    return Kind.STILLS if likeness < _UNRELATED else Kind.EITHER


def _likeness(first: Small, second: Small) -> float:
    """Returns 1 for equal pictures and about 0 for unrelated ones, whatever their contrast.

    It is one less their mean difference, over what that would be with the pixels shuffled.
    """
    pixels, others = first.reshape(-1, 3), second.reshape(-1, 3)
    by_chance = np.abs(pixels[:, None] - others[None]).mean()
    return float(1 - np.abs(pixels - others).mean() / by_chance) if by_chance else 1.0


def _unchanged(first: Small, second: Small) -> float:
    """Returns the share of the pixels that are nearly the same in both pictures."""
    difference = np.abs(first - second).max(axis=-1)
    return float(np.mean(difference <= _UNCHANGED * np.abs(first).max()))


def _media_in(folder: Path) -> list[Path]:
    return [folder / name for name in files.contents(folder)[1]]


def _is_inner(folder: Path) -> bool:
    return bool(frame_folders.INNER_FOLDER.fullmatch(folder.name))


def _clip_folder(folder: Path, root: Path) -> Path:
    """Returns the folder that has the clip's name: for clip7/rgb, that is clip7."""
    if _is_inner(folder) and folder.parent != root:
        holds_videos = not all(map(files.is_still, files.contents(folder.parent)[1]))
        if not holds_videos and frame_folders.pictures_in(folder.parent)[0] == folder:
            return folder.parent
    return folder
