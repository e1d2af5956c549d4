"""Finding relatives by their content: copies of one clip, and pieces or frames of one take.

Leaving an example out needs better evidence than keeping it beside another, so there are *sure*
relatives and *likely* ones. The clips of a fixed camera all look alike without being related,
and so a cluster is judged by its size and by its distance from the rest, too.
"""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from vidjax.data import descriptors as descriptors_lib
from vidjax.data import neighbours
from vidjax.data.descriptors import Descriptor, Descriptors
from vidjax.data.examples import Example, natural
from vidjax.data.groups import is_given
from vidjax.data.neighbours import Clusters, Links
from vidjax.data.strata import as_classes

# Part of the keys of stored relatives: raise it when the same descriptors would give others.
VERSION = 1

# The distances below hold at this value of data.near_duplicates, and grow in step with it.
_USUAL_TOLERANCE = 10

# Sure relatives lie within this distance, and all other clips lie that much farther away.
_SURE_SCENE, _SCENE_GAP = 0.35, 0.04
_LEAST_ISOLATION = 0.25  # nor may any other clip be this close, as those of a fixed camera are
_SURE_ACROSS_GROUPS = 0.2  # between videos that the data puts in different groups
_SURE_COPY, _COPY_RATIO = 0.04, 3
_LIKELY_SCENE, _LIKELY_MOTION = 0.42, 0.3
_SAME_SCENE = 0.15
_INDISTINGUISHABLE = 0.01  # among clips that are all this close, distances are only noise
_STEP = 0.9  # from one distance that is tried to the next

# Stills this many places apart by name are likely relatives if their colours are this close.
_NAME_PLACES, _LIKELY_COLOURS = 2, 0.5

# A cluster is a fixed camera's if it is nearly a whole class, or mixes classes and is large.
_WHOLE_CLASS, _LARGE_SHARE, _LARGE_COUNT = 0.9, 0.1, 16
# The share of a class that likely relatives may be, and the share for a part of a larger cluster.
_LARGEST_GROUP, _LARGEST_PART = 0.4, 0.2
_LONGEST_CHAIN = 200  # among many clips, chance likenesses join up into clusters without end

_ALL = slice(None)


@dataclasses.dataclass(frozen=True)
class Relatives:
    """Cluster numbers for the examples, by id."""

    sure: dict[str, int]  # may not lie on two sides of a split
    likely: dict[str, int]  # are kept together where vidjax makes the split
    scene: dict[str, int]  # look much alike, related or not

    def sharing_a_scene(self, examples: Sequence[Example], others: Sequence[Example]) -> list[str]:
        """Returns the ids of the examples that look much like one of the others."""
        scenes = {self.scene[other.id] for other in others}
        return [example.id for example in examples if self.scene[example.id] in scenes]


def find(examples: Sequence[Example], descriptors: Descriptors, tolerance: int) -> Relatives:
    """Finds relatives among examples with unique ids. An empty label is an unknown one."""
    scale = tolerance / _USUAL_TOLERANCE
    count = len(examples)
    examples = as_classes(examples)
    labelled = [bool(example.label) for example in examples]
    classes = np.where(labelled, _numbered(example.label for example in examples), -1)
    scenes, copies, motions = neighbours.link(descriptors, classes, scale * _LIKELY_SCENE)

    is_camera = _camera_test(examples)
    takes = _isolated(scenes, count, scale * _SURE_SCENE, _scene_margin, is_camera)
    copied = _isolated(copies, count, scale * _SURE_COPY, lambda d: d * _COPY_RATIO, is_camera)
    sure = Links.joined([takes, copied])
    alike = Links.joined([scenes, _neighbours_by_name(examples, descriptors)])
    likely = _likely(examples, sure, alike, motions, scale)

    grouped_videos = np.array([bool(e.group) and not e.is_still for e in examples])
    disputed = sure.both_in(grouped_videos) & (sure.distance > scale * _SURE_ACROSS_GROUPS)
    same_scene = scenes.up_to(scale * _SAME_SCENE)
    clusterings = sure.where(~disputed).clusters(count), likely, same_scene.clusters(count)
    ids = [example.id for example in examples]
    return Relatives(*(dict(zip(ids, found.tolist(), strict=True)) for found in clusterings))


def _likely(
    examples: Sequence[Example], sure: Links, alike: Links, motions: Links, scale: float
) -> Clusters:
    """Returns the clusters to keep together, as far as that leaves the data fit to be split."""
    # Groups that the data gives overrule mere likeness. Sure relatives still join two of them.
    grouped = np.array([bool(example.group) for example in examples])
    fixed = [
        sure.where(~sure.both_in(grouped)),
        Links.within(_numbered(example.group or (example.id,) for example in examples)),
        Links.within(_numbered(example.digest for example in examples)),
    ]
    optional = Links.joined([sure, alike.where(~alike.both_in(grouped))])
    by_looks = _splittable(
        examples, Links.joined(fixed), optional, scale * _LIKELY_SCENE, _LARGEST_GROUP
    )
    # From a fixed camera, a cropped copy looks less alike than other takes do, but moves alike.
    moving_alike = motions.where(~motions.both_in(grouped))
    return _splittable(
        examples, Links.within(by_looks), moving_alike, scale * _LIKELY_MOTION, _LARGEST_PART
    )


def among(
    examples: Sequence[Example],
    descriptors: Iterable[Descriptor],
    known: Sequence[Example],
    known_descriptors: Iterable[Descriptor],
    tolerance: int,
) -> tuple[dict[str, Example], list[str]]:
    """Compares examples with those of another data set.

    Returns a sure relative among the `known` for each id that has one, and the ids of the
    examples that share a scene with any.
    """
    # The two data sets may use the same ids.
    old = [dataclasses.replace(example, id=f"known {example.id}") for example in known]
    new = [dataclasses.replace(example, id=f"new {example.id}") for example in examples]
    relatives = find(old + new, np.array([*known_descriptors, *descriptors]), tolerance)
    members = {relatives.sure[f"known {example.id}"]: example for example in known}
    clusters = {example.id: relatives.sure[f"new {example.id}"] for example in examples}
    related = {name: members[cluster] for name, cluster in clusters.items() if cluster in members}
    return related, [name.removeprefix("new ") for name in relatives.sharing_a_scene(new, old)]


def _scene_margin(distance: float) -> float:
    return max(distance + _SCENE_GAP, _LEAST_ISOLATION)


def _isolated(
    links: Links,
    count: int,
    longest: float,
    margin: Callable[[float], float],
    is_camera: Callable[[Clusters], Bool[np.ndarray, " clips"]],
) -> Links:
    """Returns the links of clusters that gain no member between a distance and its `margin`."""
    accepted = np.zeros(len(links.distance), bool)
    distance = longest
    while distance >= links.distance.min(initial=np.inf):
        clusters = links.up_to(distance).clusters(count)
        wider = links.up_to(margin(distance)).clusters(count)
        related = (_sizes(clusters) == _sizes(wider)) & ~is_camera(clusters)
        accepted |= (links.distance <= distance) & related[links.first]
        distance *= _STEP
    return links.where(accepted)


def _camera_test(examples: Sequence[Example]) -> Callable[[Clusters], Bool[np.ndarray, " clips"]]:
    """Returns a function that marks the clusters that are a fixed camera's, not one take's."""
    labels = _numbered(example.label for example in examples)
    labelled = np.array([bool(example.label) for example in examples])
    groups = _numbered(e.group if is_given(e.group) else "" for e in examples)
    class_sizes = _sizes(labels)

    def is_camera(clusters: Clusters) -> Bool[np.ndarray, " clips"]:
        sizes = _sizes(clusters)
        classmates = _sizes(_pairs(clusters, labels))
        whole_class = labelled & (classmates >= np.maximum(_WHOLE_CLASS * class_sizes, 3))
        mixed = _distinct(clusters, labels, labelled) > 1
        large = (sizes > _LARGE_COUNT) | (sizes > max(_LARGE_SHARE * len(examples), 3))
        many_groups = _distinct(clusters, groups) > _LARGE_COUNT
        return _in_cluster_with(whole_class, clusters) | (mixed & large) | many_groups

    return is_camera


def _splittable(
    examples: Sequence[Example], fixed: Links, optional: Links, longest: float, largest: float
) -> Clusters:
    """Cuts the longest optional links of each cluster that has too much of a class."""
    strata = _numbered((example.label, example.split) for example in examples)
    stratum_sizes = _sizes(strata)
    smallest = fixed.clusters(len(examples))
    inseparable = _sizes(_pairs(smallest, strata))
    links = optional.up_to(longest)
    distance, share = longest, np.full(len(examples), largest)
    while True:
        clusters = Links.joined([fixed, links]).clusters(len(examples))
        allowed = np.maximum(share * stratum_sizes, inseparable)
        too_much_of_class = _sizes(_pairs(clusters, strata)) > allowed
        too_long = _distinct(clusters, smallest) > _LONGEST_CHAIN
        too_large = _in_cluster_with(too_much_of_class | too_long, clusters)
        if not too_large.any():
            return clusters
        share[too_large] = _LARGEST_PART
        distance = distance * _STEP if distance > _INDISTINGUISHABLE else 0
        links = links.where(~too_large[links.first] | (links.distance < distance))


def _neighbours_by_name(examples: Sequence[Example], descriptors: Descriptors) -> Links:
    """Links stills that follow each other: frames are saved in order, and keep their colours."""
    first, second = [], []
    for places in _stills_by_class(examples):
        for apart in range(1, _NAME_PLACES + 1):
            first += places[:-apart]
            second += places[apart:]
    colours = descriptors_lib.colour_distances(descriptors, first, second)
    distances = colours * _LIKELY_SCENE / _LIKELY_COLOURS
    return Links(np.array(first, int), np.array(second, int), distances)


def holdout_order(examples: Sequence[Example], seed: int) -> dict[str, float]:
    """Returns an order in which to hold stills out, by id: by name, from a random place on."""
    start = np.random.RandomState(seed).uniform()
    return {
        examples[place].id: (rank / len(places) - start) % 1
        for places in _stills_by_class(examples)
        for rank, place in enumerate(places)
    }


def _stills_by_class(examples: Sequence[Example]) -> list[list[int]]:
    """Returns the places of each class's stills without a group, in the order of their names."""
    classes = collections.defaultdict(list)
    for place, example in enumerate(examples):
        if not example.group and example.is_still:
            classes[example.label].append(place)
    return [sorted(places, key=lambda n: natural(examples[n].id)) for places in classes.values()]


def _numbered(names: Iterable[Hashable]) -> Clusters:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], int)


def _pairs(first: Clusters, second: Clusters) -> Clusters:
    """Returns clusters of the clips that are together in both."""
    return np.unique(first.astype(np.int64) * len(second) + second, return_inverse=True)[1]


def _sizes(clusters: Clusters) -> Int[np.ndarray, " clips"]:
    """Returns the size of each clip's cluster."""
    return np.bincount(clusters)[clusters]


def _distinct(
    clusters: Clusters, values: Clusters, counted: Bool[np.ndarray, " clips"] | slice = _ALL
) -> Int[np.ndarray, " clips"]:
    """Returns how many values the `counted` members of each clip's cluster have."""
    _, firsts = np.unique(_pairs(clusters, values)[counted], return_index=True)
    return np.bincount(clusters[counted][firsts], minlength=len(clusters))[clusters]


def _in_cluster_with(
    marked: Bool[np.ndarray, " clips"], clusters: Clusters
) -> Bool[np.ndarray, " clips"]:
    return np.isin(clusters, clusters[marked])
