"""What training minimises."""

from collections.abc import Callable
from typing import Any

import jax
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


def gradients(
    loss: Callable[[Any, Batch, Array], tuple[Float[Array, ""], Totals]],
    params: Any,
    batch: Batch,
    key: Array,
    slices: int,
) -> tuple[Any, Totals]:
    """Returns the gradient of a batch's mean loss, accumulated over slices, and its totals."""

    def add(sums: Any, part: tuple[Batch, Array]) -> tuple[Any, None]:
        gradient, totals = jax.grad(loss, has_aux=True)(params, *part)
        weighted = jax.tree.map(lambda leaf: leaf * totals[2], gradient)
        return jax.tree.map(jnp.add, sums, (weighted, totals)), None

    if slices == 1:
        return jax.grad(loss, has_aux=True)(params, batch, key)
    # Each slice takes rows from all through the batch, and so has rows on every device.
    parts = jax.tree.map(lambda x: x.reshape(-1, slices, *x.shape[1:]).swapaxes(0, 1), batch)
    zeros = jax.tree.map(jnp.zeros_like, params), jnp.zeros(3)
    (summed, totals), _ = jax.lax.scan(add, zeros, (parts, jax.random.split(key, slices)))
    return jax.tree.map(lambda leaf: leaf / totals[2], summed), totals
