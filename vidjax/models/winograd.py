"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016): a quarter of the multiplications."""

import math
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.models.backbones.base import Maps

Tiles = Float[Array, "36 tiles channels"]  # image by image
Kernel = TypeVar("Kernel", np.ndarray, Array)

INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def transform_kernel(kernel: Kernel) -> Kernel:
    """Takes a kernel from [3, 3, inputs, outputs] to [36, inputs, outputs]."""
    transformed: Any = np.kron(KERNEL, KERNEL).astype(np.float32) @ kernel.reshape(9, -1)
    return transformed.reshape(36, *kernel.shape[2:])


def convolve(x: Maps, kernel: Float[Array, "36 inputs outputs"]) -> Maps:
    """Returns the convolution with stride 1 and one pixel of zero padding."""
    return from_tiles(to_tiles(x) @ kernel, *x.shape[1:3])


def to_tiles(x: Maps) -> Tiles:
    _, height, width, channels = x.shape
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    x = jnp.pad(x, ((0, 0), (1, 4 * down + 1 - height), (1, 4 * across + 1 - width), (0, 0)))
    rows = jnp.stack(_combine([x[:, i : i + 4 * down - 3 : 4] for i in range(6)]))
    tiles = jnp.stack(_combine([rows[..., j : j + 4 * across - 3 : 4, :] for j in range(6)]), 1)
    return tiles.reshape(36, -1, channels)


def from_tiles(products: Tiles, height: int, width: int) -> Maps:
    down, across, channels = math.ceil(height / 4), math.ceil(width / 4), products.shape[2]
    y = jnp.asarray(np.kron(OUTPUT, OUTPUT), products.dtype) @ products.reshape(36, -1)
    y = y.reshape(4, 4, -1, down, across, channels).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(-1, 4 * down, 4 * across, channels)[:, :height, :width]


def _combine(parts: list[Array]) -> list[Array]:
    """Returns INPUT @ parts as sums that skip the zeros, and that XLA fuses with the slicing."""
    terms = ([int(c) * part for c, part in zip(row, parts, strict=True) if c] for row in INPUT)
    return [sum(rest, first) for first, *rest in terms]
