"""Timing a run's own training steps, on blank clips, before its features exist."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from vidjax.base import hosts
from vidjax.data.batches import Batch
from vidjax.data.examples import Example
from vidjax.data.pipeline import Draw
from vidjax.training import adaptation, fitting, optimizers, workload
from vidjax.training.feed import Feed, PairedFeed
from vidjax.training.setup import Setup
from vidjax.training.sharding import Layout
from vidjax.training.slices import CompiledStep
from vidjax.training.step import TrainState

_SECONDS = 1.0  # for which steps are timed, unless one takes longer
_MOST_STEPS, _MOST_BATCHES = 1000, 16
_ALL_ROOM = 1 << 62


class Pace(NamedTuple):
    """Seconds on this hardware."""

    start: float = 0  # to build the model and compile the step
    epoch: float = 0  # without validation
    forward: float = 0  # for one clip, without gradients


def measure(setup: Setup, example: Example, clips: int, frames: int) -> Pace:
    """Returns the pace of training on so many clips. What it compiles, the run finds cached."""
    config, began = setup.config, time.perf_counter()
    layout = workload.layout_for(setup, frames)
    if not layout.local_devices:
        return Pace()
    model = setup.spec.build(config.seed)
    moments = len(setup.spec.feature_spec(frames).mask)
    spans = model.training_spans(moments)
    row = fitting.row_spec(setup, example, frames, spans[0].stop)
    rows, views = clips * len(spans), config.augment.views
    labelled = _blank_feed(setup, rows, row, layout, views)
    feed: Feed | PairedFeed = labelled
    if setup.plan.adaptation == adaptation.MMD:
        feed = PairedFeed(labelled, labelled, config.adapt.weight)
    whole_clip = fitting.row_spec(setup, example, frames, moments)
    validation = _blank_feed(setup, config.train.batch_size, whole_clip, layout, views=0)
    steps = math.ceil(rows / config.train.batch_size)
    optimizer = optimizers.build(config, config.train.epochs * steps)
    trainable = model.trainable_names()
    state = TrainState.create(fitting.for_step(model), trainable, optimizer, config.seed, layout)

    def training() -> Iterator[None]:
        nonlocal state
        for slices in feed.shuffled(config.seed, _MOST_STEPS, first_step=0):
            state, _ = jax.block_until_ready(step(state, slices))
            yield

    def validating() -> Iterator[None]:
        for _ in range(_MOST_STEPS):
            list(step.evaluate(state, validation.in_order()))
            yield

    with contextlib.closing(CompiledStep(state, setup.task, optimizer)) as step:
        trains, validates = training(), validating()
        next(trains)  # The first round of each compiles.
        next(validates)
        start = time.perf_counter() - began
        a_step, a_batch = (_seconds_each(rounds, layout) for rounds in (trains, validates))
    return Pace(start - a_step - a_batch, steps * a_step, a_batch / config.train.batch_size)


def _blank_feed(setup: Setup, rows: int, row: Batch, layout: Layout, views: int) -> Feed:
    """Returns a feed that streams if one of so many rows would, though it may have fewer."""

    def load(_: Draw) -> Batch:
        return jax.tree.map(lambda part: np.ones(part.shape, part.dtype), row)

    whole = fitting.feed_of(setup, rows, load, row, layout, views)
    taken_bytes = 0 if whole.held_bytes else _ALL_ROOM
    count = min(rows, _MOST_BATCHES * whole.batch_size)
    return dataclasses.replace(whole, count=count, views=0, taken_bytes=taken_bytes)


def _seconds_each(rounds: Iterator[None], layout: Layout) -> float:
    began, count = time.perf_counter(), 0
    for _ in itertools.islice(rounds, _MOST_STEPS - 1):
        count += 1
        is_enough = time.perf_counter() - began > _SECONDS
        if layout.spans_hosts:
            (is_enough,) = hosts.on_any([is_enough])
        if is_enough:
            break
    return (time.perf_counter() - began) / count
