"""Heads made of dense layers alone."""

import dataclasses
import itertools

import jax.numpy as jnp
from flax import nnx

from vidjax.models.heads.base import (
    Head,
    HeadSettings,
    Logits,
    Mask,
    Sequences,
    Vectors,
    dense,
    dropout,
    mean_over_time,
)


class FullyConnected(Head):
    """`depth` ReLU layers of `hidden` units on the mean of the frames, and then the classes."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        widths = [settings.features] + [settings.hidden] * settings.depth
        self.hidden = nnx.List([dense(*shape, rngs) for shape in itertools.pairwise(widths)])
        self.classify, self.rate = dense(widths[-1], settings.classes, rngs), settings.dropout

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.dense_outputs(x, mask, rngs)[-1]

    def dense_outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> list[Vectors]:
        x, outputs = self.gather(x, mask), []
        for layer in self.hidden:
            outputs.append(nnx.relu(layer(x)))
            x = dropout(outputs[-1], self.rate, rngs)
        return [*outputs, self.classify(x)]

    def gather(self, x: Sequences, mask: Mask) -> Vectors:
        return mean_over_time(x, mask)


class Concatenated(FullyConnected):
    """The same on all the frames side by side, with zeros for those that a clip lacks."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        features = settings.num_frames * settings.features
        super().__init__(dataclasses.replace(settings, features=features), rngs)

    def gather(self, x: Sequences, mask: Mask) -> Vectors:
        x = jnp.where(mask[..., None], x, 0).reshape(len(x), -1)
        return jnp.pad(x, [(0, 0), (0, self.hidden[0].in_features - x.shape[1])])
