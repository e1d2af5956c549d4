"""Telling the folders that are splits or an archive's wrapping from those that say something."""

import dataclasses
import re
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.formats.split_names import split_named
from vidjax.video.clips import is_clip_name

Folders = tuple[str, ...]  # that lead to a file

# These words name splits, but also things and activities.
_ORDINARY_WORDS = frozenset({"train", "training", "valid", "dev"})


@dataclasses.dataclass(frozen=True)
class Place:
    """What a folder's position says of the files in it."""

    levels: Folders = ()  # the folders that lead to it, less wrappers and splits
    split: str = ""
    problem: str = ""  # why its files are left out


def places_of(root: Path, folders: set[Folders]) -> dict[Folders, Place]:
    """Returns the place of each folder below `root` that holds videos or pictures."""
    depth = _wrapper_depth(folders)
    inner = {folder: folder[depth:] for folder in folders}
    paths = set(inner.values()) - {()}
    splits = _split_folders(root, paths)
    if splits:
        places = _below_splits(paths, splits)
    elif _has_splits_inside_classes(paths):
        places = {path: Place(path[:1] + path[2:], split_named(path[1])) for path in paths}
    else:
        places = _beside_held_out_folders(paths)
    outside = Place(problem="is not in a class folder")
    return {folder: places.get(path, outside) for folder, path in inner.items()}


def is_counter(name: str) -> bool:
    """Returns whether a folder is named like 07 or clip07, as many a clip is in every class."""
    return name.isdecimal() or is_clip_name(name)


def _wrapper_depth(folders: set[Folders]) -> int:
    """Returns how many folders an archive has wrapped around everything."""
    depth = 0
    while True:
        deeper = [folder for folder in folders if len(folder) > depth]
        is_single = len({folder[: depth + 1] for folder in deeper}) == 1
        if not is_single or any(len(folder) == depth + 1 for folder in deeper):
            return depth
        depth += 1


def _split_folders(root: Path, paths: set[Folders]) -> dict[str, str]:
    """Returns the top folders that are splits, each with its split. Often there are none."""
    tops = {path[0] for path in paths}
    with_subfolders = {path[0] for path in paths if len(path) > 1}
    splits = {top: split_named(top) for top in tops if split_named(top)} or _prefixed(tops)
    nested_splits = {splits[top] for top in with_subfolders if top in splits}
    if splits.keys() == tops or len(nested_splits) > 1:
        return splits
    for top in with_subfolders.intersection(splits):
        inside = {path[1] for path in paths if path[0] == top and len(path) > 1}
        is_unlike_the_others = with_subfolders == {top} and (top,) not in paths
        if splits[top] == "train" and len(inside) > 1 and is_unlike_the_others:
            other = min(tops - splits.keys())
            raise UserError(
                f"In {root}, {top} could be a class like {other}, or hold the classes "
                f"{', '.join(sorted(inside)[:3])}. If it holds the classes, give its path or move "
                f"{other} away. If it is a class, rename it."
            )
    return {}


def _prefixed(tops: set[str]) -> dict[str, str]:
    """Returns the splits of folders that differ only in them, as seg_train and seg_test do."""
    splits, remainders = {}, set()
    for top in tops:
        words = re.findall(r"[^\W_]+", top.casefold())
        splits[top] = next(filter(None, map(split_named, words)), "")
        remainders.add(tuple(word for word in words if not split_named(word)))
    is_family = len(remainders) == 1 and all(splits.values()) and len(set(splits.values())) > 1
    return splits if is_family else {}


def _below_splits(paths: set[Folders], splits: dict[str, str]) -> dict[Folders, Place]:
    # An archive may have unpacked into train/train/, or every split may have a videos/ folder.
    inner = {path: path[1:] for path in paths if path[0] in splits}
    inner = {path: rest[1:] if rest[:1] == path[:1] else rest for path, rest in inner.items()}
    depth = _wrapper_depth(set(inner.values()))
    places = dict.fromkeys(paths, Place(problem="is not in a class folder of train, val or test"))
    for path, rest in inner.items():
        if len(rest) > depth:
            places[path] = Place(rest[depth:], splits[path[0]])
    return places


def _has_splits_inside_classes(paths: set[Folders]) -> bool:
    """Returns whether the folders are like cat/train and cat/test."""
    splits = {split_named(path[1]) if len(path) > 1 else "" for path in paths}
    return len(splits) > 1 and "" not in splits


def _beside_held_out_folders(paths: set[Folders]) -> dict[Folders, Place]:
    """Takes the top folders for the classes, except for one such as test that lies among them."""
    tops = {path[0] for path in paths}
    held_out = {top for top in tops if split_named(top) and top.casefold() not in _ORDINARY_WORDS}
    classes = tops - held_out
    inside_classes = {path[1] for path in paths if path[0] in classes and len(path) > 1}
    inside_classes = {name for name in inside_classes if not is_counter(name)}
    has_rival_words = len(classes) < 2 or any(split_named(name) == "train" for name in classes)
    places = {}
    for path in paths:
        top, below = path[0], path[1] if len(path) > 1 else None
        if top in held_out and below in classes:
            places[path] = Place(path[1:], split_named(top))
        elif top in held_out and below not in inside_classes and not has_rival_words:
            problem = f"is in {top}, but in no class folder; if {top} is a class, rename it"
            places[path] = Place(problem=problem)
        else:
            places[path] = Place(path)
    return places
