"""Shading the cloth, and the things around it."""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8, UInt32

from vidjax.cloth import raster
from vidjax.cloth.camera import Camera, framing, project, rays
from vidjax.cloth.mesh import Mesh
from vidjax.cloth.scenes import Scene
from vidjax.cloth.vectors import Scalars, Vectors, cross, dot, unit

LIGHT = np.array([-0.55, 0.6, 0.58], np.float32)
AMBIENT = 0.3
CHECKS = 4  # the printed pattern's repeats across the cloth
CLOTH_DARK, CLOTH_LIGHT = (0.8, 0.16, 0.14), (1.0, 0.86, 0.74)
SKY, FLOOR, BALL = (0.13, 0.16, 0.22), (0.36, 0.39, 0.44), (0.35, 0.6, 0.9)


class Backdrop(NamedTuple):
    """What stays the same through one video."""

    camera: Camera
    colour: UInt32[Array, "size size"]
    nearness: Float[Array, "size size"]  # 1 / depth


@functools.partial(jax.jit, static_argnames=("scene", "size"))
def backdrop(scene: Scene, path: Float[Array, "steps 3 particles"], size: int) -> Backdrop:
    """Places the camera, and traces the sphere and floor.

    The camera frames the scene's stage, and stands further back only for a cloth that leaves it.
    """
    stage = np.array(list(itertools.product(*scene.stage.T))).T
    camera = framing(
        jnp.hstack([stage, path.swapaxes(0, 1).reshape(3, -1)]), scene.azimuth, scene.elevation
    )
    ray = rays(camera, size)
    colour, distance = _column(SKY) * jnp.ones_like(ray), jnp.full((size, size), jnp.inf)
    if scene.sphere is not None:
        to_floor = jnp.where(ray[1] < 0, -camera.eye[1] / ray[1], jnp.inf)
        haze = jnp.exp(-((to_floor / (4 * scene.mesh.length)) ** 2))
        colour += haze * (_column(FLOOR) - colour)
        offset = _column(camera.eye) - _column(scene.sphere.centre)
        along = -dot(offset, ray)
        inside = along**2 - dot(offset, offset) + scene.sphere.radius**2
        to_ball = along - jnp.sqrt(jnp.maximum(inside, 0))
        ball = _column(BALL) * _brightness(unit(offset + to_ball * ray))
        colour, distance = (
            jnp.where(inside > 0, ball, colour),
            jnp.where(inside > 0, to_ball, to_floor),
        )
    return Backdrop(camera, _pack(colour), 1 / (distance * dot(camera.axes[2], ray)))


@functools.partial(jax.jit, static_argnames="mesh")
def render(
    mesh: Mesh, positions: Float[Array, "frames 3 particles"], behind: Backdrop
) -> UInt8[Array, "frames size size 4"]:
    """Returns red, green, blue and one unused byte."""
    # A CPU has room in its cache for one frame, while an accelerator takes them all at once.
    at_once = None if jax.default_backend() == "cpu" else len(positions)
    shade, nearness = jax.lax.map(lambda x: _draw(mesh, x, behind), positions, batch_size=at_once)
    light, check = (shade & 255) / 255, (shade >> 8) / 63
    cloth = _pack(
        (a + (b - a) * check) * light for a, b in zip(CLOTH_LIGHT, CLOTH_DARK, strict=True)
    )
    pixels = jnp.where(nearness > behind.nearness, cloth, behind.colour)
    return jax.lax.bitcast_convert_type(pixels, jnp.uint8)


def _draw(
    mesh: Mesh, positions: Float[Array, "3 particles"], behind: Backdrop
) -> tuple[Int[Array, "size size"], Float[Array, "size size"]]:
    size = len(behind.nearness)
    corners = project(behind.camera, positions, size)[:, mesh.triangles]
    # Each triangle is lit on the side that faces the camera, from its corners' smooth normals.
    normals, (x, y, _) = _normals(mesh, positions), corners - corners[..., :1]
    front = x[:, 1] * y[:, 2] < x[:, 2] * y[:, 1]
    lit_front, lit_back = (_brightness(n)[mesh.triangles] for n in (normals, -normals))
    light = jnp.where(front[:, None], lit_front, lit_back)
    return raster.rasterize(
        corners, jnp.concatenate([light[None], mesh.uv.T[:, mesh.triangles]]), _shade, size
    )


def _shade(light: Scalars, u: Scalars, v: Scalars) -> Int[Array, "..."]:
    """Returns the pattern in six bits, above the light in eight."""
    check = (_stripes(u) + _stripes(v)) / 2
    return (63 * check).astype(jnp.int32) << 8 | jnp.clip(255 * light, 0, 255).astype(jnp.int32)


def _pack(colour: Iterable[Scalars]) -> UInt32[Array, "..."]:
    """Returns a colour's bytes in one word, so that it is selected once, not for each channel."""
    red, green, blue = (jnp.clip(255 * part + 0.5, 0, 255).astype(jnp.int32) for part in colour)
    return (red | green << 8 | blue << 16).astype(jnp.uint32)


def _normals(mesh: Mesh, positions: Float[Array, "3 particles"]) -> Float[Array, "3 particles"]:
    down, across = jnp.gradient(positions.reshape(3, mesh.side, mesh.side), axis=(1, 2))
    return unit(cross(down, across)).reshape(3, -1)


def _brightness(normal: Vectors) -> Scalars:
    """Returns diffuse light that wraps round to the far side, so that folds show there too."""
    return AMBIENT + (1 - AMBIENT) * ((1 + dot(normal, jnp.asarray(LIGHT))) / 2) ** 2


def _stripes(coordinate: Scalars) -> Scalars:
    """Returns a square wave from 0 to 1, with edges soft enough not to shimmer."""
    phase = CHECKS * coordinate
    return jnp.clip(0.5 + 8 * (0.25 - jnp.abs(phase - jnp.floor(phase + 0.5))), 0, 1)


def _column(vector: tuple[float, ...] | Array) -> Float[Array, "3 1 1"]:
    return jnp.asarray(vector, jnp.float32)[:, None, None]
