"""Shading the cloth, and the things around it."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8, UInt32

from vidjax.cloth import raster
from vidjax.cloth.camera import Camera, axes, project, rays
from vidjax.cloth.mesh import Mesh, square
from vidjax.cloth.vectors import Scalars, Vectors, cross, dot, length, unit

CHECKS = 4  # the printed pattern's repeats across the cloth
SHADOW_SIZE = 48  # pixels a side, of the cloth as the sun sees it
SKY, FLOOR, BALL = (0.13, 0.16, 0.22), (0.36, 0.39, 0.44), (0.35, 0.6, 0.9)


Triple = Float[Array | np.ndarray, " 3"]


class Room(NamedTuple):
    """Light as in a room: from several sides, and dimmer where the cloth folds in."""

    lamps: Float[np.ndarray, "lamps 3"]  # the direction of each, times its strength
    gamma: float  # of the camera's response
    underside: float  # its brightness, over the top's
    occlusion: float  # how much a fold darkens its inside


class Sun(NamedTuple):
    """The lamp that casts shadows."""

    view: Camera
    darkness: float  # the share of the light that a shadow takes
    blur: Float[np.ndarray, "size half_size"]  # spreads shadows from every second pixel to all


class Look(NamedTuple):
    light: Triple  # the direction from which it comes
    ambient: float
    colours: Float[Array | np.ndarray, "2 3"]  # of the cloth, where its pattern is 0 and 1
    pattern: jax.tree_util.Partial  # from a place on the cloth (u, v) to a tone
    room: Room | None = None  # in place of the one light
    sun: Sun | None = None


class Ball(NamedTuple):
    centre: Triple
    radius: float
    colour: Triple


class Backdrop(NamedTuple):
    """What stays the same through one video."""

    camera: Camera
    look: Look
    colour: UInt32[Array, "size size"]
    nearness: Float[Array, "size size"]  # 1 / depth


def _checks(u: Scalars, v: Scalars) -> Scalars:
    # Square waves, with edges soft enough not to shimmer.
    across, down = (
        jnp.clip(0.5 + 8 * (0.25 - jnp.abs(phase - jnp.floor(phase + 0.5))), 0, 1)
        for phase in (CHECKS * u, CHECKS * v)
    )
    return (across + down) / 2


GINGHAM = Look(
    light=np.array([-0.55, 0.6, 0.58], np.float32),
    ambient=0.3,
    colours=np.array([(1.0, 0.86, 0.74), (0.8, 0.16, 0.14)], np.float32),
    pattern=jax.tree_util.Partial(_checks),
)


def studio(camera: Camera, azimuth: float, ball_radius: float, size: int) -> Backdrop:
    """Sets up the paper's cloth and background, lit from beside a camera at that azimuth."""
    look = GINGHAM._replace(light=-axes(azimuth - 50, 37)[2])
    sky = np.multiply.outer(SKY, np.ones((size, size)))
    return stage(camera, look, sky, Ball(np.zeros(3), ball_radius, np.array(BALL)))


@jax.jit
def stage(
    camera: Camera,
    look: Look,
    colour: Float[Array | np.ndarray, "3 size size"],
    ball: Ball | None = None,
    distance: Float[Array, "size size"] | float = np.inf,
) -> Backdrop:
    """Traces the ball over a background of that colour and distance."""
    ray = rays(camera, colour.shape[1])
    if ball is not None:
        offset = _column(camera.eye) - _column(ball.centre)
        along = -dot(offset, ray)
        inside = along**2 - dot(offset, offset) + ball.radius**2
        to_ball, hit = along - jnp.sqrt(jnp.maximum(inside, 0)), (inside > 0) & (ball.radius > 0)
        shaded = _column(ball.colour) * _brightness(look, unit(offset + to_ball * ray))
        colour, distance = jnp.where(hit, shaded, colour), jnp.where(hit, to_ball, distance)
    depth = distance * dot(jnp.asarray(camera.axes[2]), ray)
    return Backdrop(camera, look, _pack(colour), 1 / depth)


@functools.partial(jax.jit, static_argnames="mesh")
def render(
    mesh: Mesh, positions: Float[Array, "frames 3 particles"], behind: Backdrop
) -> UInt8[Array, "frames size size 4"]:
    """Returns red, green, blue and one unused byte."""
    # A CPU has room in its cache for one frame, while an accelerator takes them all at once.
    at_once = None if jax.default_backend() == "cpu" else len(positions)
    shade, nearness = jax.lax.map(lambda x: _draw(mesh, x, behind), positions, batch_size=at_once)
    light, tone = (shade & 255) / 255, (shade >> 8) / 63
    cloth = _pack((a + (b - a) * tone) * light for a, b in behind.look.colours.T)
    pixels = jnp.where(nearness > behind.nearness, cloth, behind.colour)
    if behind.look.sun is not None:
        seen = positions, jnp.maximum(nearness, behind.nearness)
        lit = jax.lax.map(lambda x: _sunlit(mesh, x[0], x[1], behind), seen, batch_size=at_once)
        pixels = _pack((pixels >> 8 * byte & 255) / 255 * lit for byte in range(3))
    return jax.lax.bitcast_convert_type(pixels, jnp.uint8)


@jax.jit
def to_yuv420(frames: UInt8[Array, "frames size size 4"]) -> UInt8[Array, "frames rows size"]:
    """Returns the planes that H.264 takes, by BT.601, in a fraction of FFmpeg's time."""
    words = jax.lax.bitcast_convert_type(frames, jnp.int32)
    quarters = [words[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]

    def plane(pixels: list[Array], offset: int, *weights: float) -> Array:
        value = sum(
            weight / 255 / len(pixels) * sum(word >> 8 * byte & 255 for word in pixels)
            for byte, weight in enumerate(weights)
        )
        return jnp.uint8(value + offset + 0.5).reshape(len(frames), -1)

    planes = [
        plane([words], 16, 65.481, 128.553, 24.966),
        plane(quarters, 128, -37.797, -74.203, 112),
        plane(quarters, 128, 112, -93.786, -18.214),
    ]
    return jnp.concatenate(planes, axis=1).reshape(len(frames), -1, frames.shape[2])


def _draw(
    mesh: Mesh, positions: Float[Array, "3 particles"], behind: Backdrop
) -> tuple[Int[Array, "size size"], Float[Array, "size size"]]:
    size = len(behind.nearness)
    corners = project(behind.camera, positions, size)[:, mesh.triangles]
    # Each triangle is lit on the side that faces the camera, from its corners' smooth normals.
    normals, (x, y, _) = _normals(mesh, positions), corners - corners[..., :1]
    front = x[:, 1] * y[:, 2] < x[:, 2] * y[:, 1]
    lit_front, lit_back = (_brightness(behind.look, n) for n in (normals, -normals))
    if (room := behind.look.room) is not None:
        hollow = room.occlusion * dot(normals, _curvature(mesh, positions))
        lit_front *= jnp.clip(1 - hollow, 0.3, 1)
        lit_back *= jnp.clip(1 + hollow, 0.3, 1) * room.underside
    light = jnp.where(front[:, None], lit_front[mesh.triangles], lit_back[mesh.triangles])
    values = jnp.concatenate([light[None], mesh.uv.T[:, mesh.triangles]])
    return raster.rasterize(corners, values, functools.partial(_shade, behind.look), size)


def _sunlit(
    mesh: Mesh,
    positions: Float[Array, "3 particles"],
    nearness: Float[Array, "size size"],
    behind: Backdrop,
) -> Float[Array, "size size"]:
    """Returns the share of its light that each pixel keeps, by a shadow map (Williams, 1978)."""
    camera, sun = behind.camera, behind.look.sun
    assert sun is not None
    # Every second particle and pixel is enough for a soft shadow.
    coarse = square((mesh.side + 1) // 2)
    lines = np.linspace(0, mesh.side - 1, coarse.side).round().astype(int)
    particles = (lines[:, None] * mesh.side + lines).ravel()
    corners = project(sun.view, positions, SHADOW_SIZE)[:, particles[coarse.triangles]]
    _, cloth = raster.rasterize(corners, corners[:0], lambda: jnp.int32(0), SHADOW_SIZE)

    ray, nearness = rays(camera, len(nearness))[:, ::2, ::2], nearness[::2, ::2]
    distance = 1 / (jnp.maximum(nearness, 1e-3) * dot(jnp.asarray(camera.axes[2]), ray))
    points = _column(camera.eye) + distance * ray
    column, row, to_sun = project(sun.view, points.reshape(3, -1), SHADOW_SIZE)
    row, column = (jnp.clip(x + 0.5, 0, SHADOW_SIZE - 1).astype(int) for x in (row, column))
    to_cloth = jnp.take(cloth.ravel(), row * SHADOW_SIZE + column, mode="clip")
    behind_cloth = 1 / to_sun - 1 / jnp.maximum(to_cloth, 1e-6)
    # The margin keeps the cloth from shading itself where the map is coarse.
    shadow = jnp.clip(25 * (behind_cloth - 0.04), 0, 1).reshape(nearness.shape)
    return 1 - sun.darkness * (sun.blur @ shadow @ sun.blur.T)


def _shade(look: Look, light: Scalars, u: Scalars, v: Scalars) -> Int[Array, "..."]:
    """Returns the pattern in six bits, above the light in eight."""
    tone = (63 * look.pattern(u, v)).astype(jnp.int32)
    return tone << 8 | jnp.clip(255 * light, 0, 255).astype(jnp.int32)


def _pack(colour: Iterable[Scalars]) -> UInt32[Array, "..."]:
    """Returns a colour's bytes in one word, so that it is selected once, not for each channel."""
    red, green, blue = (jnp.clip(255 * part + 0.5, 0, 255).astype(jnp.int32) for part in colour)
    return (red | green << 8 | blue << 16).astype(jnp.uint32)


def _normals(mesh: Mesh, positions: Float[Array, "3 particles"]) -> Float[Array, "3 particles"]:
    down, across = jnp.gradient(positions.reshape(3, mesh.side, mesh.side), axis=(1, 2))
    return unit(cross(down, across)).reshape(3, -1)


def _curvature(mesh: Mesh, positions: Float[Array, "3 particles"]) -> Float[Array, "3 particles"]:
    """Returns the way from each particle to its neighbours' mean, in cells, and 0 across a hem."""
    grid = positions.reshape(3, mesh.side, mesh.side)
    down = jnp.pad(jnp.diff(grid, 2, axis=1), [(0, 0), (1, 1), (0, 0)])
    across = jnp.pad(jnp.diff(grid, 2, axis=2), [(0, 0), (0, 0), (1, 1)])
    return (down + across).reshape(3, -1) / length(grid[:, 0, 1] - grid[:, 0, 0])


def _brightness(look: Look, normal: Vectors) -> Scalars:
    if look.room is not None:
        direct = sum(jnp.maximum(dot(normal, lamp), 0) for lamp in jnp.asarray(look.room.lamps))
        return (look.ambient + (1 - look.ambient) * direct) ** (1 / look.room.gamma)
    # The one light wraps round to the far side, so that folds show there too.
    return look.ambient + (1 - look.ambient) * ((1 + dot(normal, jnp.asarray(look.light))) / 2) ** 2


def _column(vector: tuple[float, ...] | Triple) -> Float[Array, "3 1 1"]:
    return jnp.asarray(vector, jnp.float32)[:, None, None]
