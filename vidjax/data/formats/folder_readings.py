"""Saying how class folders were read, or in which two ways they could be."""

import collections
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import UnreadableFileError
from vidjax.base.paths import relative
from vidjax.data.examples import LeftOut, Listing
from vidjax.data.formats import folder_levels, wording
from vidjax.data.formats.ambiguity import AmbiguousError
from vidjax.data.formats.folder_levels import names_at, sample_of
from vidjax.data.formats.folder_places import Folders
from vidjax.video import clips, files, frame_folders, sequences

# Fewer top folders than this are classes even if they are numbered and their pictures alike.
_LEAST_NUMBERED_CLIPS = 6
_OPENED = 12  # pictures, to see whether they are stacks or animations


def check_frames_or_stills(root: Path, folders: Mapping[Folders, Path]) -> None:
    """Raises if these folders of pictures, given by their levels, could be clips or classes."""
    inner = {levels: path for levels, path in folders.items() if len(levels) > 1}
    if not inner:
        _check_not_unlabelled_clips(root, folders)
    elif not are_one_to_a_class(inner):
        if clips.kind_of_most(list(inner.values())) is clips.Kind.FRAMES:
            return
        levels, path = next(iter(inner.items()))
        folder, picture = _names(root, path)
        settings = {
            f"{folder} is one clip of the class {levels[0]}": "data.class_level=1",
            f"it is a still of the class {levels[-1]}": f"data.class_level={len(levels)}",
            f"it is a still of the class {levels[0]}": "data.pictures=stills",
        }
        problem = f"The pictures in {root} could be the frames of clips, or stills."
        raise AmbiguousError.of(problem, picture, settings)


def are_one_to_a_class(levels: Collection[Folders]) -> bool:
    """Returns whether every class keeps its pictures in one subfolder, such as all/."""
    names = {path[-1] for path in levels}
    return len(levels) > len(names) == 1 and not re.search(r"\d", names.pop())


def _check_not_unlabelled_clips(root: Path, folders: Mapping[Folders, Path]) -> None:
    names = names_at(folders, 1)
    are_numbered = all(re.search(r"\d", name) for name in names)
    are_many = len(names) >= _LEAST_NUMBERED_CLIPS and len(names) == len(folders)
    if not names or not (all(map(clips.is_clip_name, names)) or (are_numbered and are_many)):
        return
    if clips.kind_of_most(list(folders.values())) is clips.Kind.FRAMES:
        levels, path = next(iter(folders.items()))
        folder, picture = _names(root, path)
        raise AmbiguousError.of(
            f"The folders in {root} ({sample_of(names)}) could be clips without labels, or classes "
            f"of stills. If {folder} is one clip, add a table of ids and labels, or class folders.",
            picture,
            {f"it is a still of the class {levels[0]}": "data.class_level=1"},
        )


def check_level(
    root: Path, samples: Mapping[Folders, str], clip_levels: Collection[Folders]
) -> None:
    """Raises if a level below the top could name the classes. `samples` name a clip of each."""
    rivals = folder_levels.rivals(samples, clip_levels)
    if not rivals:
        return
    levels = next(path for path in samples if len(path) >= rivals[-1])
    tops = names_at(samples, 1)
    if folder_levels.recurs(samples, rivals[0]):
        doubt = f"the top folders ({sample_of(tops)}) hold the same subfolders"
    else:
        doubt = f"the top folders ({sample_of(tops)}) look like groups"
    settings = {}
    for level in (1, *rivals):
        among = sample_of(names_at(samples, level))
        settings[f"its class is {levels[level - 1]}, among {among}"] = f"data.class_level={level}"
    problem = f"In {root}, {doubt}, so it is not clear which level names the classes."
    raise AmbiguousError.of(problem, samples[levels], settings)


def every_level(levels: Collection[Folders]) -> str:
    """Returns a line for each level, with some of its folders."""
    numbers = range(1, max(map(len, levels)) + 1)
    return "".join(f"\n  level {n}: {sample_of(names_at(levels, n))}" for n in numbers)


def sentence(found: Listing, folders: Sequence[Path], level: int, group_level: int) -> str:
    """Returns one sentence on how class folders were read. `folders` are the clips among them."""
    clip_folders = set(map(str, folders))
    loose = [example.path for example in found.examples if example.path not in clip_folders]
    pictures = list(filter(files.is_still, loose))
    counts = {
        "videos": len(loose) - len(pictures),
        _kind_of(pictures): len(pictures),
        "folders of frames": len(folders),
    }
    kinds = " and ".join(kind for kind, count in counts.items() if count)
    details = [kinds + _rate(folders), f"classes {sample_of(found.classes)}"]
    if group_level:
        details.append(f"groups from the folders at level {group_level}")
    source = f"the class folders at level {level}" if level > 1 else "the class folders"
    return wording.sentence(found, source, details)


def unused(root: Path, ignored: Sequence[LeftOut], folders: Sequence[Path]) -> list[str]:
    """Returns a line for each kind of picture or video that is no example and no frame of one."""
    by_reason = collections.defaultdict(list)
    for file in ignored:
        by_reason[file.reason].append(file.path)
    for folder in folders:
        by_reason["is among a clip's frames, but not one of them"] += frame_folders.others(folder)
    lines = []
    for reason, paths in by_reason.items():
        more = f" (and {len(paths) - 1:,} more)" if len(paths) > 1 else ""
        lines += [f"{relative(first, root)}{more}, which {reason}" for first in paths[:1]]
    return lines


def _names(root: Path, folder: Path) -> tuple[str, str]:
    """Returns the names below the root of a folder and of one of its pictures."""
    return relative(folder, root), relative(clips.pictures_of(folder)[0], root)


def _kind_of(pictures: Sequence[str]) -> str:
    sampled = pictures[:: len(pictures) // _OPENED + 1]
    are_clips = set()
    for path in sampled:
        with contextlib.suppress(UnreadableFileError, OSError):  # The survey will name it.
            are_clips.add(sequences.is_sequence(Path(path)))
    if True not in are_clips:
        return "stills"
    if False not in are_clips:
        return "stacks or animations"
    return "stills, stacks or animations"


def _rate(folders: Sequence[Path]) -> str:
    if not folders:
        return ""
    file = frame_folders.rate_file(folders[0])
    return f" at the rate in {file}" if file else f" at an assumed {sequences.DEFAULT_RATE} fps"
