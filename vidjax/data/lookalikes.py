"""Finding, for each of some examples, the known one whose thumbnails are most like its own."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors

from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnails

EXACT_UP_TO = 2048  # known examples; among more, only a shortlist is compared pixel by pixel
_SHORTLIST = 16
_AT_ONCE = 256
_CELLS = 4  # of a coarse thumbnail: in time, down and across


def nearest(
    examples: Sequence[Example], known: Sequence[Example], sampler: Sampler
) -> Int[np.ndarray, " examples"]:
    """Returns places in `known`, by the Euclidean distance between the pixels."""
    if len(known) <= EXACT_UP_TO:
        return _among_all(examples, known, sampler)
    search = NearestNeighbors(n_neighbors=_SHORTLIST, algorithm="brute")
    search.fit(_coarse(known, sampler))
    shortlists = search.kneighbors(_coarse(examples, sampler), return_distance=False)
    found = []
    for example, places in zip(examples, np.sort(shortlists), strict=True):
        differences = _pixels([known[place] for place in places], sampler)
        differences -= _pixels([example], sampler)
        found.append(places[np.einsum("kp,kp->k", differences, differences).argmin()])
    return np.array(found)


def _among_all(
    examples: Sequence[Example], known: Sequence[Example], sampler: Sampler
) -> Int[np.ndarray, " examples"]:
    found, least = np.zeros(len(examples), int), np.full(len(examples), np.inf)
    for asked in range(0, len(examples), _AT_ONCE):
        rows = slice(asked, asked + _AT_ONCE)
        queries = _pixels(examples[rows], sampler)
        for first in range(0, len(known), _AT_ONCE):
            candidates = _pixels(known[first : first + _AT_ONCE], sampler)
            place, distance = pairwise_distances_argmin_min(queries, candidates)
            found[rows] = np.where(distance < least[rows], first + place, found[rows])
            least[rows] = np.minimum(distance, least[rows])
    return found


def _pixels(examples: Sequence[Example], sampler: Sampler) -> Float[np.ndarray, "examples pixels"]:
    return np.array([thumbnails(example, sampler).ravel() for example in examples], np.float32)


def _coarse(examples: Sequence[Example], sampler: Sampler) -> Float[np.ndarray, "examples cells"]:
    """Returns the sum of each colour over each of a few cells."""
    coarse = np.empty((len(examples), _CELLS**3 * 3), np.float32)
    for row, example in zip(coarse, examples, strict=True):
        sums = thumbnails(example, sampler).astype(np.float32)
        for axis in range(3):
            cells = (*sums.shape[:axis], _CELLS, -1, *sums.shape[axis + 1 :])
            sums = sums.reshape(cells).sum(axis=axis + 1)
        row[:] = sums.ravel()
    return coarse
