"""What can be answered without a model. A model that does no better has shown nothing."""

import numpy as np

from vidjax.data import lookalikes
from vidjax.data.examples import Dataset
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnail_sampler
from vidjax.tasks.measures import Measure


def scores(measure: Measure, dataset: Dataset, sampler: Sampler) -> dict[str, float]:
    """Returns the test scores of one answer for all, and of copying the nearest training target."""
    train, test = dataset.split("train"), dataset.split("test")
    known, truth = measure.truth(train, dataset.classes), measure.truth(test, dataset.classes)
    nearest = lookalikes.nearest(test, train, thumbnail_sampler(dataset, sampler))
    answers = {
        "majority": np.broadcast_to(known.mean(axis=0), truth.shape),
        "nearest_thumbnail": known[nearest],
    }
    return {name: measure.score(truth, own) for name, own in answers.items()}
