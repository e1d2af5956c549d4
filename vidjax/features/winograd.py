"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016): a quarter of the multiplications."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.models.backbones.base import Maps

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


def transform_kernel(
    kernel: Float[np.ndarray, "3 3 inputs outputs"],
) -> Float[np.ndarray, "36 inputs outputs"]:
    transformed = np.kron(KERNEL, KERNEL).astype(np.float32) @ kernel.reshape(9, -1)
    return transformed.reshape(36, *kernel.shape[2:])


def convolve(x: Maps, kernel: Float[Array, "36 inputs outputs"]) -> Maps:
    """Returns the convolution with stride 1 and one pixel of zero padding."""
    images, height, width, channels = x.shape
    down, across = -(-height // 4), -(-width // 4)
    x = jnp.pad(x, ((0, 0), (1, 4 * down + 1 - height), (1, 4 * across + 1 - width), (0, 0)))
    rows = jnp.stack(_combine([x[:, i : i + 4 * down - 3 : 4] for i in range(6)]))
    tiles = jnp.stack(_combine([rows[..., j : j + 4 * across - 3 : 4, :] for j in range(6)]), 1)
    products = tiles.reshape(36, -1, channels) @ kernel
    y = jnp.asarray(np.kron(OUTPUT, OUTPUT), x.dtype) @ products.reshape(36, -1)
    y = y.reshape(4, 4, images, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(images, 4 * down, 4 * across, -1)[:, :height, :width]


def _combine(parts: list[Array]) -> list[Array]:
    """Returns INPUT @ parts as sums that skip the zeros, and that XLA fuses with the slicing."""
    terms = ([int(c) * part for c, part in zip(row, parts, strict=True) if c] for row in INPUT)
    return [sum(rest, first) for first, *rest in terms]
