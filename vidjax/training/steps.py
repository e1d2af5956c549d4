"""The compiled steps of training and of validation."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

from vidjax.base import parallel
from vidjax.data.batches import Batch
from vidjax.training import sharding
from vidjax.training.feed import Slices
from vidjax.training.objectives import Objective, Totals


class State(NamedTuple):
    """All that a step changes."""

    params: Any
    optimizer: optax.OptState
    totals: Totals  # of this epoch so far


class Steps(NamedTuple):
    train: Callable[[State, Sequence[Any], int], State]  # on the slices that the objective takes
    measure: Callable[[Any, Iterable[Slices]], Float[np.ndarray, " 3"]]


@contextlib.contextmanager
def compiled(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    objective: Objective,
    trainable: Any,
    seed: int,
) -> Iterator[Steps]:
    graph, _, *fixed = nnx.split(model, trainable, ...)
    fixed, key = sharding.replicate((fixed, jax.random.PRNGKey(seed)))

    @jax.jit
    def gradient(
        params: Any, fixed: Any, batch: Batch, key: Array, step: int, number: np.uint32
    ) -> tuple[Any, Totals]:
        def loss(params: Any) -> tuple[Array, Totals]:
            rngs = nnx.Rngs(dropout=jax.random.fold_in(key.at[0].add(number), step))
            return objective(nnx.merge(graph, params, *fixed), batch, rngs)

        return jax.grad(loss, has_aux=True)(params)

    @jax.jit
    def update(state: State, parts: list[tuple[Any, Totals]]) -> State:
        slope, totals = joined(parts)
        updates, optimizer_state = optimizer.update(slope, state.optimizer, state.params)
        return State(
            optax.apply_updates(state.params, updates), optimizer_state, state.totals + totals
        )

    @jax.jit
    def score(params: Any, fixed: Any, batch: Batch) -> Totals:
        return objective(nnx.merge(graph, params, *fixed), batch, None)[1]

    join = jax.jit(joined)
    # XLA spreads a head poorly over CPU cores, and a slice on each core keeps all busy. Several
    # devices take slices in turn, since two collectives under way at once can deadlock.
    threads = parallel.cores() if (jax.default_backend(), jax.device_count()) == ("cpu", 1) else 1
    with ThreadPoolExecutor(threads) as pool:

        def train(state: State, slices: Sequence[Any], step: int) -> State:
            def work(number: int) -> tuple[Any, Totals]:
                return gradient(state.params, fixed, slices[number], key, step, np.uint32(number))

            if len(slices) == 1:
                return update(state, [work(0)])
            parts: list[tuple[Any, Totals]] = []
            for first in range(0, len(slices), threads):
                numbers = range(len(slices))[first : first + threads]
                for part in pool.map(lambda number: jax.block_until_ready(work(number)), numbers):
                    # Joined as they come, many slices need no more memory than a few.
                    parts = [*([join(parts)] if len(parts) == 2 else parts), part]
            return update(state, parts)

        def measure(params: Any, batches: Iterable[Slices]) -> Float[np.ndarray, " 3"]:
            def work(batch: Batch) -> Float[np.ndarray, " 3"]:
                return np.asarray(score(params, fixed, batch))

            slices = itertools.chain.from_iterable(batches)
            return np.sum(list(parallel.thread_map(work, slices, threads)), axis=0)

        yield Steps(train, measure)


def joined(parts: list[tuple[Any, Totals]]) -> tuple[Any, Totals]:
    """Returns the gradient of a batch's mean loss and its totals, from those of its slices."""
    slopes, totals = zip(*parts, strict=True)
    count = sum(part[2] for part in totals)

    def mean(*leaves: Array) -> Any:
        return sum(leaf * (part[2] / count) for leaf, part in zip(leaves, totals, strict=True))

    return jax.tree.map(mean, *slopes), sum(totals[1:], totals[0])
