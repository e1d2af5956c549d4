"""A perspective camera that keeps its subject in view."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.cloth.vectors import Vectors, dot, unit

FOCAL_LENGTH = 3.0  # in half picture widths: a field of view of 37 degrees
FILL = 0.95  # how much of the picture the subject may take


class Camera(NamedTuple):
    eye: Float[Array | np.ndarray, " 3"]
    axes: Float[Array | np.ndarray, "3 3"]  # rows: right, down, forward
    focal_length: float = FOCAL_LENGTH


def axes(azimuth: float, elevation: float) -> Float[np.ndarray, "3 3"]:
    """Returns the axes of a camera that stands in that direction, in degrees, from its subject."""
    around, up = np.radians([azimuth, elevation])
    forward = -np.array([np.sin(around) * np.cos(up), np.sin(up), np.cos(around) * np.cos(up)])
    right = np.array([np.cos(around), 0, -np.sin(around)])
    return np.array([right, np.cross(forward, right), forward], np.float32)


def aimed(
    target: Float[np.ndarray, " 3"],
    azimuth: float,
    elevation: float,
    distance: float,
    focal_length: float = FOCAL_LENGTH,
) -> Camera:
    """Returns a camera that looks at the target from that direction and distance."""
    turned = axes(azimuth, elevation)
    return Camera(target - distance * turned[2], turned, focal_length)


def framing(points: Float[Array, "3 points"], azimuth: float, elevation: float) -> Camera:
    """Returns the nearest camera that sees all the points from that direction."""
    turned = axes(azimuth, elevation)
    local = _rotate(turned, points)
    # Slide the four planes that bound the view inwards until each touches a point.
    slope = FILL / FOCAL_LENGTH
    high = (local[:2] - slope * local[2]).max(axis=1)
    low = (local[:2] + slope * local[2]).min(axis=1)
    eye = jnp.append((high + low) / 2, (low - high).min() / (2 * slope))
    return Camera(_rotate(turned.T, eye), turned)


@functools.partial(jax.jit, static_argnames="size")
def project(
    camera: Camera, points: Float[Array, "3 points"], size: int
) -> Float[Array, "3 points"]:
    """Returns column, row and 1 / depth. Pixel centres lie on whole numbers."""
    x, y, depth = _rotate(camera.axes, points - camera.eye[:, None])
    scale, centre = camera.focal_length * size / 2 / depth, (size - 1) / 2
    return jnp.stack([centre + scale * x, centre + scale * y, 1 / depth])


@functools.partial(jax.jit, static_argnames="size")
def rays(camera: Camera, size: int) -> Float[Array, "3 size size"]:
    """Returns the unit direction in which each pixel looks."""
    row, column = (jnp.indices((size, size)) - (size - 1) / 2) / (size / 2)
    forward = jnp.full_like(row, camera.focal_length)
    return unit(_rotate(camera.axes.T, jnp.stack([column, row, forward])))


def _rotate(rows: Float[Array | np.ndarray, "3 3"], points: Vectors) -> Vectors:
    # Not a matrix product, which GPUs round to ten bits by default.
    return jnp.stack([dot(row, points) for row in jnp.asarray(rows)])
