"""What training minimises."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from vidjax.data.augment import Augmentation
from vidjax.data.batches import Batch
from vidjax.data.quantity import BINS_PER_CLASS

Totals = Float[Array, " 3"]  # summed loss, right answers and examples
Outcome = tuple[Float[Array, ""], Totals]  # the mean loss over a batch's real examples comes first
Objective = Callable[[Any, Batch, nnx.Rngs | None], Outcome]
ClassWeights = Float[np.ndarray, " classes"]


def cross_entropy(
    model: Any,
    batch: Batch,
    rngs: nnx.Rngs | None,
    smoothing: float = 0,
    weights: ClassWeights | None = None,
) -> Outcome:
    """Smoothing and weights apply in training only, so that validation losses are comparable."""
    logits = model(batch.inputs, batch.mask, rngs)
    targets = jax.nn.one_hot(batch.labels, logits.shape[1])
    right = logits.argmax(axis=1) == batch.labels
    return _summed(batch, logits, targets, right, *((smoothing, weights) if rngs else ()))


def binned_cross_entropy(
    model: Any,
    batch: Batch,
    rngs: nnx.Rngs | None,
    smoothing: float = 0,
    weights: ClassWeights | None = None,
) -> Outcome:
    """The same for a quantity's bins, against a bell around the right one (Imani and White, 2018).

    An answer is right if the class with the most probability holds the right bin.
    """
    logits = model(batch.inputs, batch.mask, rngs)
    bell = nnx.softmax(-0.5 * (jnp.arange(logits.shape[1]) - batch.labels[:, None]) ** 2)
    classes = nnx.softmax(logits).reshape(len(logits), -1, BINS_PER_CLASS).sum(axis=2)
    right = classes.argmax(axis=1) == batch.labels // BINS_PER_CLASS
    return _summed(batch, logits, bell, right, *((smoothing, weights) if rngs else ()))


def _summed(
    batch: Batch,
    logits: Float[Array, "clips outputs"],
    targets: Float[Array, "clips outputs"],
    right: Bool[Array, " clips"],
    smoothing: Any = 0,
    weights: Any = None,
) -> Outcome:
    losses = optax.softmax_cross_entropy(logits, optax.smooth_labels(targets, smoothing))
    losses = losses if weights is None else losses * jnp.asarray(weights)[batch.labels]
    real = batch.mask.any(axis=1)
    loss = losses.sum(where=real)
    return loss / jnp.maximum(real.sum(), 1), jnp.stack([loss, right.sum(where=real), real.sum()])


def balanced(labels: Sequence[int], classes: int) -> ClassWeights:
    """Returns weights that give every class the same total, and the examples a mean of 1."""
    counts = np.bincount(labels, minlength=classes)
    return np.float32(len(labels) / np.count_nonzero(counts)) / np.maximum(counts, 1)


def augmented(objective: Objective, augmentation: Augmentation) -> Objective:
    """Returns `objective` on frames that change anew in every training step, alike in a clip."""

    def change(batch: Batch, key: PRNGKeyArray) -> Batch:
        keys = jax.random.split(key, len(batch.labels))
        pixels = jax.vmap(jax.vmap(augmentation, (None, 0)))(keys, batch.inputs.pixels)
        return batch._replace(inputs=batch.inputs._replace(pixels=pixels))

    def changed(model: Any, batches: Any, rngs: nnx.Rngs | None) -> Outcome:
        if rngs is not None:  # In adaptation there is a pair of batches.
            batches = jax.tree.map(
                lambda batch: change(batch, rngs.dropout()),
                batches,
                is_leaf=lambda node: isinstance(node, Batch),
            )
        return objective(model, batches, rngs)

    return changed
