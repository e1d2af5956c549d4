"""Drawing triangles with a depth test, with work in proportion to the area that they cover."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

TILE = 4  # pixels a side
TILES_AT_ONCE = 1024
# A pixel holds its depth above its shade in one integer, so keeping the least is the depth test.
DEPTH_BITS, SHADE_BITS = 16, 14

_LEVELS, _EMPTY = 2**DEPTH_BITS - 1, jnp.iinfo(jnp.int32).max
# Lets neighbours overlap by a hair, so that rounding opens no pinholes along a shared edge.
_OVERLAP = 1e-3


def rasterize(
    corners: Float[Array, "3 triangles 3"],
    values: Float[Array, "values triangles 3"],
    shader: Callable[..., Int[Array, "..."]],
    size: int,
) -> tuple[Int[Array, "size size"], Float[Array, "size size"]]:
    """Returns the shade and 1 / depth of the nearest triangle at each pixel; the latter 0 for none.

    `corners` holds column, row and 1 / depth. The `values` at the corners are interpolated in
    perspective, and `shader` turns them into an integer of SHADE_BITS.

    Every triangle lists the tiles that its bounding box touches, and one loop works through the
    joined lists, so a triangle of any size is drawn whole.
    """
    tiles = math.ceil(size / TILE)
    first = jnp.clip(jnp.ceil(corners[:2].min(-1)) // TILE, 0, tiles - 1).astype(jnp.int32)
    last = jnp.clip(corners[:2].max(-1) // TILE, 0, tiles - 1).astype(jnp.int32)
    across, down = jnp.maximum(last - first + 1, 1)
    ends = jnp.cumsum(across * down)
    boxes = jnp.stack([*first, across, ends - across * down], axis=-1)

    near, span = corners[2].max(), jnp.ptp(corners[2]) + 1e-9
    weights = jnp.broadcast_to(jnp.eye(3)[:2, None], (2, *corners.shape[1:]))
    # Divided by depth, values vary linearly on the screen.
    planes = _planes(corners, jnp.concatenate([weights, corners[2:], values * corners[2]]))
    within_row, within_column = jnp.divmod(jnp.arange(TILE * TILE), TILE)

    def draw(batch: Array, pixels: Array) -> Array:
        item = batch * TILES_AT_ONCE + jnp.arange(TILES_AT_ONCE)
        # An item's triangle is the number of lists that have ended by then.
        endings = jnp.zeros_like(item).at[jnp.maximum(ends - item[0], 0)].add(1, mode="drop")
        item, triangle = jnp.minimum(item, ends[-1] - 1), jnp.cumsum(endings)
        left, top, width, start = jnp.take(boxes, triangle, axis=0, mode="clip").T
        tile_row, tile_column = top + (item - start) // width, left + (item - start) % width
        row = TILE * tile_row[:, None] + within_row
        column = TILE * tile_column[:, None] + within_column
        here = jnp.take(planes, triangle, axis=0, mode="clip").transpose(1, 2, 0)[..., None]
        u, v, nearness, *rest = (a * column + b * row + c for a, b, c in here)
        inside = (u >= -_OVERLAP) & (v >= -_OVERLAP) & (u + v <= 1 + _OVERLAP)
        depth = jnp.clip((near - nearness) * (_LEVELS / span), 0, _LEVELS).astype(jnp.int32)
        pixel = depth << SHADE_BITS | shader(*(value * (1 / nearness) for value in rest))
        return pixels.at[tile_row * tiles + tile_column].min(jnp.where(inside, pixel, _EMPTY))

    empty = jnp.full((tiles * tiles, TILE * TILE), _EMPTY)
    rounds = (ends[-1] + TILES_AT_ONCE - 1) // TILES_AT_ONCE
    pixels = jax.lax.fori_loop(0, rounds, draw, empty)
    pixels = pixels.reshape(tiles, tiles, TILE, TILE).swapaxes(1, 2).reshape(tiles * TILE, -1)
    pixels = pixels[:size, :size]
    nearness = near - (pixels >> SHADE_BITS) * (span / _LEVELS)
    return pixels & (2**SHADE_BITS - 1), jnp.where(pixels == _EMPTY, 0, nearness)


def _planes(
    corners: Float[Array, "3 triangles 3"], values: Float[Array, "values triangles 3"]
) -> Float[Array, "triangles values 3"]:
    """Returns (a, b, c) such that a * column + b * row + c takes the `values` at the corners."""
    x, y = corners[0], corners[1]
    x1, x2, y1, y2 = x[:, 1] - x[:, 0], x[:, 2] - x[:, 0], y[:, 1] - y[:, 0], y[:, 2] - y[:, 0]
    v1, v2 = values[..., 1] - values[..., 0], values[..., 2] - values[..., 0]
    area = x1 * y2 - x2 * y1
    a, b = (v1 * y2 - v2 * y1) / area, (v2 * x1 - v1 * x2) / area
    return jnp.stack([a.T, b.T, (values[..., 0] - a * x[:, 0] - b * y[:, 0]).T], axis=-1)
