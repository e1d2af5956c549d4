"""Giving a head the training clips, for what it fits without gradients."""

from collections.abc import Sequence

import numpy as np

from vidjax.data import pipeline
from vidjax.data.examples import Example
from vidjax.features.store import FeatureStore
from vidjax.models import precision
from vidjax.models.heads.base import TrainingClips
from vidjax.models.video_model import VideoModel
from vidjax.tasks import Task


def fit_head(
    model: VideoModel, task: Task, store: FeatureStore, examples: Sequence[Example]
) -> None:
    targets = pipeline.lazily(task.encode, examples)
    with precision.products_in(model.dtype):
        model.head.fit(
            scaled_clips(model, store, examples), targets, task.training_weights(examples)
        )


def scaled_clips(
    model: VideoModel, store: FeatureStore, examples: Sequence[Example]
) -> TrainingClips:
    """Most heads ask for none of these, so each is computed and read only when it is wanted."""

    def read(example: Example) -> np.ndarray:
        store.fill([example])
        return model.scaled(store.load(example).values)

    return pipeline.lazily(read, examples)
