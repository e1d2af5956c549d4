"""Linking each clip to those most like it, in time that grows little faster than their number."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from vidjax.data import descriptors as descriptors_lib
from vidjax.data.descriptors import Descriptors, Distances

EXACT_UP_TO = 1024  # clips; among more, only those in one neighbourhood are compared
_NEIGHBOURHOOD = 192
_MOST_PIVOTS = 256
_PIVOTS_JOINED = 4
_SAME_FRAMES = 0.004  # the copy distance of frames that only compression tells apart

Places = Int[np.ndarray, " places"]
Clusters = Int[np.ndarray, " clips"]  # clips of one cluster have the same number


@dataclasses.dataclass(frozen=True)
class Links:
    """The edges of a graph of clips, each with a distance."""

    first: Int[np.ndarray, " links"]
    second: Int[np.ndarray, " links"]
    distance: Float[np.ndarray, " links"]

    @classmethod
    def joined(cls, parts: Iterable["Links"]) -> "Links":
        columns = zip(*((part.first, part.second, part.distance) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def within(cls, clusters: Clusters) -> "Links":
        """Returns links of no length, from every clip to the first of its cluster."""
        _, firsts, numbers = np.unique(clusters, return_index=True, return_inverse=True)
        return cls(np.arange(len(clusters)), firsts[numbers], np.zeros(len(clusters)))

    def where(self, kept: Bool[np.ndarray, " links"]) -> "Links":
        return Links(self.first[kept], self.second[kept], self.distance[kept])

    def both_in(self, marked: Bool[np.ndarray, " clips"]) -> Bool[np.ndarray, " links"]:
        return marked[self.first] & marked[self.second]

    def up_to(self, distance: float) -> "Links":
        return self.where(self.distance <= distance)

    def clusters(self, clips: int) -> Clusters:
        """Returns the connected components."""
        edges = np.ones(len(self.first), bool), (self.first, self.second)
        graph = scipy.sparse.coo_array(edges, shape=(clips, clips))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def link(descriptors: Descriptors, classes: Clusters, longest: float) -> tuple[Links, Links, Links]:
    """Returns links of at most `longest`, by the scene, the copy and the motion distance.

    They are minimum spanning trees, which give the same clusters at every distance as all pairs
    would, and stay small when a fixed camera makes all pairs alike.

    Copies are linked within each class, and to clips of an unknown class (a negative number).
    From a fixed camera, a person doing something else is often as close as a poor copy.
    A clip that has the very frames of another class shows only the empty scene in them, as a long
    one with a short action may, and is linked as no copy.
    """
    scenes, copies, motions = [], [], []
    for places in neighbourhoods(descriptors):
        comparison = descriptors_lib.compare(descriptors[places])
        scenes.append(_spanning_tree(comparison.scene, places, longest))
        own = classes[places]
        may_agree = (own[:, None] == own) | (np.minimum(own[:, None], own) < 0)
        is_empty = ((comparison.copy <= _SAME_FRAMES) & ~may_agree).any(axis=1)
        may_agree &= ~is_empty[:, None] & ~is_empty
        copies.append(_spanning_tree(np.where(may_agree, comparison.copy, np.inf), places, longest))
        motions.append(_spanning_tree(comparison.motion, places, longest))
    return Links.joined(scenes), Links.joined(copies), Links.joined(motions)


def _spanning_tree(distances: Distances, places: Places, longest: float) -> Links:
    first, second = np.nonzero(distances <= longest)
    pairs = Links(first, second, distances[first, second].astype(float)).where(first < second)
    if len(pairs.first) > 2:
        graph = scipy.sparse.csr_array(
            (pairs.distance, (pairs.first, pairs.second)), distances.shape
        )
        tree = scipy.sparse.csgraph.minimum_spanning_tree(graph, overwrite=True).tocoo()
        pairs = Links(tree.row, tree.col, tree.data)
    return Links(places[pairs.first], places[pairs.second], pairs.distance)


def neighbourhoods(descriptors: Descriptors) -> Iterator[Places]:
    """Yields overlapping sets of similar clips, in which near pairs very probably meet."""
    everything = np.arange(len(descriptors))
    if len(descriptors) <= EXACT_UP_TO:
        yield everything
        return
    vectors = descriptors_lib.summaries(descriptors)
    yield from _divide(vectors, everything, _PIVOTS_JOINED, np.random.RandomState(0))


def _divide(
    vectors: Float[np.ndarray, "clips width"],
    places: Places,
    joined: int,
    random: np.random.RandomState,
) -> Iterator[Places]:
    """Sends each clip to the `joined` nearest of some random pivots, and divides those parts."""
    if len(places) <= _NEIGHBOURHOOD:
        yield places
        return
    count = min(math.ceil(2 * joined * len(places) / _NEIGHBOURHOOD), _MOST_PIVOTS)
    pivots = vectors[random.choice(places, count, replace=False)]
    nearest = np.empty((len(places), joined), int)
    for rows in descriptors_lib.in_blocks(len(places)):
        distances = (pivots**2).sum(axis=1) - 2 * vectors[places[rows]] @ pivots.T
        nearest[rows] = np.argpartition(distances, joined, axis=1)[:, :joined]
    for pivot in np.unique(nearest):
        part = places[(nearest == pivot).any(axis=1)]
        if len(part) < len(places):
            yield from _divide(vectors, part, max(joined // 2, 1), random)
            continue
        # No pivot tells these clips apart, so runs that overlap by one link them as well.
        for start in range(0, len(part) - 1, _NEIGHBOURHOOD - 1):
            yield part[start : start + _NEIGHBOURHOOD]
