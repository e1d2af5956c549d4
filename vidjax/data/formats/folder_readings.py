"""Saying how class folders were read, or in which two ways they could be."""

import collections
import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data.examples import SPLITS, LeftOut, Listing
from vidjax.data.formats import folder_levels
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
        raise UserError(
            f"The pictures in {root} could be the frames of clips, or stills. Choose a reading:\n"
            f"  --config.data.class_level=1: {folder} is one clip of the class {levels[0]}\n"
            f"  --config.data.class_level={len(levels)}: {picture} is a still of the class "
            f"{levels[-1]}\n"
            f"  --config.data.pictures=stills: {picture} is a still of the class {levels[0]}"
        )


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
        raise UserError(
            f"The folders in {root} ({sample_of(names)}) could be clips without labels, or classes "
            "of stills. Choose a reading:\n"
            f"  add a table of ids and labels, or class folders: {folder} is one clip\n"
            f"  --config.data.class_level=1: {picture} is a still of the class {levels[0]}"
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
    readings = [
        f"\n  --config.data.class_level={level}: {samples[levels]} is of the class "
        f"{levels[level - 1]}, among {sample_of(names_at(samples, level))}"
        for level in (1, *rivals)
    ]
    raise UserError(
        f"In {root}, {doubt}, so it is not clear which level names the classes. "
        f"Choose a reading:{''.join(readings)}"
    )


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
        ("video", "videos"): len(loose) - len(pictures),
        _picture_nouns(pictures): len(pictures),
        ("folder of frames", "folders of frames"): len(folders),
    }
    kinds = [f"{count:,} {nouns[count != 1]}" for nouns, count in counts.items() if count]
    at_level = f" at level {level}" if level > 1 else ""
    parts = [f"classes from the folders{at_level} ({sample_of(found.classes)})"]
    if group_level:
        parts.append(f"groups from those at level {group_level}")
    splits = collections.Counter(example.split for example in found.examples)
    sizes = ", ".join(f"{splits[split]:,} {split}" for split in SPLITS if splits[split])
    parts.append(f"splits from the folders ({sizes})" if sizes else "no split given")
    how = f"{', '.join(parts[:-1])} and {parts[-1]}"
    return f"Read {' and '.join(kinds)}{_rate(folders)}, with {how}."


def unused(root: Path, ignored: Sequence[LeftOut], folders: Sequence[Path]) -> list[str]:
    """Returns a line for each kind of picture or video that is no example and no frame of one."""
    by_reason = collections.defaultdict(list)
    for file in ignored:
        by_reason[file.reason].append(file.path)
    for folder in folders:
        by_reason["is among a clip's frames, but not one of them"] += frame_folders.others(folder)
    return [
        f"{os.path.relpath(paths[0], root)}, which {reason}"
        + (f", and {len(paths) - 1:,} more such" if len(paths) > 1 else "")
        for reason, paths in by_reason.items()
        if paths
    ]


def _names(root: Path, folder: Path) -> tuple[str, str]:
    """Returns the names below the root of a folder and of one of its pictures."""
    return os.path.relpath(folder, root), os.path.relpath(clips.pictures_of(folder)[0], root)


def _picture_nouns(pictures: Sequence[str]) -> tuple[str, str]:
    sampled = pictures[:: len(pictures) // _OPENED + 1]
    are_clips = set()
    for path in sampled:
        with contextlib.suppress(UnreadableFileError, OSError):  # The survey will name it.
            are_clips.add(sequences.is_sequence(Path(path)))
    if True not in are_clips:
        return "still", "stills"
    if False not in are_clips:
        return "stack or animation", "stacks or animations"
    return "picture", "stills, stacks or animations"


def _rate(folders: Sequence[Path]) -> str:
    if not folders:
        return ""
    file = frame_folders.rate_file(folders[0])
    return f" at the rate in {file}" if file else f" at an assumed {sequences.DEFAULT_RATE} fps"
