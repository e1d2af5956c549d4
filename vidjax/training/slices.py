"""The step, compiled for batches that come in slices.

CPU cores work on a batch's slices side by side, since XLA spreads one small step poorly over them.
An accelerator takes them in turn, to save memory.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax

from vidjax.base import parallel
from vidjax.data.batches import Batch
from vidjax.models.arrays import Arrays
from vidjax.tasks import Task
from vidjax.training import products, step
from vidjax.training.step import Metrics, TrainState

Slices = Sequence[Batch]
Gradient = tuple[Arrays, Metrics]


class CompiledStep:
    """Calling it gives up the state, whose memory the next one reuses."""

    def __init__(self, state: TrainState, task: Task, optimizer: optax.GradientTransformation):
        def gradient_of_slice(state: TrainState, batch: Batch, number: np.uint32) -> Gradient:
            with_own_dropout = dataclasses.replace(state, key=state.key.at[0].add(number))
            return step.compute_gradients(with_own_dropout, batch, task=task)

        def apply_joined(state: TrainState, parts: list[Gradient]) -> tuple[TrainState, Metrics]:
            grads, metrics = joined(parts)
            return step.apply_gradients(state, grads, optimizer=optimizer), metrics

        # Several devices take slices in turn, since two collectives under way can deadlock.
        self._is_one_cpu = jax.default_backend() == "cpu" and state.step.sharding.num_devices == 1
        jit: Callable[..., Any] = jax.jit
        if self._is_one_cpu:
            is_head_alone = not state.model(state.params).trained_stages
            jit = functools.partial(products.jit, quickly=is_head_alone)
        shardings = jax.tree.map(lambda array: array.sharding, state)
        donating = functools.partial(jit, donate_argnums=0, out_shardings=(shardings, None))
        self._whole = donating(functools.partial(step.train_step, task=task, optimizer=optimizer))
        self._gradient = jit(gradient_of_slice)
        self._join = jit(joined)
        self._apply = donating(apply_joined)
        self._evaluate = jit(functools.partial(step.eval_step, task=task))
        self._threads = parallel.cores() if self._is_one_cpu else 1
        self._pool = ThreadPoolExecutor(self._threads)

    def __call__(self, state: TrainState, slices: Slices) -> tuple[TrainState, Metrics]:
        # On a CPU, the step is not compiled a second time for a short last batch.
        if len(slices) == 1 and not self._is_one_cpu:
            return self._whole(state, slices[0])

        def work(number: int) -> Gradient:
            return jax.block_until_ready(self._gradient(state, slices[number], np.uint32(number)))

        parts: list[Gradient] = []
        for numbers in parallel.chunks(range(len(slices)), self._threads):
            for part in self._pool.map(work, numbers):
                # Joined as they come, many slices need no more memory than a few.
                if len(parts) == 2:
                    parts = [self._join(parts)]
                parts.append(part)
        return self._apply(state, parts)

    def evaluate(self, state: TrainState, batches: Iterable[Slices]) -> Iterable[Metrics]:
        def work(batch: Batch) -> Metrics:
            return jax.device_get(self._evaluate(state, batch))

        return parallel.thread_map(work, itertools.chain.from_iterable(batches), self._threads)

    def close(self) -> None:
        self._pool.shutdown()


def joined(parts: list[Gradient]) -> Gradient:
    """Returns the gradient of a batch's mean loss and its metrics, from those of its slices.

    Slices count by their real clips, which optax.MultiSteps' plain mean would not allow for.
    """
    grads, metrics = zip(*parts, strict=True)
    totals = jax.tree.map(lambda *values: sum(values), *metrics)
    shares = [part["count"] / totals["count"] for part in metrics]

    def weighted_mean(*leaves: jax.Array) -> jax.Array:
        first, *others = (leaf * share for leaf, share in zip(leaves, shares, strict=True))
        return sum(others, first)

    return jax.tree.map(weighted_mean, *grads), totals
