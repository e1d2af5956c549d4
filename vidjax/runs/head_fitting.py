"""Giving a head the training clips, for what it fits without gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vidjax.data import pipeline, splits
from vidjax.data.examples import Dataset, Example
from vidjax.features.store import FeatureStore
from vidjax.models import precision
from vidjax.models.heads.base import Labelled, TrainingClips
from vidjax.models.video_model import VideoModel
from vidjax.runs.folder import RunFolder
from vidjax.tasks import Task


class TrainingSet(NamedTuple):
    """The training split, and after it any examples of another domain with guessed classes."""

    examples: list[Example]
    weights: Float[np.ndarray, " examples"]  # of their losses

    @classmethod
    def of(
        cls, task: Task, dataset: Dataset, folder: RunFolder, target_weight: float
    ) -> "TrainingSet":
        train = dataset.split("train")
        guessed = folder.read_pseudo_labelled(dataset.target) if target_weight else []
        by_domain = np.repeat([1, target_weight], [len(train), len(guessed)])
        weights = task.training_weights(train + guessed) * by_domain / by_domain.mean()
        return cls(train + guessed, weights.astype(np.float32))


def fit_head(model: VideoModel, task: Task, store: FeatureStore, training: TrainingSet) -> None:
    examples, weights = training
    targets = pipeline.lazily(task.encode, examples)
    with precision.products_in(model.dtype):
        model.head.fit(scaled_clips(model, store, examples), targets, weights)


def initialize_head(
    model: VideoModel, task: Task, store: FeatureStore, training: TrainingSet
) -> None:
    examples, weights = training
    clips = scaled_clips(model, store, examples)
    targets = pipeline.lazily(task.encode_for_training, examples)
    labelled = Labelled(clips, targets, weights, splits.join_groups(examples), task.loss)
    with precision.products_in(model.dtype):
        model.head.initialize(labelled)


def scaled_clips(
    model: VideoModel, store: FeatureStore, examples: Sequence[Example]
) -> TrainingClips:
    """Most heads ask for none of these, so each is computed and read only when it is wanted."""

    def read(example: Example) -> np.ndarray:
        store.fill([example])
        return model.scaled(store.load(example).values)

    return pipeline.lazily(read, examples)
