"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016): a quarter of the multiplications."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.models.backbones.base import Maps

Tiles = Float[Array, "36 tiles channels"]  # image by image
Kernel = TypeVar("Kernel", np.ndarray, Array)

# The points at which it evaluates polynomials, besides infinity. These magnify rounding a third as
# much as the usual 0, ±1 and ±2, which is what lets the products take bfloat16.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])


def _evaluation(coefficients: int) -> Float[np.ndarray, "6 coefficients"]:
    at_infinity = np.eye(coefficients)[-1]
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), at_infinity])


KERNEL = _evaluation(3)
OUTPUT = _evaluation(4).T
INPUT = np.linalg.inv(_evaluation(6)).T.round(12)


def transform_kernel(kernel: Kernel) -> Kernel:
    """Takes a kernel from [3, 3, inputs, outputs] to [36, inputs, outputs]."""
    transformed: Any = np.kron(KERNEL, KERNEL).astype(np.float32) @ kernel.reshape(9, -1)
    return transformed.reshape(36, *kernel.shape[2:])


def to_tiles(x: Maps) -> Tiles:
    """Returns the tiles of a convolution with stride 1 and one pixel of zero padding."""
    below, right = (1 + -side % 4 for side in x.shape[1:3])
    return transform_tiles(jnp.pad(x, ((0, 0), (1, below), (1, right), (0, 0))))


def transform_tiles(x: Maps, finish: Callable[[Array], Array] = lambda part: part) -> Tiles:
    """Takes maps padded to whole tiles. XLA fuses `finish` with it, unlike a step after it."""
    _, height, width, channels = x.shape
    rows = jnp.stack(_combine([x[:, i : i + height - 5 : 4] for i in range(6)]))
    columns = _combine([rows[..., j : j + width - 5 : 4, :] for j in range(6)])
    return jnp.stack(list(map(finish, columns)), axis=1).reshape(36, -1, channels)


def from_tiles(products: Tiles, height: int, width: int) -> Maps:
    down, across, channels = math.ceil(height / 4), math.ceil(width / 4), products.shape[2]
    y = jnp.asarray(np.kron(OUTPUT, OUTPUT), products.dtype) @ products.reshape(36, -1)
    y = y.reshape(4, 4, -1, down, across, channels).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(-1, 4 * down, 4 * across, channels)[:, :height, :width]


def _combine(parts: list[Array]) -> list[Array]:
    """Returns INPUT @ parts as sums that skip the zeros, and that XLA fuses with the slicing."""
    terms = ([float(c) * part for c, part in zip(row, parts, strict=True) if c] for row in INPUT)
    return [sum(rest, first) for first, *rest in terms]
