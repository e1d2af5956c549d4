"""Maps of how each frame of a fall differs from the others, and views of them.

The clips lie along the last axis. Every slice, gather and transpose then moves whole SIMD vectors.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from vidjax.models.heads.base import Mask

Planes = Float[Array, "3 frames height width clips"]
Map = Float[Array, "frames height width clips"]

COUNT = 4
_FAINT = 0.02  # a change of this size, on a scale from 0 to 1, may be noise
_MOST_SHIFT, _MOST_ZOOM = 0.07, 0.15  # as shares of the picture's side


def planes(frames: UInt8[Array, "clips frames height width 3"]) -> Planes:
    clips_last = jax.lax.optimization_barrier(frames.reshape(len(frames), -1).T)
    return jnp.moveaxis(clips_last.reshape(*frames.shape[1:], -1), 3, 0) / 255


def random_view(key: PRNGKeyArray, rgb: Planes) -> Planes:
    """Shifts and zooms all the clips alike, and mirrors them half of the time."""
    flip_key, zoom_key, shift_key = jax.random.split(key, 3)
    mirror = jax.random.rademacher(flip_key, ())
    zoom = 1 + _MOST_ZOOM * jax.random.uniform(zoom_key, minval=-1)
    shifts = _MOST_SHIFT * jax.random.uniform(shift_key, (2,), minval=-1)

    def nearest(size: int, step: Array, shift: Array) -> Array:
        from_middle = jnp.arange(size) - (size - 1) / 2
        places = step * from_middle + (size - 1) / 2 + shift * size
        return jnp.clip(jnp.round(places), 0, size - 1).astype(int)

    rows = nearest(rgb.shape[2], zoom, shifts[0])
    columns = nearest(rgb.shape[3], mirror * zoom, shifts[1])
    return jax.lax.optimization_barrier(rgb[:, :, rows[:, None], columns])


def change_maps(rgb: Planes, mask: Mask) -> list[Map]:
    """Returns the shading of what has moved, and the change from three other frames.

    Those are the first, the last and the one before. So a thing that falls and comes to rest is
    outlined against the background at both ends, however far apart the frames are.
    """
    real = mask.T[:, None, None]
    final = jnp.maximum(real.sum(axis=0, keepdims=True) - 1, 0)
    first, before = rgb[:, :1], rgb[:, np.maximum(np.arange(len(real)) - 1, 0)]
    last = jax.lax.optimization_barrier(jnp.take_along_axis(rgb, final[None], 1, mode="clip"))
    contrast = jnp.sqrt(_squared_distance(first, last).mean(axis=(0, 1, 2))) + _FAINT

    def change(other: Array) -> Array:
        return 1 - contrast / (contrast + jnp.sqrt(_squared_distance(rgb, other)))

    grey = (rgb[0] + rgb[1] + rgb[2]) / 3
    padded = jnp.pad(grey, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="edge")
    around = padded[:, 1:-1, 2:] + padded[:, 1:-1, :-2] + padded[:, 2:, 1:-1] + padded[:, :-2, 1:-1]
    ridge = 4 * grey - around
    since_start = change(first)
    shading = since_start * ridge / (jnp.abs(ridge) + 0.3 * grey + _FAINT)
    changes = [3 * each - 0.6 for each in (since_start, change(last), change(before))]
    return [jnp.where(real, each, 0) for each in (4 * shading, *changes)]


def patches(x: Map, frames: int, side: int) -> Float[Array, "values moments rows columns clips"]:
    """Returns each block of so many frames and pixels a side as one vector."""
    length, height, width, clips = x.shape
    moments, rows, columns = length // frames, height // side, width // side
    x = jax.lax.optimization_barrier(x)  # Fused with the transpose, a map is not vectorised.
    blocks = x.reshape(moments, frames, rows, side, columns, side, clips)
    return blocks.transpose(1, 3, 5, 0, 2, 4, 6).reshape(-1, moments, rows, columns, clips)


def _squared_distance(a: Array, b: Array) -> Map:
    """Sums over the colours, spelled out so that XLA fuses it with its neighbours."""
    red, green, blue = ((a[colour] - b[colour]) ** 2 for colour in range(3))
    return red + green + blue
