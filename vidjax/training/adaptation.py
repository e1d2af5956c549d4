"""The ways to adapt to an unlabelled domain, and the multi-kernel MMD (Long et al., 2015)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.models.heads.base import Mask, Outputs

MMD, PSEUDO_LABELS = "mmd", "pseudo_labels"

BANDWIDTHS = (0.25, 0.5, 1, 2, 4)  # times the mean squared distance in the batch
LEAST_ROWS = 8  # in a slice of a batch, since the estimate compares them with each other


def method_for(asked: str, task_name: str) -> str:
    """Returns the method that `adapt.method` stands for in a task."""
    look_up(dict.fromkeys(["auto", PSEUDO_LABELS, MMD]), asked, "adapt.method")
    if task_name == "class":
        return PSEUDO_LABELS if asked == "auto" else asked
    if asked == PSEUDO_LABELS:
        raise UserError(
            f"adapt.method={asked} guesses one class for each example, so it cannot serve "
            f"data.task={task_name}. Use adapt.method={MMD}."
        )
    return MMD


def domain_gap(
    source: Outputs, target: Outputs, source_mask: Mask, target_mask: Mask
) -> Float[Array, ""]:
    """Returns the squared MMD between two batches, summed over the head's layers."""
    real = source_mask.any(axis=1), target_mask.any(axis=1)
    layers = zip((*source.hidden, source.logits), (*target.hidden, target.logits), strict=True)
    return jnp.stack([squared_mmd(x, y, *real) for x, y in layers]).sum()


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
