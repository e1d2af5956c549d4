"""Products, convolutions and attention in the forms that XLA runs fastest on a CPU.

Values stay in float32 throughout. In bfloat16 only the factors of a product are rounded, since XLA
uses the CPU's bfloat16 instructions for such products alone. None of this has gradients.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.lax import bitcast_convert_type as bitcast
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, UInt16

from vidjax.models import convolution, precision, winograd
from vidjax.models.attention import Heads, Mask
from vidjax.models.backbones.base import Maps
from vidjax.models.convolution import Padding

_TILES_AT_ONCE = 400  # of Winograd's convolution, which then stay in a core's cache
_SCORES_AT_ONCE = 400_000  # of attention, likewise
_MASKED = -(2.0**20)  # a score whose weight is nil
_ROUNDER = 1.5 * 2**23  # Adding it leaves a float32's nearest integer in the low bits.


def product(subscripts: str, x: Float[Array, "..."], y: Float[Array, "..."]) -> Float[Array, "..."]:
    """Returns `jnp.einsum` in float32, with x rounded to the type of y.

    Any transposing must be left to the subscripts, or XLA falls back on a float32 product.
    """
    x = rounded(x, y.dtype)
    if not precision.cpu_has_bfloat16():
        x, y = x.astype(jnp.float32), y.astype(jnp.float32)
    return jnp.einsum(subscripts, x, y, preferred_element_type=jnp.float32)


def rounded(x: Float[Array, "..."], dtype: DTypeLike) -> Float[Array, "..."]:
    """Returns float32 values in float32 or bfloat16, thrice as fast as `astype`."""
    return x if x.dtype == dtype else bitcast(_upper_half(x), jnp.bfloat16)


def _upper_half(x: Float[Array, "..."]) -> UInt16[Array, "..."]:
    """Returns the bits of the nearest bfloat16."""
    return ((bitcast(x, jnp.uint32) + 0x8000) >> 16).astype(jnp.uint16)


def convolve_by_patches(
    x: Maps, kernel: Float[Array, "height width inputs outputs"], stride: int, padding: Padding
) -> Maps:
    """Returns a convolution as one product, with a row for each place of the kernel."""
    height, width, _, outputs = kernel.shape
    if kernel.dtype == jnp.bfloat16:
        x = _upper_half(x)  # XLA would widen bfloat16 again to move it.
    x = convolution.patches(x, (height, width), (stride, stride), padding)
    patches = bitcast(x.reshape(-1, x.shape[-1]), kernel.dtype)
    return product("pi,io->po", patches, kernel.reshape(-1, outputs)).reshape(*x.shape[:3], -1)


def convolve_by_winograd(
    x: Maps, kernel: Float[Array, "36 inputs outputs"], padding: Padding
) -> Maps:
    """Returns a 3x3 convolution with stride 1, computed a band of rows at a time."""
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    images, height, width = len(x), x.shape[1] - 2, x.shape[2] - 2
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    bands = min(math.ceil(images * down * across / _TILES_AT_ONCE), down)
    rows = 4 * math.ceil(down / bands)
    bands = math.ceil(height / rows)
    padded = jnp.pad(x, ((0, 0), (0, bands * rows - height), (0, 4 * across - width), (0, 0)))

    def convolve_band(top: Int[Array, ""] | int) -> Maps:
        band = jax.lax.dynamic_slice_in_dim(padded, top, rows + 2, axis=1)
        tiles = winograd.transform_tiles(band, partial(rounded, dtype=kernel.dtype))
        return winograd.from_tiles(product("kti,kio->kto", tiles, kernel), rows, width)

    if bands == 1:
        return convolve_band(0)[:, :height]
    y = jax.lax.map(convolve_band, rows * jnp.arange(bands))
    return y.swapaxes(0, 1).reshape(images, bands * rows, width, -1)[:, :height]


def attend(query: Heads, key: Heads, value: Heads, mask: Mask | None, dtype: DTypeLike) -> Heads:
    """Returns attention, computed for a few heads at a time."""
    images, queries, heads, width = query.shape
    query *= math.log2(math.e) / math.sqrt(width)  # so that the softmax can take powers of two

    def attend_one(parts: tuple[Array, ...]) -> Float[Array, "queries width"]:
        image, own_query, own_key, own_value = parts
        scores = product("qc,kc->qk", own_query, rounded(own_key, dtype))
        if mask is not None:
            scores = jnp.where(jnp.asarray(mask)[image % len(mask)], scores, _MASKED)
        weights = _exp2(scores, -scores.max(axis=-1, keepdims=True).astype(jnp.int32))
        totals = weights @ jnp.ones((weights.shape[-1], 1))
        return product("qk,kc->qc", weights, rounded(own_value, dtype)) / totals

    flat = [part.swapaxes(1, 2).reshape(images * heads, -1, width) for part in (query, key, value)]
    at_once = largest_divisor(images * heads, _SCORES_AT_ONCE // (queries * key.shape[1]))
    attended = jax.lax.map(
        attend_one,
        (jnp.arange(images * heads) // heads, *flat),
        batch_size=at_once if at_once > 1 else None,
    )
    return attended.reshape(images, heads, queries, width).swapaxes(1, 2)


def largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, max(most, 1) + 1) if number % divisor == 0)


def _exp2(x: Float[Array, "..."], shift: Int[Array, "..."]) -> Float[Array, "..."]:
    """Returns 2 ** (x + shift) to within 2e-7 of itself, four times as fast as XLA's own."""
    whole = bitcast(x + _ROUNDER, jnp.int32) - bitcast(_ROUNDER, jnp.int32)
    fraction = x - whole.astype(jnp.float32)
    series = jnp.zeros_like(x)
    for order in reversed(range(7)):  # Taylor's, by Horner's rule
        series = series * fraction + math.log(2) ** order / math.factorial(order)
    exponent_bits = jnp.maximum(whole + shift + 127, 0) << 23
    return series * bitcast(exponent_bits, jnp.float32)
