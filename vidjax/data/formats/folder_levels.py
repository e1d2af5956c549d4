"""Which level of nested folders names the classes, and which names the groups."""

import collections
import re
import statistics
from collections.abc import Collection, Iterable, Sequence

from vidjax.data.examples import natural, normalize_label
from vidjax.data.formats.folder_places import Folders, Place, is_counter

_NUMBERED_GROUP = re.compile(
    r"(subject|subj|sub|person|patient|participant|actor|user|signer|session|site|part|[ps])"
    r"[\W_]*\d+",
    re.IGNORECASE,
)
# These say how a thing was filmed or stored, and hardly ever what it is.
_CIRCUMSTANCE = re.compile(
    r"day|night|(in|out)doors?|front|side|top|rear|rgb|ir|infrared|thermal|hd|sd|\d+p|raw"
    r"|orig(inal)?|aug(mented)?|all|videos?|clips?|images?|frames"
    r"|(cam(era)?|view|batch|day)[\W_]*\d+",
    re.IGNORECASE,
)
_LEAST_GROUPS = 3
_SHOWN = 3


def names_at(levels: Iterable[Folders], level: int) -> list[str]:
    """Returns the names of the folders at a level, counted from 1 at the top."""
    return sorted({path[level - 1] for path in levels if len(path) >= level}, key=natural)


def sample_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def rivals(levels: Collection[Folders], clips: Collection[Folders]) -> list[int]:
    """Returns the levels below the top that could as well name the classes.

    `clips` are those of the folders that are themselves clips.
    """
    if len(names_at(levels, 1)) < 2:
        return []
    top_is_groups = are_groups(names_at(levels, 1))
    top_is_no_class = top_is_groups or all(map(_CIRCUMSTANCE.fullmatch, names_at(levels, 1)))
    found = []
    for level in range(2, max(map(len, levels)) + 1):
        deep_enough = [path for path in levels if len(path) >= level]
        names = names_at(deep_enough, level)
        if len(names) < 2 or 2 * len(deep_enough) <= len(levels) or are_groups(names):
            continue
        are_clips = all(path[:level] in clips for path in deep_enough)
        if all(is_counter(name) and (are_clips or not name.isdecimal()) for name in names):
            continue
        if are_clips and _differ_only_in_numbers(names):
            continue
        is_repeated = recurs(deep_enough, level)
        if top_is_no_class:
            is_rival = is_repeated or not are_clips
        else:
            is_rival = is_repeated and not all(map(_CIRCUMSTANCE.fullmatch, names))
        if is_rival:
            found.append(level)
    return found


def are_groups(names: Sequence[str]) -> bool:
    return all(map(_NUMBERED_GROUP.fullmatch, names))


def group_level(places: Collection[Place], class_level: int) -> int:
    """Returns the level whose folders, such as people's, each hold several classes; or else 0."""
    levels = [place.levels for place in places]
    found = []
    for level in set(range(1, min(map(len, levels)) + 1)) - {class_level}:
        names = names_at(levels, level)
        groups_of, splits_of = collections.defaultdict(set), collections.defaultdict(set)
        for place in places:
            groups_of[place.levels[class_level - 1]].add(place.levels[level - 1])
            splits_of[place.levels[level - 1]].add(place.split)
        # Folders for the splits that divide a level show that its names are not what is held out.
        if len(names) < 2 or any(len(splits - {""}) > 1 for splits in splits_of.values()):
            continue
        if are_groups(names):
            found.append((0, level))
            continue
        is_spread = statistics.median(map(len, groups_of.values())) > 1
        is_plain = all(_CIRCUMSTANCE.fullmatch(name) for name in names)
        is_above = level < class_level
        is_named = not _differ_only_in_numbers(names) and recurs(levels, level, class_level)
        if len(names) >= _LEAST_GROUPS and is_spread and (is_above or (is_named and not is_plain)):
            found.append((1, level))
    return min(found, default=(0, 0))[1]


def recurs(levels: Iterable[Folders], level: int, across: int = 1) -> bool:
    """Returns whether most folders at a level have a namesake in another at the level `across`."""
    holders = collections.defaultdict(set)
    for path in levels:
        if len(path) >= level:
            holders[normalize_label(path[level - 1])].add(path[across - 1])
    counts = list(map(len, holders.values()))
    return 2 * sum(count for count in counts if count > 1) > sum(counts)


def _differ_only_in_numbers(names: Sequence[str]) -> bool:
    return len({re.sub(r"\d+", "0", name) for name in names}) == 1
