"""Adapting to an unlabelled domain with a multi-kernel MMD (Long et al., 2015)."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.data.batches import Batch
from vidjax.training.feed import Feed
from vidjax.training.objectives import Objective, Outcome

BANDWIDTHS = (0.25, 0.5, 1, 2, 4)  # times the mean squared distance in the batch
LEAST_ROWS = 8  # in a slice of a batch, since the estimate compares them with each other


class Pair(NamedTuple):
    source: Batch
    target: Batch


@dataclasses.dataclass(frozen=True)
class PairedFeed:
    """The source's batches as they would be alone, each beside one of the target's."""

    source: Feed
    target: Feed

    @property
    def steps(self) -> int:
        return self.source.steps

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[list[Pair]]:
        sources = self.source.shuffled(seed, epochs, first_step)
        targets = self.target.full_batches(seed + 1, epochs * self.steps, first_step)
        return (list(map(Pair, *both)) for both in zip(sources, targets, strict=True))


def squared_mmd(
    x: Float[Array, "source width"],
    y: Float[Array, "target width"],
    real_x: Bool[Array, " source"],
    real_y: Bool[Array, " target"],
) -> Float[Array, ""]:
    """Returns the unbiased estimate (Gretton et al., 2012) under the mean of Gaussian kernels."""
    both = jnp.concatenate([x, y])
    lengths = jnp.square(both).sum(axis=1)
    distances = jnp.maximum(lengths[:, None] + lengths - 2 * both @ both.T, 0)
    in_x, in_y = jnp.pad(real_x, (0, len(y))), jnp.pad(real_y, (len(x), 0))

    def mean(values: Float[Array, "both both"], rows: Array, columns: Array) -> Array:
        pairs = rows[:, None] & columns & ~jnp.eye(len(both), dtype=bool)
        return values.sum(where=pairs) / jnp.maximum(pairs.sum(), 1)

    typical = jax.lax.stop_gradient(mean(distances, in_x | in_y, in_x | in_y)) + 1e-6
    kernel = jnp.exp(-distances[..., None] / (typical * jnp.array(BANDWIDTHS))).mean(axis=2)
    estimate = mean(kernel, in_x, in_x) + mean(kernel, in_y, in_y) - 2 * mean(kernel, in_x, in_y)
    return jnp.where((real_x.sum() > 1) & (real_y.sum() > 1), estimate, 0)


def adapted(objective: Objective, weight: float) -> Objective:
    """Returns `objective` plus the MMD of each dense layer. The totals leave the MMD out."""

    def with_mmd(model: Any, batch: Any, rngs: nnx.Rngs | None) -> Outcome:
        if not isinstance(batch, Pair):
            return objective(model, batch, rngs)
        source, target = (model.dense_outputs(one.inputs, one.mask, rngs) for one in batch)
        loss, totals = objective(lambda *_: source[-1], batch.source, rngs)
        real = [jnp.any(one.mask, axis=1) for one in batch]
        gaps = [squared_mmd(x, y, *real) for x, y in zip(source, target, strict=True)]
        return loss + weight * sum(gaps), totals

    return with_mmd
