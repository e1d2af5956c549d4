"""2D convolutions as matrix products, whose gradients XLA computes far faster on a CPU."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models import winograd
from vidjax.models.backbones.base import Maps, windows

Kernel = Float[Array, "rows columns inputs outputs"]
Padding = Sequence[tuple[int, int]]  # before and after, down and then across

WINOGRAD_CHANNELS = 16  # With fewer inputs, its transforms cost more than they save.


def convolve(x: Maps, kernel: Kernel, strides: Sequence[int], padding: Padding) -> Maps:
    """Returns what `lax.conv_general_dilated` does."""
    *size, _, outputs = kernel.shape
    if _winograd_pays(x, kernel, strides, padding):
        products = winograd.to_tiles(x) @ winograd.transform_kernel(kernel)
        return winograd.from_tiles(products, *x.shape[1:3])
    return patches(x, size, strides, padding) @ kernel.reshape(-1, outputs)


def patches(x: Maps, size: Sequence[int], strides: Sequence[int], padding: Padding) -> Maps:
    """Returns, for each place of a kernel, all that it covers as channels."""
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    # One side at a time, since XLA fuses no concatenation of many parts.
    x = jnp.concatenate(windows(x, (1, size[1]), (1, strides[1])), axis=-1)
    return jnp.concatenate(windows(x, (size[0], 1), (strides[0], 1)), axis=-1)


def use_in(network: nnx.Module) -> None:
    """Has a network's ordinary 2D convolutions computed by `convolve`."""
    for _, node in nnx.iter_graph(network):
        if is_plain(node):
            node.conv_general_dilated = _for_flax


def is_plain(node: object) -> bool:
    """Says whether `node` is a convolution as `backbones.base.conv` makes them."""
    if not isinstance(node, nnx.Conv) or len(node.kernel_size) != 2:
        return False
    return (
        (node.feature_group_count, node.kernel_dilation, node.input_dilation) == (1, 1, 1)
        and node.mask is None
        and isinstance(node.strides, int)
        and np.shape(node.padding) == (2, 2)
    )


def _for_flax(x: Maps, kernel: Kernel, strides: Sequence[int], padding: Padding, **_: Any) -> Maps:
    # Tiles and patches take several times the maps' room, so the backward pass makes them again.
    return jax.checkpoint(functools.partial(convolve, strides=strides, padding=padding))(x, kernel)


def _winograd_pays(x: Maps, kernel: Kernel, strides: Sequence[int], padding: Padding) -> bool:
    images, height, width, inputs = x.shape
    applies = (*kernel.shape[:2], *strides, *padding) == (3, 3, 1, 1, (1, 1), (1, 1))
    # A kernel that trains is transformed in every step, which only enough tiles repay.
    tiles = images * math.ceil(height / 4) * math.ceil(width / 4)
    # The transforms would magnify the rounding of bfloat16.
    return applies and x.dtype == jnp.float32 and WINOGRAD_CHANNELS <= inputs <= 4 * tiles
