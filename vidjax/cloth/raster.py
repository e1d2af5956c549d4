"""Finding the nearest triangle at each pixel, with work in proportion to the area covered."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

TILE = 4  # pixels a side
TILES_AT_ONCE = 512

_EMPTY = jnp.iinfo(jnp.int32).max
# Lets neighbours overlap by a hair, so that rounding opens no pinholes along a shared edge.
_OVERLAP = 1e-3


def plane(
    corners: Float[Array, "3 triangles 3"], values: Float[Array, "... triangles 3"]
) -> Float[Array, "... 3 triangles"]:
    """Returns (a, b, c) such that a * column + b * row + c takes the `values` at the corners."""
    x, y = corners[0], corners[1]
    x1, x2, y1, y2 = x[:, 1] - x[:, 0], x[:, 2] - x[:, 0], y[:, 1] - y[:, 0], y[:, 2] - y[:, 0]
    v1, v2 = values[..., 1] - values[..., 0], values[..., 2] - values[..., 0]
    area = x1 * y2 - x2 * y1
    a, b = (v1 * y2 - v2 * y1) / area, (v2 * x1 - v1 * x2) / area
    return jnp.stack([a, b, values[..., 0] - a * x[:, 0] - b * y[:, 0]], axis=-2)


def rasterize(
    corners: Float[Array, "3 triangles 3"], size: int
) -> tuple[Int[Array, "size size"], Bool[Array, "size size"]]:
    """Returns each pixel's nearest triangle, and whether it has one.

    `corners` holds column, row and 1 / depth. Every triangle lists the tiles that its bounding box
    touches, and one loop works through the joined lists, so a triangle of any size is drawn whole.
    """
    count, tiles = corners.shape[1], -(-size // TILE)
    first = jnp.clip(jnp.ceil(corners[:2].min(-1)) // TILE, 0, tiles - 1).astype(jnp.int32)
    last = jnp.clip(corners[:2].max(-1) // TILE, 0, tiles - 1).astype(jnp.int32)
    across, down = jnp.maximum(last - first + 1, 1)
    ends = jnp.cumsum(across * down)
    boxes = jnp.stack([*first, across, ends - across * down], axis=-1)

    # Depth fills the high bits of a key and the triangle the low ones: the least is the nearest.
    id_bits = (count - 1).bit_length()
    near, far = corners[2].max(), corners[2].min()
    levels = 2 ** min(30 - id_bits, 20)
    depth = (near - corners[2]) / (near - far + 1e-12) * levels
    weights = jnp.broadcast_to(jnp.eye(3)[:2, None], (2, count, 3))
    planes = plane(corners, jnp.concatenate([weights, depth[None]])).reshape(9, count).T
    within_row, within_column = jnp.divmod(jnp.arange(TILE * TILE), TILE)

    def draw(batch: Array, keys: Array) -> Array:
        item = jnp.minimum(batch * TILES_AT_ONCE + jnp.arange(TILES_AT_ONCE), ends[-1] - 1)
        triangle = jnp.searchsorted(ends, item, side="right", method="scan_unrolled")
        left, top, width, start = boxes[triangle].T
        tile_row, tile_column = top + (item - start) // width, left + (item - start) % width
        row = TILE * tile_row[:, None] + within_row
        column = TILE * tile_column[:, None] + within_column
        u, v, z = (a * column + b * row + c for a, b, c in planes[triangle].T.reshape(3, 3, -1, 1))
        inside = (u >= -_OVERLAP) & (v >= -_OVERLAP) & (u + v <= 1 + _OVERLAP)
        key = jnp.clip(z, 0, levels).astype(jnp.int32) << id_bits | triangle[:, None]
        return keys.at[tile_row * tiles + tile_column].min(jnp.where(inside, key, _EMPTY))

    empty = jnp.full((tiles * tiles, TILE * TILE), _EMPTY)
    keys = jax.lax.fori_loop(0, -(-ends[-1] // TILES_AT_ONCE), draw, empty)
    keys = keys.reshape(tiles, tiles, TILE, TILE).swapaxes(1, 2).reshape(tiles * TILE, -1)
    keys = keys[:size, :size]
    covered = keys != _EMPTY
    return jnp.where(covered, keys & (2**id_bits - 1), 0), covered
