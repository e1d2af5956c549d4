"""What every backbone has in common, and the layers they are made of."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, UInt8

Maps = Float[Array, "images height width channels"]
Stage = Callable[[Maps], Maps]
Size = int | tuple[int, int]  # of a kernel: square, or its height and width


class Backbone(nnx.Module):
    """An image network without its classifier. It owns its input size and normalisation."""

    input_size: ClassVar[int] = 224
    min_size: ClassVar[int] = 32
    mean: ClassVar[tuple[float, ...]] = (0.485, 0.456, 0.406)
    std: ClassVar[tuple[float, ...]] = (0.229, 0.224, 0.225)

    def stages(self) -> dict[str, Stage]:
        """Returns the network's parts by name, in the order in which they apply."""
        raise NotImplementedError

    def normalize(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        return (images / 255 - jnp.array(self.mean)) / jnp.array(self.std)

    def pool(self, x: Maps) -> Float[Array, "images features"]:
        return x.mean(axis=(1, 2))

    def maps(self, x: Maps) -> Maps:
        """Returns the last stage's output, for square images, laid out over the picture."""
        return x

    def features(self, x: Maps, grid: int = 0) -> Float[Array, "images features"]:
        """Returns the last stage's output pooled, or as `grid` x `grid` cells in one vector."""
        if not grid:
            return self.pool(x)
        x = self.maps(x)
        return jax.image.resize(x, (len(x), grid, grid, x.shape[-1]), "linear").reshape(len(x), -1)

    def __call__(
        self, images: UInt8[Array, "images height width 3"], grid: int = 0
    ) -> Float[Array, "images features"]:
        return self.features(self.unpooled(images), grid)

    def unpooled(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        x = self.normalize(images)
        for stage in self.stages().values():
            x = stage(x)
        return x


def conv(
    inputs: int,
    outputs: int,
    size: Size,
    stride: int = 1,
    *,
    bias: bool = False,
    padded: bool = True,
    rngs: nnx.Rngs,
) -> nnx.Conv:
    """Returns a convolution padded as PyTorch pads it; "SAME" differs when there is a stride."""
    sides = (size, size) if isinstance(size, int) else size
    padding = tuple((side // 2, side // 2) if padded else (0, 0) for side in sides)
    return nnx.Conv(inputs, outputs, sides, stride, padding=padding, use_bias=bias, rngs=rngs)


def norm(channels: int, rngs: nnx.Rngs, epsilon: float = 1e-5) -> nnx.BatchNorm:
    """Returns a BatchNorm that keeps its pretrained statistics."""
    return nnx.BatchNorm(channels, use_running_average=True, epsilon=epsilon, rngs=rngs)


class ConvNorm(nnx.Module):
    """A convolution and the BatchNorm after it."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Size,
        stride: int = 1,
        *,
        padded: bool = True,
        epsilon: float = 1e-5,
        rngs: nnx.Rngs,
    ):
        self.conv = conv(inputs, outputs, size, stride, padded=padded, rngs=rngs)
        self.norm = norm(outputs, rngs, epsilon)

    def __call__(self, x: Maps) -> Maps:
        return self.norm(self.conv(x))


class Stem(nnx.Module):
    """The first layers of ResNet and DenseNet, which quarter the width and height."""

    def __init__(self, rngs: nnx.Rngs):
        self.conv = ConvNorm(3, 64, 7, stride=2, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        return nnx.max_pool(nnx.relu(self.conv(x)), (3, 3), (2, 2), ((1, 1), (1, 1)))
