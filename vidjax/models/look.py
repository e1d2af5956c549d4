"""Plain measurements of how a frame looks: the directions of its edges, its colour and sharpness.

Pretraining teaches a backbone to ignore these, since none changes what a picture shows. Yet they
are all that tells a camera's tilt, the exposure or the focus.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

Pictures = Float[Array, "*frames height width 3"]  # from 0 to 1

_HARMONICS = 8  # of the distribution of the edges' directions
WIDTH = 2 * _HARMONICS + 8
_FLAT = 1e-4  # Edges that are weaker than this on average have no direction.


def measured(whole: Pictures, small: Pictures) -> Float[Array, "*frames width"]:
    """`small` has the same frames, at a size that leaves out noise and compression blocks."""
    dx, dy = _gradients(small.mean(axis=-1))
    strengths, directions = jnp.hypot(dx, dy)[..., None], jnp.arctan2(dy, dx)[..., None]
    # An edge is the same after half a turn, so only even harmonics count.
    phases = 2 * jnp.arange(1, _HARMONICS + 1) * directions
    waves = jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], axis=-1)
    pixels = (-3, -2)
    coarse = strengths.mean(pixels)
    harmonics = (strengths * waves).mean(pixels) / (coarse + _FLAT)
    fine = jnp.hypot(*_gradients(whole.mean(axis=-1)))[..., None].mean(pixels)
    parts = harmonics, small.mean(pixels), small.std(pixels), coarse, fine / (coarse + _FLAT)
    return jnp.concatenate(parts, axis=-1)


def _gradients(grey: Float[Array, "*frames height width"]) -> tuple[Array, Array]:
    """Returns Scharr's derivatives in x and y, which favour no direction, without the border."""
    across, down = grey[..., 2:] - grey[..., :-2], grey[..., 2:, :] - grey[..., :-2, :]
    dx = 3 * across[..., :-2, :] + 10 * across[..., 1:-1, :] + 3 * across[..., 2:, :]
    dy = 3 * down[..., :-2] + 10 * down[..., 1:-1] + 3 * down[..., 2:]
    return dx / 32, dy / 32
