"""A folder for each class, with or without folders for train, val and test."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError
from vidjax.data.examples import Example, LeftOut, Listing, check_labels, composed
from vidjax.data.formats.split_names import split_named
from vidjax.video.files import is_still

Folders = tuple[str, ...]  # that lead to a file

# These words name splits, but also things and activities.
_ORDINARY_WORDS = frozenset({"train", "training", "valid", "dev"})
_NUMBERED_GROUP = re.compile(
    r"(subject|subj|person|patient|participant|actor|session|site|part)[\W_]*\d+", re.IGNORECASE
)
_FLOW_PICTURE = re.compile(r"flow_[xy]_\d+")


@dataclasses.dataclass(frozen=True)
class _Place:
    """What a folder's position says of the files in it."""

    label: str = ""
    split: str = ""
    is_nested: bool = False  # in a folder of their own, below that of the class
    problem: str = ""  # why they are left out


def listing(root: Path, media: Sequence[Path], class_level: int = 0) -> Listing:
    """Lists the videos and stills below `root` by the folders that they lie in."""
    names = [composed(file.relative_to(root).as_posix()) for file in media]
    folders = [tuple(name.split("/")[:-1]) for name in names]
    places = _places(root, set(folders))
    videos = {file.with_suffix("") for file in media if not is_still(file)}
    examples, ignored = [], []
    for file, name, folder in zip(media, names, folders, strict=True):
        place = places[folder]
        problem = place.problem or _why_not_an_example(file, videos)
        if problem:
            ignored.append(LeftOut(str(file), problem))
            continue
        # Stills in a folder of their own are mostly the frames of one video.
        group = "/".join(folder) if place.is_nested and is_still(file) else ""
        # UCF101 spells this class in two ways.
        label = place.label.replace("HandStandPushups", "HandstandPushups")
        examples.append(Example(name, str(file), label, group, place.split))
    check_labels({example.label for example in examples}, root)
    examples = _without_groups_that_are_classes(examples)
    grouped_by = "the folder of each still" if any(e.group for e in examples) else ""
    return Listing(examples, ignored=ignored, grouped_by=grouped_by)


def check_classes(root: Path, found: Listing) -> None:
    """Raises where the folders that would be the classes are people, or parts of an archive."""
    is_nested = all(Path(e.path).parent.name != e.label for e in found.examples)
    if is_nested and len(found.classes) > 1 and all(map(_NUMBERED_GROUP.fullmatch, found.classes)):
        raise UserError(
            f"In {root}, the folders {found.classes[0]} and {found.classes[1]} look like groups, "
            "with the classes inside them. Put the classes' folders at the top, or give a table "
            "with the columns path, label and group."
        )


def _why_not_an_example(file: Path, videos: set[Path]) -> str:
    if not is_still(file):
        return ""
    if videos and file.with_suffix("") in videos:
        return "is the still that goes with a video of the same name"
    if _FLOW_PICTURE.fullmatch(file.stem):
        return "is a picture of optical flow"
    return ""


def _places(root: Path, folders: set[Folders]) -> dict[Folders, _Place]:
    depth = _wrapper_depth(folders)
    inner = {folder: folder[depth:] for folder in folders}
    paths = set(inner.values()) - {()}
    splits = _split_folders(root, paths)
    if splits:
        places = _below_splits(paths, splits)
    elif _has_splits_inside_classes(paths):
        places = {path: _Place(path[0], split_named(path[1]), len(path) > 2) for path in paths}
    else:
        places = _beside_held_out_folders(paths)
    outside = _Place(problem="is not in a class folder")
    return {folder: places.get(path, outside) for folder, path in inner.items()}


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


def _below_splits(paths: set[Folders], splits: dict[str, str]) -> dict[Folders, _Place]:
    # An archive may have unpacked into train/train/, or every split may have a videos/ folder.
    inner = {path: path[1:] for path in paths if path[0] in splits}
    inner = {path: rest[1:] if rest[:1] == path[:1] else rest for path, rest in inner.items()}
    depth = _wrapper_depth(set(inner.values()))
    places = dict.fromkeys(paths, _Place(problem="is not in a class folder of train, val or test"))
    for path, rest in inner.items():
        if len(rest) > depth:
            places[path] = _Place(rest[depth], splits[path[0]], len(rest) > depth + 1)
    return places


def _has_splits_inside_classes(paths: set[Folders]) -> bool:
    """Returns whether the folders are like cat/train and cat/test."""
    splits = {split_named(path[1]) if len(path) > 1 else "" for path in paths}
    return len(splits) > 1 and "" not in splits


def _beside_held_out_folders(paths: set[Folders]) -> dict[Folders, _Place]:
    """Takes the top folders for the classes, except for one such as test that lies among them."""
    tops = {path[0] for path in paths}
    held_out = {top for top in tops if split_named(top) and top.casefold() not in _ORDINARY_WORDS}
    classes = tops - held_out
    inside_classes = {path[1] for path in paths if path[0] in classes and len(path) > 1}
    has_rival_words = len(classes) < 2 or any(split_named(name) == "train" for name in classes)
    places = {}
    for path in paths:
        top, below = path[0], path[1] if len(path) > 1 else None
        if top in held_out and below in classes:
            places[path] = _Place(path[1], split_named(top), len(path) > 2)
        elif top in held_out and below not in inside_classes and not has_rival_words:
            problem = f"is in {top}, but in no class folder; if {top} is a class, rename it"
            places[path] = _Place(problem=problem)
        else:
            places[path] = _Place(top, "", len(path) > 1)
    return places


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
