"""Backbones small enough to train dozens of runs with. Stored runs pin these classes' code."""

from flax import nnx

from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec
from vidjax.models.backbones.base import ConvNorm


class Tiny(Backbone):
    input_size = 32

    def __init__(self, rngs):
        self.only = ConvNorm(3, 16, 3, stride=2, rngs=rngs)

    def stages(self):
        return {"only": nnx.Sequential(self.only, nnx.relu)}


class Twice(Tiny):
    def __init__(self, rngs):
        super().__init__(rngs)
        self.later = ConvNorm(16, 16, 3, stride=2, rngs=rngs)

    def stages(self):
        return super().stages() | {"later": nnx.Sequential(self.later, nnx.relu)}


BACKBONES["tiny"], BACKBONES["twice"] = BackboneSpec(Tiny), BackboneSpec(Twice)
