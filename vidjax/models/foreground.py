"""What moves in a clip: where it is in each frame, and the backbone's features of it.

A backbone's own features describe the whole scene. They say little of a small figure at its side,
and nothing of where that figure is.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from vidjax.data.batches import Clips, Features
from vidjax.models import look
from vidjax.models.backbones.base import first_frames

Energy = Float[Array, "clips frames side side"]
MomentMaps = Float[Array, "clips moments height width channels"]

GEOMETRY = 5  # numbers for each frame: the centre and the spread in x and y, and the amount
_SIDE = 56  # pixels, at which frames are compared
_NOISE = 1e-6  # Where nothing moves, this energy makes the whole picture the foreground.


def appended(scene: Features, maps: MomentMaps, clips: Clips) -> Features:
    """Returns each moment's features of the scene and the foreground, its geometry and its look."""
    pictures = clips.frames.astype(jnp.float32) / 255
    small = jax.image.resize(pictures, (*clips.mask.shape, _SIDE, _SIDE, 3), "linear")
    energy = _energy(small, clips.mask)
    firsts = first_frames(scene.mask.shape[1], clips.mask.shape[1])
    looks = look.measured(pictures[:, firsts], small[:, firsts])
    parts = scene.values, _pooled(maps, energy), _geometry(energy[:, firsts]), looks
    return scene._replace(values=jnp.concatenate(parts, axis=-1))


def widths(features: int) -> tuple[int, int, int, int]:
    """Returns the widths of the four parts of what `appended` gives."""
    of_backbone = features - GEOMETRY - look.WIDTH
    channels = of_backbone // 2
    return of_backbone - channels, channels, GEOMETRY, look.WIDTH


def _energy(small: look.Pictures, mask: Bool[Array, "clips frames"]) -> Energy:
    """Returns how far each pixel is from its mean over the clip, squared. Padding has none."""
    is_real = mask[..., None, None, None]
    count = jnp.maximum(is_real.sum(axis=1, keepdims=True), 1)
    background = jnp.where(is_real, small, 0).sum(axis=1, keepdims=True) / count
    return jnp.square(jnp.where(is_real, jnp.abs(small - background), 0).mean(axis=-1))


def _pooled(maps: MomentMaps, energy: Energy) -> Float[Array, "clips moments channels"]:
    """Averages the maps over the picture, each cell weighted by how much moves in it."""
    clips, _, height, width, _ = maps.shape
    weights = jax.image.resize(energy.sum(axis=1), (clips, height, width), "linear") + _NOISE
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    return jnp.einsum("bthwc,bhw->btc", maps, weights)


def _geometry(energy: Energy) -> Float[Array, "clips frames 5"]:
    shares = (energy + _NOISE) / (energy + _NOISE).sum(axis=(2, 3), keepdims=True)
    along_x_and_y = jnp.stack([shares.sum(axis=2), shares.sum(axis=3)], axis=2)
    places = jnp.linspace(-1, 1, _SIDE)
    centre = (along_x_and_y * places).sum(axis=-1)
    spread = jnp.sqrt((along_x_and_y * jnp.square(places - centre[..., None])).sum(axis=-1))
    amount = jnp.sqrt(energy.mean(axis=(2, 3)))
    return jnp.concatenate([centre, spread, amount[..., None]], axis=-1)
