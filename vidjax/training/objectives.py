"""What training minimises."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.data.batches import Batch
from vidjax.data.quantity import BINS_PER_CLASS

Totals = Float[Array, " 3"]  # summed loss, right answers and examples
Objective = Callable[[Any, Batch, nnx.Rngs | None], tuple[Float[Array, ""], Totals]]


def cross_entropy(
    model: Any, batch: Batch, rngs: nnx.Rngs | None
) -> tuple[Float[Array, ""], Totals]:
    """Returns the mean loss over the batch's real examples, and its totals."""
    logits = model(batch.inputs, batch.mask, rngs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    return _summed(batch, losses, logits.argmax(axis=1) == batch.labels)


def binned_cross_entropy(
    model: Any, batch: Batch, rngs: nnx.Rngs | None
) -> tuple[Float[Array, ""], Totals]:
    """The same for a quantity's bins, against a bell around the right one (Imani and White, 2018).

    An answer is right if the class with the most probability holds the right bin.
    """
    logits = model(batch.inputs, batch.mask, rngs)
    bell = nnx.softmax(-0.5 * (jnp.arange(logits.shape[1]) - batch.labels[:, None]) ** 2)
    classes = nnx.softmax(logits).reshape(len(logits), -1, BINS_PER_CLASS).sum(axis=2)
    right = classes.argmax(axis=1) == batch.labels // BINS_PER_CLASS
    return _summed(batch, optax.softmax_cross_entropy(logits, bell), right)


def _summed(
    batch: Batch, losses: Float[Array, " clips"], right: Bool[Array, " clips"]
) -> tuple[Float[Array, ""], Totals]:
    real = batch.mask.any(axis=1)
    loss = losses.sum(where=real)
    return loss / jnp.maximum(real.sum(), 1), jnp.stack([loss, right.sum(where=real), real.sum()])
