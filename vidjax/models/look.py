"""Plain measurements of how a frame looks: the directions of its edges, its colour and sharpness.

Pretraining teaches a backbone to ignore these, since none changes what a picture shows. Yet they
are all that tells a camera's tilt, the exposure or the focus.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

Pictures = Float[Array, "*frames height width 3"]  # from 0 to 1
Grey = Float[Array, "*frames height width"]

_HARMONICS = 8  # of the distribution of the edges' directions
WIDTH = 2 * _HARMONICS + 8
_FLAT = 1e-4  # Edges that are weaker than this on average have no direction.


def measured(whole: Pictures, small: Pictures) -> Float[Array, "*frames width"]:
    """`small` has the same frames, at a size that leaves out noise and compression blocks."""
    dx, dy = _gradients(_grey(small))
    coarse = _mean(jnp.hypot(dx, dy))
    harmonics = _harmonics(dx, dy) / (coarse + _FLAT)
    fine = _mean(jnp.hypot(*_gradients(_grey(whole))))
    pixels = (-3, -2)
    parts = harmonics, small.mean(pixels), small.std(pixels), coarse, fine / (coarse + _FLAT)
    return jnp.concatenate(parts, axis=-1)


def _harmonics(dx: Grey, dy: Grey) -> Float[Array, "*frames 2*harmonics"]:
    """Returns the mean of strength x cos(2 n direction) for each n, and then those of the sines.

    An edge is the same after half a turn, so only even harmonics count. Each comes from turning
    the one before, which takes a fraction of the time and memory of computing the angles.
    """
    power = dx**2 + dy**2 + 1e-30  # never 0
    cos, sin = (dx**2 - dy**2) / power, 2 * dx * dy / power
    x, y = jnp.hypot(dx, dy), jnp.zeros_like(dx)
    cosines, sines = [], []
    for _ in range(_HARMONICS):
        x, y = x * cos - y * sin, x * sin + y * cos
        cosines.append(_mean(x))
        sines.append(_mean(y))
    return jnp.concatenate(cosines + sines, axis=-1)


def _grey(pictures: Pictures) -> Grey:
    """XLA takes several times as long over a mean along so short an axis."""
    return (pictures[..., 0] + pictures[..., 1] + pictures[..., 2]) / 3


def _mean(values: Grey) -> Float[Array, "*frames 1"]:
    return values.mean(axis=(-2, -1))[..., None]


def _gradients(grey: Grey) -> tuple[Grey, Grey]:
    """Returns Scharr's derivatives in x and y, which favour no direction, without the border."""
    across, down = grey[..., 2:] - grey[..., :-2], grey[..., 2:, :] - grey[..., :-2, :]
    dx = 3 * across[..., :-2, :] + 10 * across[..., 1:-1, :] + 3 * across[..., 2:, :]
    dy = 3 * down[..., :-2] + 10 * down[..., 1:-1] + 3 * down[..., 2:]
    return dx / 32, dy / 32
