"""What can be scored without a model. A model that does no better has shown nothing."""

import collections
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from vidjax.data.examples import Dataset, Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnail_sampler, thumbnails

_AT_ONCE = 512


def majority(train: Sequence[Example], test: Sequence[Example]) -> float:
    """Returns the accuracy of always naming the commonest training class."""
    ((label, _),) = collections.Counter(example.label for example in train).most_common(1)
    return float(np.mean([example.label == label for example in test]))


def nearest_thumbnail(dataset: Dataset, sampler: Sampler) -> float:
    """Returns the test accuracy of copying the label of the nearest training thumbnails."""
    train, test = dataset.split("train"), dataset.split("test")
    sampler = thumbnail_sampler(dataset, sampler)

    def pixels(examples: Sequence[Example], first: int) -> np.ndarray:
        chunk = examples[first : first + _AT_ONCE]
        return np.array([thumbnails(example, sampler).ravel() for example in chunk], np.float32)

    nearest, least = np.zeros(len(test), int), np.full(len(test), np.inf)
    for asked in range(0, len(test), _AT_ONCE):
        queries, rows = pixels(test, asked), slice(asked, asked + _AT_ONCE)
        for known in range(0, len(train), _AT_ONCE):
            place, distance = pairwise_distances_argmin_min(queries, pixels(train, known))
            nearest[rows] = np.where(distance < least[rows], known + place, nearest[rows])
            least[rows] = np.minimum(distance, least[rows])
    return float(
        np.mean([train[n].label == example.label for n, example in zip(nearest, test, strict=True)])
    )
