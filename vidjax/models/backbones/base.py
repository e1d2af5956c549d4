"""What every backbone has in common, and the layers they are made of."""

from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, UInt8

Maps = Float[Array, "images height width channels"]
Stage = Callable[[Maps], Maps]


class Backbone(nnx.Module):
    """An image network without its classifier. It owns its input size and normalisation."""

    input_size: ClassVar[int] = 224
    mean: ClassVar[tuple[float, ...]] = (0.485, 0.456, 0.406)
    std: ClassVar[tuple[float, ...]] = (0.229, 0.224, 0.225)

    def stages(self) -> dict[str, Stage]:
        """Returns the network's parts by name, in the order in which they apply."""
        raise NotImplementedError

    def normalize(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        return (images / 255 - jnp.array(self.mean)) / jnp.array(self.std)

    def pool(self, x: Maps) -> Float[Array, "images features"]:
        return x.mean(axis=(1, 2))

    def __call__(
        self, images: UInt8[Array, "images height width 3"]
    ) -> Float[Array, "images features"]:
        x = self.normalize(images)
        for stage in self.stages().values():
            x = stage(x)
        return self.pool(x)


def conv(
    inputs: int, outputs: int, size: int, stride: int = 1, *, bias: bool = False, rngs: nnx.Rngs
) -> nnx.Conv:
    """Returns a convolution padded as PyTorch pads it; "SAME" differs when there is a stride."""
    return nnx.Conv(
        inputs, outputs, (size, size), stride, padding=size // 2, use_bias=bias, rngs=rngs
    )


def norm(channels: int, rngs: nnx.Rngs) -> nnx.BatchNorm:
    """Returns a BatchNorm that keeps its pretrained statistics."""
    return nnx.BatchNorm(channels, use_running_average=True, epsilon=1e-5, rngs=rngs)


class ConvNorm(nnx.Module):
    """A convolution and the BatchNorm after it."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, *, rngs: nnx.Rngs):
        self.conv = conv(inputs, outputs, size, stride, rngs=rngs)
        self.norm = norm(outputs, rngs)

    def __call__(self, x: Maps) -> Maps:
        return self.norm(self.conv(x))


class Stem(nnx.Module):
    """The first layers of ResNet and DenseNet, which quarter the width and height."""

    def __init__(self, rngs: nnx.Rngs):
        self.conv = ConvNorm(3, 64, 7, stride=2, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        return nnx.max_pool(nnx.relu(self.conv(x)), (3, 3), (2, 2), ((1, 1), (1, 1)))
