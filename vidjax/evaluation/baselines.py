"""What can be answered without a model. A model that does no better has shown nothing."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from sklearn.metrics import pairwise_distances_argmin_min

from vidjax.data.examples import Dataset, Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnail_sampler, thumbnails
from vidjax.tasks.measures import Measure

_AT_ONCE = 512


def scores(measure: Measure, dataset: Dataset, sampler: Sampler) -> dict[str, float]:
    """Returns the test scores of one answer for all, and of copying the nearest training target."""
    known, truth = (measure.truth(dataset.split(s), dataset.classes) for s in ("train", "test"))
    answers = {
        "majority": np.broadcast_to(known.mean(axis=0), truth.shape),
        "nearest_thumbnail": known[_nearest_thumbnails(dataset, sampler)],
    }
    return {name: measure.score(truth, own) for name, own in answers.items()}


def _nearest_thumbnails(dataset: Dataset, sampler: Sampler) -> Int[np.ndarray, " test"]:
    """Returns, for each test example, the place of the training example that looks most like it."""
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
    return nearest
