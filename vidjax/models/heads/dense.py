"""Heads made of dense layers alone."""

import itertools

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.heads.base import (
    Head,
    HeadSettings,
    Logits,
    Mask,
    Sequences,
    dense,
    dropout,
    mean_over_time,
)

Vectors = Float[Array, "clips width"]


class Layers(nnx.Module):
    """`depth` ReLU layers of `hidden` units, each with dropout, and then the classes."""

    def __init__(self, inputs: int, settings: HeadSettings, rngs: nnx.Rngs):
        widths = [inputs] + [settings.hidden] * settings.depth
        self.hidden = nnx.List([dense(*shape, rngs) for shape in itertools.pairwise(widths)])
        self.classify, self.rate = dense(widths[-1], settings.classes, rngs), settings.dropout

    def __call__(self, x: Vectors, rngs: nnx.Rngs | None) -> list[Vectors]:
        """Returns every layer's output. The last is the logits."""
        outputs = []
        for layer in self.hidden:
            outputs.append(nnx.relu(layer(x)))
            x = dropout(outputs[-1], self.rate, rngs)
        return [*outputs, self.classify(x)]


class FullyConnected(Head):
    """Dense layers on the mean of the frames."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.layers = Layers(settings.features, settings, rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.layers(mean_over_time(x, mask), rngs)[-1]


class Concatenated(Head):
    """Dense layers on all the frames side by side, with zeros for those that a clip lacks."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.inputs = settings.num_frames * settings.features
        self.layers = Layers(self.inputs, settings, rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        x = jnp.where(mask[..., None], x, 0).reshape(len(x), -1)
        return self.layers(jnp.pad(x, [(0, 0), (0, self.inputs - x.shape[1])]), rngs)[-1]
