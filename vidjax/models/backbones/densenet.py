"""DenseNet-BC (Huang et al., 2017)."""

import functools

import jax.numpy as jnp
from flax import nnx

from vidjax.models.backbones.base import Backbone, ConvNorm, Maps, Stage, Stem, conv, norm, windows

GROWTH = 32


class DenseLayer(nnx.Module):
    """Computes new feature maps from all those before it."""

    def __init__(self, inputs: int, rngs: nnx.Rngs):
        self.norm = norm(inputs, rngs)
        self.squeeze = ConvNorm(inputs, 4 * GROWTH, 1, rngs=rngs)
        self.grow = conv(4 * GROWTH, GROWTH, 3, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        return self.grow(nnx.relu(self.squeeze(nnx.relu(self.norm(x)))))


class DenseBlock(nnx.Module):
    """Dense layers and, unless it is the last block, the transition that halves their output."""

    def __init__(self, inputs: int, depth: int, last: bool, rngs: nnx.Rngs):
        self.layers = nnx.List([DenseLayer(inputs + i * GROWTH, rngs) for i in range(depth)])
        width = inputs + depth * GROWTH
        self.norm = norm(width, rngs)
        self.transition = None if last else conv(width, width // 2, 1, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        for layer in self.layers:
            x = jnp.concatenate([x, layer(x)], axis=-1)
        x = nnx.relu(self.norm(x))
        if self.transition is None:
            return x
        # Averaging and a 1x1 convolution commute, and in this order there is a quarter of the work.
        return self.transition(functools.reduce(jnp.add, windows(x, (2, 2), (2, 2))) / 4)


class DenseNet(Backbone):
    input_size = 128  # as in the cloth paper; ImageNet training used 224
    interpolation = "bicubic"

    def __init__(self, depths: tuple[int, ...], rngs: nnx.Rngs):
        self.stem = Stem(rngs)
        self.blocks = nnx.List[DenseBlock]()
        inputs = 64
        for number, depth in enumerate(depths, 1):
            self.blocks.append(DenseBlock(inputs, depth, number == len(depths), rngs))
            inputs = (inputs + depth * GROWTH) // 2

    def stages(self) -> dict[str, Stage]:
        blocks = {f"block{number}": block for number, block in enumerate(self.blocks, 1)}
        return {"stem": self.stem, **blocks}
