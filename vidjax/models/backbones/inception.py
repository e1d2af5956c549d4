"""InceptionV3 (Szegedy et al., 2016), without its auxiliary classifier."""

from collections.abc import Mapping, Sequence
from functools import partial

import jax.numpy as jnp
from flax import nnx

from vidjax.models.backbones.base import Backbone, ConvNorm, Maps, Size, Stage, max_pool

Layer = tuple[int, Size]  # outputs, and the kernel's size
Branches = Mapping[str, Sequence[Layer]]
ACROSS, DOWN = (1, 7), (7, 1)

_conv = partial(ConvNorm, epsilon=1e-3)


def _at_35(pooled: int) -> Branches:
    return {
        "1x1": [(64, 1)],
        "5x5": [(48, 1), (64, 5)],
        "3x3dbl": [(64, 1), (96, 3), (96, 3)],
        "_pool": [(pooled, 1)],
    }


def _at_17(inner: int) -> Branches:
    return {
        "1x1": [(192, 1)],
        "7x7": [(inner, 1), (inner, ACROSS), (192, DOWN)],
        "7x7dbl": [(inner, 1), (inner, DOWN), (inner, ACROSS), (inner, DOWN), (192, ACROSS)],
        "_pool": [(192, 1)],
    }


_AT_8: Branches = {
    "1x1": [(320, 1)],
    "3x3": [(384, 1)],
    "3x3dbl": [(448, 1), (384, 3)],
    "_pool": [(192, 1)],
}

BLOCKS: dict[str, Branches] = {
    "5b": _at_35(32),
    "5c": _at_35(64),
    "5d": _at_35(64),
    "6a": {"3x3": [(384, 3)], "3x3dbl": [(64, 1), (96, 3), (96, 3)]},
    "6b": _at_17(128),
    "6c": _at_17(160),
    "6d": _at_17(160),
    "6e": _at_17(192),
    "7a": {
        "3x3": [(192, 1), (320, 3)],
        "7x7x3": [(192, 1), (192, ACROSS), (192, DOWN), (192, 3)],
    },
    "7b": _AT_8,
    "7c": _AT_8,
}


class Stem(nnx.Module):
    def __init__(self, rngs: nnx.Rngs):
        shapes = [(3, 32, 3, 2), (32, 32, 3, 1), (32, 64, 3, 1), (64, 80, 1, 1), (80, 192, 3, 1)]
        self.convs = nnx.List(
            [_conv(*shape, padded=place == 2, rngs=rngs) for place, shape in enumerate(shapes)]
        )

    def __call__(self, x: Maps) -> Maps:
        for place, layer in enumerate(self.convs):
            x = nnx.relu(layer(x))
            x = max_pool(x, 3) if place in (2, 4) else x
        return x


class Branch(nnx.Module):
    """Convolutions in a row. The last may shrink the maps, or be followed by two side by side."""

    def __init__(
        self, inputs: int, layers: Sequence[Layer], shrinks: bool, forks: bool, rngs: nnx.Rngs
    ):
        self.convs = nnx.List[ConvNorm]()
        for place, (outputs, size) in enumerate(layers, 1):
            stride = 2 if shrinks and place == len(layers) else 1
            self.convs.append(_conv(inputs, outputs, size, stride, padded=stride == 1, rngs=rngs))
            inputs = outputs
        sizes = [(1, 3), (3, 1)] if forks else []
        self.fork = nnx.List([_conv(inputs, inputs, size, rngs=rngs) for size in sizes])
        self.outputs = inputs * (2 if forks else 1)

    def __call__(self, x: Maps) -> list[Maps]:
        for layer in self.convs:
            x = nnx.relu(layer(x))
        return [nnx.relu(layer(x)) for layer in self.fork] or [x]


class Mixed(nnx.Module):
    """Branches side by side. A block without a branch over averages shrinks the maps."""

    def __init__(self, inputs: int, branches: Branches, rngs: nnx.Rngs):
        self.order, self.shrinks = tuple(branches), "_pool" not in branches
        self.branches = nnx.Dict(
            {
                name: Branch(inputs, layers, self.shrinks, branches is _AT_8 and "3" in name, rngs)
                for name, layers in branches.items()
            }
        )
        self.outputs = sum(self.branches[name].outputs for name in branches) + self.shrinks * inputs

    def __call__(self, x: Maps) -> Maps:
        parts = []
        for name in self.order:
            parts += self.branches[name](_averaged(x) if name == "_pool" else x)
        return jnp.concatenate([*parts, max_pool(x, 3)] if self.shrinks else parts, axis=-1)


def _averaged(x: Maps) -> Maps:
    """Returns each 3x3 neighbourhood's mean, as sums that a CPU runs faster than a pooling."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    x = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + x[:, :, 1:-1] + x[:, :, 2:]) / 9


class InceptionV3(Backbone):
    input_size, min_size = 299, 75
    mean = std = (0.5, 0.5, 0.5)
    interpolation = "bicubic"

    def __init__(self, rngs: nnx.Rngs):
        self.stem, self.blocks, inputs = Stem(rngs), nnx.List[Mixed](), 192
        for branches in BLOCKS.values():
            self.blocks.append(block := Mixed(inputs, branches, rngs))
            inputs = block.outputs

    def stages(self) -> dict[str, Stage]:
        blocks = {f"mixed{name}": block for name, block in zip(BLOCKS, self.blocks, strict=True)}
        return {"stem": self.stem, **blocks}
