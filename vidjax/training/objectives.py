"""What training minimises."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float

from vidjax.data.batches import Batch

Totals = Float[Array, " 3"]  # summed loss, right answers and examples
Objective = Callable[[Any, Batch, nnx.Rngs | None], tuple[Float[Array, ""], Totals]]


def cross_entropy(
    model: Any, batch: Batch, rngs: nnx.Rngs | None
) -> tuple[Float[Array, ""], Totals]:
    """Returns the mean loss over the batch's real examples, and its totals."""
    logits = model(batch.inputs, batch.mask, rngs)
    real = batch.mask.any(axis=1)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).sum(where=real)
    right = (logits.argmax(axis=1) == batch.labels).sum(where=real)
    return loss / jnp.maximum(real.sum(), 1), jnp.stack([loss, right, real.sum()])
