"""The simplest heads, blind to the order of frames."""

import dataclasses

import jax.numpy as jnp
from flax import nnx

from vidjax.models.heads.base import (
    Head,
    HeadSettings,
    Logits,
    Mask,
    Sequences,
    dropout,
    mean_over_time,
)


class MeanPooling(Head):
    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.rate = settings.dropout
        # From zero, since the problem is convex and random weights would only be noise to unlearn.
        self.classify = nnx.Linear(
            settings.features, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.classify(dropout(mean_over_time(x, mask), self.rate, rngs))


class Moments(MeanPooling):
    """Sees each feature's mean over time and its deviation, which is how much it moves."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        super().__init__(dataclasses.replace(settings, features=2 * settings.features), rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        mean = mean_over_time(x, mask)
        deviation = jnp.sqrt(mean_over_time(jnp.square(x - mean[:, None]), mask) + 1e-4)
        return self.classify(dropout(jnp.hstack([mean, deviation]), self.rate, rngs))


class FrameByFrame(MeanPooling):
    """Classifies each frame alone, and averages the probabilities. It trains on single frames."""

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        each = nnx.log_softmax(self.classify(dropout(x, self.rate, rngs)))
        return nnx.logsumexp(jnp.where(mask[..., None], each, -1e4), axis=1)
