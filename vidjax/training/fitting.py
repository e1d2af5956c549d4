"""Fitting a model: what comes before the one loop, what feeds it, and what comes after."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import jax
import numpy as np
from flax import nnx

from vidjax.base import hosts
from vidjax.data import pipeline
from vidjax.data.batches import Batch, spec_of, with_length
from vidjax.data.examples import Dataset, Example
from vidjax.data.pipeline import Draw
from vidjax.features import frozen
from vidjax.features.extractor import Extractor
from vidjax.features.store import FeatureStore
from vidjax.models import arrays, convolution, precision
from vidjax.models.video_model import VideoModel
from vidjax.runs.folder import RunFolder
from vidjax.runs.head_fitting import TrainingSet, fit_head, initialize_head, scaled_clips
from vidjax.training import adaptation, history, loop, optimizers, sharding, workload
from vidjax.training.feed import Feed, PairedFeed
from vidjax.training.progress import Progress
from vidjax.training.setup import Setup
from vidjax.training.sharding import Layout
from vidjax.training.slices import CompiledStep
from vidjax.training.step import TrainState

log = logging.getLogger(__name__)


def fit(
    setup: Setup, dataset: Dataset, store: FeatureStore, folder: RunFolder
) -> tuple[VideoModel, history.History] | None:
    """Trains from the folder's last checkpoint on. The leading host gets the best epoch's model."""
    config, task = setup.config, setup.task
    frames = store.most_frames(dataset.examples + dataset.target)
    layout = workload.layout_for(setup, frames)
    if len(layout.devices) < jax.device_count():
        counts = len(layout.devices), jax.device_count()
        log.info("The head trains on %d of the %d devices, since it is too small for all.", *counts)
    if not layout.local_devices:
        return None
    training = TrainingSet.of(task, dataset, folder, config.adapt.weight)
    model = _initial_model(setup, dataset, training, store)
    feed, validation = _feeds(setup, model, dataset, training, store, frames, layout)
    optimizer = optimizers.build(config, config.train.epochs * feed.steps)
    trainable = model.trainable_names()
    state = TrainState.create(for_step(model), trainable, optimizer, config.seed, layout)
    progress = _starting_point(setup, Progress.at_start(state), folder, feed.steps)
    schedule = loop.Schedule(
        config.train.epochs,
        config.seed,
        task.selection_metric,
        config.train.patience,
        config.train.keep_every,
    )
    with history.tensorboard(folder.tensorboard) as show:
        step = CompiledStep(progress.state, task, optimizer)
        loop.train(progress, step, feed, validation, schedule, folder.checkpoints, show)
        show(progress.history)

    best = arrays.replaced(model, sharding.to_host(progress.best_params))
    if not hosts.is_leader():
        return None
    fit_head(best, task, store, training)
    return best, progress.history


def _initial_model(
    setup: Setup, dataset: Dataset, training: TrainingSet, store: FeatureStore
) -> VideoModel:
    """Returns a new model, with what needs no gradients fitted on the training split."""
    config, examples = setup.config, dataset.split("train")
    model = setup.spec.build(config.seed)
    if setup.parent is not None:
        return arrays.replaced(model, setup.inherited_arrays())
    pretrained = setup.spec.with_finetuning("")
    if pretrained is not setup.spec:
        store = FeatureStore(Extractor(pretrained), store.sampler)
    if config.model.standardize:
        store.fill(examples)
        views = range(1 + config.augment.views)
        model.standardize(store.load(e, view).values for e in examples for view in views)
    with precision.products_in(model.dtype):
        model.head.pretrain(scaled_clips(model, store, examples), config.seed)
    initialize_head(model, setup.task, store, training)
    return model


def for_step(model: VideoModel) -> VideoModel:
    """Returns the model as the step runs it, with the same trainable parameters."""
    if not model.trained_stages:
        copy = nnx.clone(model)
        del copy.backbone  # The step never runs it, so it need not take the devices' memory.
        return copy
    copy = frozen.accelerated(model)
    if jax.default_backend() == "cpu":
        convolution.use_in(copy.backbone)
    return copy


def _starting_point(setup: Setup, fresh: Progress, folder: RunFolder, steps: int) -> Progress:
    """Returns the folder's own progress, or else that of the run that it continues."""
    progress = fresh.resumed(folder.checkpoints)
    if progress is not None:
        log.info("Resuming after step %d of %d.", progress.step, setup.config.train.epochs * steps)
        return progress
    if not setup.config.train.continue_from:
        return fresh
    assert setup.parent is not None
    progress = fresh.resumed(setup.parent.folder.checkpoints)
    if progress is None:  # The model has the parent's best parameters, and the optimizer is new.
        epochs = setup.parent.metrics["best_epoch"]
        rows = history.read_table(setup.parent.folder.history)[:epochs]
        progress = dataclasses.replace(fresh, history=rows).at_step(epochs * steps)
    log.info("Continuing %s after epoch %d.", setup.parent.path, len(progress.history))
    return dataclasses.replace(progress, inherited_epochs=len(progress.history))


def _feeds(
    setup: Setup,
    model: VideoModel,
    dataset: Dataset,
    training: TrainingSet,
    store: FeatureStore,
    frames: int,
    layout: Layout,
) -> tuple[Feed | PairedFeed, Feed]:
    """Returns the feeds of training and of validation."""
    config, task = setup.config, setup.task
    train, validation = training.examples, dataset.split("validation")
    # The source's few examples alone could choose an epoch that has not yet learnt the target.
    validation = validation + [example for example in train if example.split == "target"]
    moments = len(setup.spec.feature_spec(frames).mask)
    no_target = np.zeros_like(task.encode(train[0]))

    def feed(
        examples: Sequence[Example],
        targets: Sequence[np.ndarray],
        weights: np.ndarray,
        spans: Sequence[slice],
        views: int = 0,
    ) -> Feed:
        def load(draw: Draw) -> Batch:
            number, span = divmod(draw.index, len(spans))
            view = draw.view if examples[number].split == "train" else 0
            features = store.load(examples[number], view, spans[span])
            return Batch(features, targets[number], weights[number])

        row = row_spec(setup, train[0], frames, spans[0].stop)
        return feed_of(setup, len(examples) * len(spans), load, row, layout, views)

    spans = model.training_spans(moments)
    targets = pipeline.lazily(task.encode_for_training, train)
    labelled = feed(train, targets, training.weights, spans, config.augment.views)
    targets = pipeline.lazily(task.encode, validation)
    held_out = feed(validation, targets, np.ones(len(validation)), [slice(0, moments)])
    if setup.plan.adaptation != adaptation.MMD:
        return labelled, held_out.after(labelled)
    count = len(dataset.target)
    unlabelled = feed(dataset.target, [no_target] * count, np.zeros(count), spans).after(labelled)
    return PairedFeed(labelled, unlabelled, config.adapt.weight), held_out.after(
        labelled, unlabelled
    )


def row_spec(setup: Setup, example: Example, frames: int, moments: int) -> Batch:
    """Returns the shapes and types of a batch's row, with so many of a clip's moments."""
    features = with_length(setup.spec.feature_spec(frames), moments)
    return Batch(features, *spec_of((np.asarray(setup.task.encode(example)), np.float32(0))))


def feed_of(
    setup: Setup, count: int, load: Callable[[Draw], Batch], row: Batch, layout: Layout, views: int
) -> Feed:
    """Returns a feed of so many rows, in the batches and slices that the run trains with."""
    train = setup.config.train
    # A backbone's step is heavy enough for two CPU cores to share, however small its input.
    is_heavy = setup.spec.architecture.trained_stages and jax.default_backend() == "cpu"
    min_slices = max(train.accumulation, 2 if is_heavy else 1)
    min_rows = adaptation.LEAST_ROWS if setup.plan.adaptation == adaptation.MMD else 1
    usual = len(setup.spec.feature_spec(setup.sampler.num_frames).mask)
    return Feed(count, load, row, train.batch_size, views, min_slices, min_rows, layout, usual)
