"""Giving the one loop the feeds, objective and optimizer that a config asks for."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from vidjax.data.augment import Augmentation
from vidjax.data.examples import Dataset, most_frames
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Classifier
from vidjax.models.heads.mean import FrameByFrame
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import loop, objectives, optimizers
from vidjax.training.feed import Feed
from vidjax.training.history import History
from vidjax.training.learner import Learner


def stored_views(config: ConfigDict, learner: Learner) -> int:
    """A network that reads pixels is augmented as it trains, and needs none."""
    return 0 if learner.reads_pixels else config.augment.views


def fit(
    config: ConfigDict,
    learner: Learner,
    dataset: Dataset,
    store: FeatureStore,
    checkpoints: Checkpoints,
    on_epoch: Callable[[History], None],
) -> History:
    if config.model.standardize and isinstance(learner.model, Classifier):
        frozen = FeatureStore(learner.extractor, store.sampler) if learner.reads_pixels else store
        examples, views = dataset.split("train"), stored_views(config, learner)
        frozen.fill(frozen.missing(examples, views))
        learner.model.standardize(frozen.load(e, v) for e in examples for v in range(1 + views))
    train, validation = (_feed(config, learner, dataset, store, s) for s in ("train", "validation"))
    return loop.fit(
        learner.network,
        optimizers.chosen(config.train)(config.train.epochs * train.steps),
        train,
        validation,
        epochs=config.train.epochs,
        patience=config.train.patience,
        seed=config.seed,
        checkpoints=checkpoints,
        objective=_objective(config, learner, dataset),
        trainable=learner.trainable,
        on_epoch=on_epoch,
    )


def _feed(
    config: ConfigDict, learner: Learner, dataset: Dataset, store: FeatureStore, split: str
) -> Feed:
    examples, labels = dataset.split(split), dataset.targets(split)
    frames = most_frames(dataset.examples, config.data.num_frames)
    two_cores = 2 if learner.reads_pixels and jax.default_backend() == "cpu" else 1
    feed = functools.partial(
        Feed,
        batch_size=config.train.batch_size,
        views=stored_views(config, learner) * (split == "train"),
        min_slices=max(config.train.accumulation, two_cores),
    )
    if split == "train" and isinstance(getattr(learner.model, "head", None), FrameByFrame):
        return feed(
            [(example, frame) for example in examples for frame in range(frames)],
            np.repeat(labels, frames).tolist(),
            lambda chosen, view: store.load_frame(chosen[0], chosen[1], view),
            store.extractor.whole_clip(1),
        )
    return feed(examples, labels, store.load, store.extractor.whole_clip(frames))


def _objective(config: ConfigDict, learner: Learner, dataset: Dataset) -> objectives.Objective:
    weights = None
    if config.train.balance_classes:
        weights = objectives.balanced(dataset.targets("train"), learner.settings.classes)
    objective = functools.partial(
        objectives.binned_cross_entropy if dataset.quantity else objectives.cross_entropy,
        smoothing=config.train.label_smoothing,
        weights=weights,
    )
    augmentation = Augmentation.of(config.augment)
    if learner.reads_pixels and augmentation != Augmentation():
        return objectives.augmented(objective, augmentation)
    return objective
