"""What the vision transformers share: their sizes, their patches and their positions."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.attention import Encoder, Tokens
from vidjax.models.backbones.base import Backbone, Maps, Stage

Layer = TypeVar("Layer", bound=nnx.Module)


@dataclasses.dataclass(frozen=True)
class Inputs:
    """How a checkpoint's makers size and normalise its frames."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str


@dataclasses.dataclass(frozen=True)
class Sizes:
    encoder: Encoder
    inputs: Inputs
    patch: int  # pixels a side
    trained_grid: int  # patches a side, in the pictures that it was trained on


class VisionTransformer(Backbone):
    """A stage that cuts the frames into patches, and then a stage for each block."""

    def __init__(self, sizes: Sizes, patches: nnx.Module, blocks: Iterable[nnx.Module]):
        self.input_size = sizes.inputs.size
        self.min_size = max(sizes.patch, Backbone.min_size)
        self.mean, self.std = sizes.inputs.mean, sizes.inputs.std
        self.interpolation = sizes.inputs.interpolation
        self.patches = patches
        self.blocks = nnx.List(blocks)

    def stages(self) -> dict[str, Stage]:
        blocks = {f"block{number}": block for number, block in enumerate(self.blocks, 1)}
        return {"patches": self.patches, **blocks}

    def maps(self, x: Tokens) -> Maps:
        """Lays the patches out over the picture, without any class token before them."""
        side = math.isqrt(x.shape[1])
        return x[:, -(side**2) :].reshape(len(x), side, side, -1)


def stack(
    block: Callable[[Encoder, nnx.Rngs, bool], Layer], sizes: Encoder, rngs: nnx.Rngs
) -> list[Layer]:
    """Returns an encoder's blocks, of which the last holds the final LayerNorm."""
    return [block(sizes, rngs, number == sizes.depth - 1) for number in range(sizes.depth)]


class PatchProjection(nnx.Conv):
    """A convolution whose stride is its size, as one product, which is faster on a CPU.

    A patch has two sides, or three with time. What is left over at the far edges is dropped.
    """

    def __init__(self, patch: tuple[int, ...], width: int, rngs: nnx.Rngs, bias: bool = True):
        super().__init__(3, width, patch, patch, padding="VALID", use_bias=bias, rngs=rngs)

    def __call__(self, x: Float[Array, "batch *sides 3"]) -> Float[Array, "batch *grid width"]:  # type: ignore[override]
        *patch, channels, width = self.kernel.shape
        grid = [side // size for side, size in zip(x.shape[1:-1], patch, strict=True)]
        x = x[:, *(slice(cells * size) for cells, size in zip(grid, patch, strict=True))]
        x = x.reshape(len(x), *np.column_stack([grid, patch]).ravel().tolist(), channels)
        grid_axes, patch_axes = range(1, x.ndim - 1, 2), range(2, x.ndim - 1, 2)
        patches = x.transpose(0, *grid_axes, *patch_axes, -1).reshape(len(x), *grid, -1)
        projected = patches @ self.kernel[...].reshape(-1, width)
        return projected if self.bias is None else projected + self.bias[...]


def with_positions(
    x: Maps, positions: Float[Array, "trained_patches width"], antialias: bool = False
) -> Tokens:
    """Returns the patches row by row, each with its position, resampled to a grid of any size."""
    images, height, across, width = x.shape
    side = math.isqrt(len(positions))
    grid = positions.reshape(side, side, width)
    if antialias:  # With this, PyTorch's kernel is JAX's.
        grid = jax.image.resize(grid, (height, across, width), "cubic")
    elif (height, across) != (side, side):
        grid = jnp.einsum("yi,xj,ijc->yxc", _bicubic(height, side), _bicubic(across, side), grid)
    return (x + grid.astype(x.dtype)).reshape(images, -1, width)


def prepend(first: Float[Array, "... width"], tokens: Tokens) -> Tokens:
    """Returns each image's tokens after the same first ones, such as a class token."""
    first = first.reshape(-1, tokens.shape[-1])
    return jnp.concatenate([jnp.broadcast_to(first, (len(tokens), *first.shape)), tokens], axis=1)


def _bicubic(size: int, trained: int) -> Float[np.ndarray, "size trained"]:
    """Returns PyTorch's bicubic resampling as a matrix. JAX's has another kernel."""
    centres = (np.arange(size)[:, None] + 0.5) * trained / size - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    chosen = np.eye(trained)[taps.clip(0, trained - 1).astype(int)]
    return np.einsum("st,stg->sg", weights, chosen).astype(np.float32)
