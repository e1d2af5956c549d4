"""Maps of how a clip moves, which say nothing of its colours or of a still background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from vidjax.data.batches import Clips
from vidjax.models.backbones.base import Volumes
from vidjax.models.heads.base import Mask

# With the maps first, the long axes are left for SIMD lanes.
Maps = Float[Array, "maps clips frames height width"]

COUNT = 4
USUAL_INTERVAL = 1 / 16  # seconds between frames, by which intervals are scaled
_FAINT = 0.01  # a change of this size, on a scale from 0 to 1, may be noise


def intervals(times: Float[Array, "clips frames"], mask: Mask) -> Float[Array, "clips frames"]:
    """Returns the time since the frame before, in usual intervals; 1 where there is none."""
    since = jnp.diff(times, axis=1, prepend=times[:, :1]) / USUAL_INTERVAL
    return jnp.where(mask & (since > 0), since, 1)


def motion_maps(clips: Clips) -> Maps:
    """Returns the normal flow across and down, the change, and the departure from the mean."""
    real = clips.mask[..., None, None]
    frames = jnp.maximum(clips.mask.sum(axis=1), 1)[:, None, None, None]
    rgb = jnp.where(real, jnp.moveaxis(jnp.asarray(clips.frames), -1, 0) / 255, 0)
    departure = rgb - rgb.sum(axis=2, keepdims=True) / frames
    energy = _dot(departure, departure)
    spread = jnp.where(real, energy, 0).mean(axis=(2, 3), keepdims=True).sum(axis=1, keepdims=True)
    contrast = jnp.sqrt(spread / frames) + _FAINT

    padded = jnp.pad(rgb, [(0, 0), (0, 0), (1, 0), (1, 1), (1, 1)], mode="edge")
    change = rgb - padded[:, :, :-1, 1:-1, 1:-1]
    across = padded[:, :, 1:, 1:-1, 2:] - padded[:, :, 1:, 1:-1, :-2]
    down = padded[:, :, 1:, 2:, 1:-1] - padded[:, :, 1:, :-2, 1:-1]
    texture = _dot(across, across) + _dot(down, down) + _dot(change, change) + 0.1 * contrast**2
    scale = 4 / (texture * intervals(clips.times, clips.mask)[..., None, None])

    def squashed(squared: Array) -> Array:
        return 2 - 3 * contrast / (contrast + jnp.sqrt(squared))

    flows = [scale * _dot(gradient, change) for gradient in (across, down)]
    return jnp.where(real, jnp.stack([*flows, squashed(_dot(change, change)), squashed(energy)]), 0)


def patches(x: Maps, frames: int, side: int) -> Volumes:
    """Returns each block of so many frames and pixels a side as one vector."""
    gaps = [(0, -size % part) for size, part in zip(x.shape[2:], (frames, side, side), strict=True)]
    x = jnp.pad(x, [(0, 0), (0, 0), *gaps])
    count, clips, length, height, width = x.shape
    moments, rows, columns = length // frames, height // side, width // side
    blocks = x.reshape(count, clips, moments, frames, rows, side, columns, side)
    by_place = blocks.transpose(1, 2, 4, 6, 0, 3, 5, 7)
    return by_place.reshape(*by_place.shape[:4], -1)


def mirror_and_shift(key: PRNGKeyArray, maps: Maps) -> Maps:
    """Mirrors half of the clips, and moves them all by up to a sixteenth of the frame."""
    flip_key, shift_key = jax.random.split(key)
    max_shift = maps.shape[-1] // 16
    # The first map is the flow across the picture, which a mirror reverses.
    mirrored = maps[..., ::-1] * jnp.array([-1] + [1] * (COUNT - 1))[:, None, None, None, None]
    maps = jnp.where(jax.random.bernoulli(flip_key, shape=(maps.shape[1], 1, 1, 1)), mirrored, maps)
    shift = jax.random.randint(shift_key, (2,), -max_shift, max_shift + 1)
    return jnp.roll(maps, shift, axis=(3, 4))


def _dot(a: Float[Array, "3 ..."], b: Float[Array, "3 ..."]) -> Float[Array, "..."]:
    """Sums over the colours, spelled out so that XLA fuses it with its neighbours."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
