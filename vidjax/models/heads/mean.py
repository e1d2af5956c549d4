"""The simplest heads, blind to the order of frames."""

import dataclasses

import jax.numpy as jnp
from flax import nnx

from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Outputs,
    Sequences,
    Vectors,
    deviation_over_time,
    dropout,
    mean_over_time,
)


class MeanPooling(EmbeddingHead):
    def __init__(self, settings: Head.Settings, rngs: nnx.Rngs):
        self.rate = settings.dropout
        # From zero, since the problem is convex and random weights would only be noise to unlearn.
        self.classify = nnx.Linear(
            settings.features, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        return mean_over_time(x, mask)


class Normalized(MeanPooling):
    """Sees only the direction of the mean, since blur or darkness changes its length."""

    LENGTH = 16  # At unit length, confident logits would need very large weights.

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        mean = mean_over_time(x, mask)
        squared_length = jnp.square(mean).sum(axis=1, keepdims=True)
        return self.LENGTH * mean / jnp.sqrt(squared_length + 1e-12)


class Moments(MeanPooling):
    """Sees each feature's mean over time and its deviation, which is how much it moves."""

    def __init__(self, settings: Head.Settings, rngs: nnx.Rngs):
        super().__init__(dataclasses.replace(settings, features=2 * settings.features), rngs)

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        return jnp.hstack([mean_over_time(x, mask), deviation_over_time(x, mask)])


class FrameByFrame(MeanPooling):
    """Classifies each frame alone, and averages the probabilities."""

    trains_on_frames = True
    needs_exclusive_outputs = True

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        log_probabilities = nnx.log_softmax(self.classify(dropout(x, self.rate, rngs)))
        logits = nnx.logsumexp(jnp.where(mask[..., None], log_probabilities, -1e4), axis=1)
        return Outputs(logits, self.embed(x, mask, rngs))
