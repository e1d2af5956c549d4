"""A folder for each class, with or without folders for train, val and test.

A class holds videos, stills, or a folder of frames for each clip.
"""

import collections
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vidjax.base.errors import UserError
from vidjax.data.examples import Example, LeftOut, Listing, check_labels, composed
from vidjax.data.formats import folder_levels, folder_readings
from vidjax.data.formats.folder_places import Place, places_of
from vidjax.data.formats.options import DEFAULT, Options
from vidjax.video import clips, companions, files


class _Placed(NamedTuple):
    path: Path
    name: str  # below the root
    is_folder: bool  # of frames, which is then the last of its place's levels
    place: Place


def listing(root: Path, media: Sequence[Path], options: Options = DEFAULT) -> Listing:
    """Lists the clips below `root` by the folders that they lie in, in the likeliest reading."""
    placed, left_out = _arranged(root, media, options)
    return _listing(root, placed, left_out, options)


def only_listing(root: Path, media: Sequence[Path], options: Options = DEFAULT) -> Listing:
    """Does as `listing` does, but raises where another reading fits and no key settles it."""
    placed, left_out = _arranged(root, media, options)
    if not options.class_level:
        usable = {clip.place.levels: clip for clip in placed if not clip.place.problem}
        samples = {levels: clip.name for levels, clip in usable.items()}
        folders = {levels: clip.path for levels, clip in usable.items() if clip.is_folder}
        if not options.pictures:
            folder_readings.check_frames_or_stills(root, folders)
        folder_readings.check_level(root, samples, folders)
    return _listing(root, placed, left_out, options)


def _arranged(
    root: Path, media: Sequence[Path], options: Options
) -> tuple[list[_Placed], dict[Path, str]]:
    """Returns what may be examples, with their places, and why each other file is none."""
    if options.pictures == "frames":
        media = clips.collapsed(media, set(clips.numbered_folders(media)) - {root}, root)
    left_out = companions.among(media, root)
    return _placed(root, [path for path in media if path not in left_out]), left_out


def _placed(root: Path, media: Sequence[Path]) -> list[_Placed]:
    names = [composed(path.relative_to(root).as_posix()) for path in media]
    are_folders = list(map(os.path.isdir, media))
    folders = [
        tuple(name.split("/")[: None if is_folder else -1])
        for name, is_folder in zip(names, are_folders, strict=True)
    ]
    places = places_of(root, set(folders))
    return list(map(_Placed, media, names, are_folders, map(places.__getitem__, folders)))


def _listing(
    root: Path, placed: list[_Placed], left_out: dict[Path, str], options: Options
) -> Listing:
    level = _class_level(root, placed, options)
    still_folders = _still_folders(placed, level, options.pictures)
    if still_folders:
        stills = [still for folder in still_folders for still in clips.pictures_of(folder)]
        media = [clip.path for clip in placed if clip.path not in still_folders] + stills
        placed, more = _arranged(root, sorted(media, key=lambda path: path.parts), DEFAULT)
        left_out = left_out | more
    ignored = [LeftOut(str(path), reason) for path, reason in left_out.items()]
    usable = []
    for clip in placed:
        if len(clip.place.levels) >= level:
            usable.append(clip)
        else:
            ignored.append(
                LeftOut(str(clip.path), clip.place.problem or "is not in a class folder")
            )
    if not usable:
        return Listing([], ignored=ignored)

    places = {clip.place for clip in usable}
    group_level = folder_levels.group_level(places, level)
    examples = [_example(clip, level, group_level) for clip in usable]
    check_labels({example.label for example in examples}, root)
    if group_level:
        grouped_by = f"the folders at level {group_level}"
    else:
        examples = _without_groups_that_are_classes(examples)
        grouped_by = "the folder of each still" if any(e.group for e in examples) else ""
    found = Listing(examples, ignored=ignored, grouped_by=grouped_by)
    folders = [clip.path for clip in usable if clip.is_folder]
    return dataclasses.replace(
        found,
        reading=folder_readings.sentence(found, folders, level, group_level),
        unused=folder_readings.unused(root, ignored, folders),
    )


def _class_level(root: Path, placed: Sequence[_Placed], options: Options) -> int:
    """Returns the level of the class folders, which does not count wrappers and splits."""
    levels = {clip.place.levels for clip in placed}
    deepest = max(map(len, levels), default=0)
    if options.class_level <= deepest:
        return options.class_level or 1
    # The key is that of the training data, or it has counted wrappers and splits too.
    holds_files = any(clip.name.count("/") == options.class_level for clip in placed)
    if options.scoring or holds_files or not deepest:
        return max([1, *(len(clip.place.levels) - clip.is_folder for clip in placed)])
    raise UserError(
        f"data.class_level is {options.class_level}, but the folders in {root} do not go so deep."
        + folder_readings.every_level(levels)
    )


def _still_folders(placed: Sequence[_Placed], level: int, pictures: str) -> set[Path]:
    """Returns the folders that were taken for clips, but hold the stills of a class."""
    folders = [clip for clip in placed if clip.is_folder]
    if pictures == "stills":
        return {clip.path for clip in folders}
    if pictures == "frames":
        return set()
    of_classes = [clip for clip in folders if len(clip.place.levels) == level]
    # In ann/walk and bo/walk, each clip's own folder names its class.
    recurs = len({clip.place.levels[-1] for clip in of_classes}) < len(of_classes)
    paths = [clip.path for clip in of_classes]
    if level > 1 and recurs and clips.kind_of_most(paths) is clips.Kind.FRAMES:
        paths = []
    inner = [clip for clip in folders if len(clip.place.levels) > level]
    if folder_readings.are_one_to_a_class({clip.place.levels for clip in inner}):
        paths += [clip.path for clip in inner]
    return set(paths)


def _example(clip: _Placed, level: int, group_level: int) -> Example:
    levels = clip.place.levels
    group = levels[group_level - 1] if group_level else ""
    if not group and len(levels) > level and files.is_still(clip.path) and not clip.is_folder:
        group = os.path.dirname(clip.name)  # Such stills are mostly of one video or one occasion.
    # UCF101 spells this class in two ways.
    label = levels[level - 1].replace("HandStandPushups", "HandstandPushups")
    return Example(clip.name, str(clip.path), label, group, clip.place.split)


def _without_groups_that_are_classes(examples: list[Example]) -> list[Example]:
    """One or two folders of stills in a class, such as all/ or day/ and night/, are no videos."""
    groups = collections.defaultdict(set)
    for example in examples:
        groups[example.label].add(example.group)
    return [
        dataclasses.replace(example, group="")
        if example.group and len(groups[example.label]) <= 2
        else example
        for example in examples
    ]
