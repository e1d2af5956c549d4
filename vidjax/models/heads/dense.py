"""Heads made of dense layers alone."""

import dataclasses
import itertools

from flax import nnx

from vidjax.config.settings import AT_LEAST_1, setting
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Outputs,
    Sequences,
    Vectors,
    dense,
    dropout,
    mean_over_time,
    side_by_side,
)


class FullyConnected(EmbeddingHead):
    """ReLU layers on the mean of the frames, and then the classes."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        depth: int = setting(1, AT_LEAST_1)  # layers
        hidden: int = setting(128, AT_LEAST_1)  # units in each

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        widths = [settings.features] + [settings.hidden] * settings.depth
        self.hidden = nnx.List([dense(*shape, rngs) for shape in itertools.pairwise(widths)])
        self.classify = dense(widths[-1], settings.classes, rngs)
        self.rate = settings.dropout

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        x = self.gather(x, mask)
        activations = []
        for layer in self.hidden:
            activations.append(nnx.relu(layer(x)))
            x = dropout(activations[-1], self.rate, rngs)
        return Outputs(self.classify(x), embedding=activations[-1], hidden=tuple(activations))

    def gather(self, x: Sequences, mask: Mask) -> Vectors:
        return mean_over_time(x, mask)


class Concatenated(FullyConnected):
    """The same on all the frames side by side."""

    def __init__(self, settings: FullyConnected.Settings, rngs: nnx.Rngs):
        features = settings.num_frames * settings.features
        super().__init__(dataclasses.replace(settings, features=features), rngs)

    def gather(self, x: Sequences, mask: Mask) -> Vectors:
        return side_by_side(x, mask, self.hidden[0].in_features)
