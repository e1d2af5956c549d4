"""Giving the one loop the feeds, objective and optimizer that a config asks for."""

import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from vidjax.classical.coder import Coder
from vidjax.data.augment import Augmentation
from vidjax.data.examples import Dataset, Example, most_frames
from vidjax.features.store import FeatureStore
from vidjax.models.classifier import Classifier
from vidjax.models.heads.mean import FrameByFrame
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import adaptation, loop, objectives, optimizers
from vidjax.training.feed import Feed
from vidjax.training.history import History
from vidjax.training.learner import Learner

_FRAMES_TO_PRETRAIN = 50_000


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
    if isinstance(learner.model, Classifier) and not config.model.inherit_head:
        _prepare(config, learner.model, learner, dataset, store)
    feed = functools.partial(_feed, config, learner, dataset, store)
    train = feed(dataset.split("train"), dataset.targets("train"), training=True)
    validation = feed(dataset.split("validation"), dataset.targets("validation"), training=False)
    target = dataset.target and feed(dataset.target, [0] * len(dataset.target), training=True)
    history = loop.fit(
        learner.network,
        optimizers.chosen(config.train)(config.train.epochs * train.steps),
        adaptation.PairedFeed(train, target) if target else train,
        validation,
        epochs=config.train.epochs,
        patience=config.train.patience,
        seed=config.seed,
        checkpoints=checkpoints,
        objective=_objective(config, learner, dataset),
        trainable=learner.trainable,
        on_epoch=on_epoch,
    )
    if isinstance(model := learner.model, Classifier) and isinstance(model.head, Coder):
        clips = (model.scaled(store.load(example)) for example in train.examples)
        model.head.fit_svm(clips, train.labels, config.train.balance_classes)
    return history


def _prepare(
    config: ConfigDict, model: Classifier, learner: Learner, dataset: Dataset, store: FeatureStore
) -> None:
    """Fits what needs no labels, on the training split alone."""
    examples, views = dataset.split("train"), stored_views(config, learner)
    if config.model.standardize:
        frozen = FeatureStore(learner.extractor, store.sampler) if learner.reads_pixels else store
        frozen.fill(frozen.missing(examples, views))
        model.standardize(frozen.load(e, view) for e in examples for view in range(1 + views))
    if isinstance(model.head, Coder):
        every = -(-len(examples) * config.data.num_frames // _FRAMES_TO_PRETRAIN)
        frames = np.concatenate([store.load(example) for example in examples[::every]])
        model.head.pretrain(model.scaled(frames), config.seed)


def _feed(
    config: ConfigDict,
    learner: Learner,
    dataset: Dataset,
    store: FeatureStore,
    examples: Sequence[Example],
    labels: Sequence[int],
    training: bool,
) -> Feed:
    frames = most_frames(dataset.examples + dataset.target, config.data.num_frames)
    two_cores = 2 if learner.reads_pixels and jax.default_backend() == "cpu" else 1
    feed = functools.partial(
        Feed,
        batch_size=config.train.batch_size,
        views=stored_views(config, learner) * (examples[0].split == "train"),
        min_slices=max(config.train.accumulation, two_cores),
        min_rows=adaptation.LEAST_ROWS if dataset.target else 1,
    )
    if training and isinstance(getattr(learner.model, "head", None), FrameByFrame):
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
    objective: objectives.Objective = functools.partial(
        objectives.binned_cross_entropy if dataset.quantity else objectives.cross_entropy,
        smoothing=config.train.label_smoothing,
        weights=weights,
    )
    if dataset.target:
        objective = adaptation.adapted(objective, config.adapt.weight)
    augmentation = Augmentation.of(config.augment)
    if learner.reads_pixels and augmentation != Augmentation():
        return objectives.augmented(objective, augmentation)
    return objective
