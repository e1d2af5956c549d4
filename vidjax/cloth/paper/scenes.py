"""The paper's three scenes: how the cloth starts, what holds it, and where the camera stands."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.base.registry import look_up
from vidjax.cloth import renderer
from vidjax.cloth.camera import framing, rays
from vidjax.cloth.mesh import Mesh, square
from vidjax.cloth.scenes import Scene, Sphere
from vidjax.cloth.solvers.pbd import Wind
from vidjax.cloth.vectors import Scalars, Vectors

WIND_SPEED = 30.0


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Staged(Scene):
    """A scene in which the particles are a metre apart, with its camera."""

    stage: Float[np.ndarray, "2 3"]  # opposite corners of a box that is always in view
    azimuth: float  # of the camera, in degrees
    elevation: float
    wind: Wind | None = None


def _creases(mesh: Mesh, seed: int) -> Float[np.ndarray, " particles"]:
    """Returns slight waves to lay over the cloth, without which it would never buckle."""
    random = np.random.RandomState(seed)
    phases = mesh.uv @ random.uniform(-12, 12, (2, 6)) + random.uniform(0, 2 * np.pi, 6)
    return 0.004 * mesh.length * np.sin(phases).sum(axis=-1)


def freefall(mesh: Mesh, seed: int) -> Staged:
    """A curtain, gathered on four pins and let go from the horizontal."""
    (u, v), size = mesh.uv.T, mesh.length
    pleats = 0.075 * size * np.abs(np.sin(3 * np.pi * u))
    start = np.stack([0.88 * size * (u - 0.5), _creases(mesh, seed) - pleats, size * v])
    pinned = np.isin(np.arange(len(u)), np.linspace(0, mesh.side - 1, 4).round())
    stage = size * np.array([[-0.45, -1.15, -0.6], [0.45, 0, 0.6]])
    return Staged(mesh, start, pinned, stage=stage, azimuth=25, elevation=10)


def collision(mesh: Mesh, seed: int) -> Staged:
    """A sheet dropped on a ball."""
    (u, v), size = mesh.uv.T, mesh.length
    start = np.stack([size * (u - 0.5), 0.85 * size + _creases(mesh, seed), size * (v - 0.5)])
    sphere = Sphere((0, 0.42 * size, 0), 0.22 * size)
    stage = size * np.array([[-0.5, 0, -0.5], [0.5, 0.85, 0.5]])
    return Staged(
        mesh,
        start,
        np.zeros(len(u), bool),
        stage=stage,
        azimuth=20,
        elevation=20,
        sphere=sphere,
        floor=0,
    )


def aerodynamic(mesh: Mesh, seed: int) -> Staged:
    """A flag, held along one edge in a gusty wind."""
    (u, v), size = mesh.uv.T, mesh.length
    start = np.stack([size * u, -size * v, _creases(mesh, seed)])

    def wind(positions: Vectors, time: Scalars) -> Vectors:
        x, y, _ = 2 * np.pi * positions / size
        gusts = 0.35 * jnp.sin(1.3 * x + 0.5 * y - 4 * time) + 0.15 * jnp.sin(0.9 * time)
        return WIND_SPEED * jnp.stack([jnp.ones_like(x), jnp.full_like(x, 0.25), gusts])

    stage = size * np.array([[0, -1.3, -0.2], [1.15, 0.1, 0.2]])
    return Staged(mesh, start, u == 0, stage=stage, azimuth=12, elevation=8, wind=wind)


SCENES = {"freefall": freefall, "collision": collision, "aerodynamic": aerodynamic}


@functools.cache
def make_scene(name: str, side: int, seed: int) -> Staged:
    return look_up(SCENES, name, "scene")(square(side), seed)


@functools.partial(jax.jit, static_argnames=("scene", "size"))
def backdrop(
    scene: Staged, path: Float[Array, "steps 3 particles"], size: int
) -> renderer.Backdrop:
    """Frames the scene's stage, and stands further back only for a cloth that leaves it."""
    corners = np.array(list(itertools.product(*scene.stage.T))).T
    camera = framing(
        jnp.hstack([corners, path.swapaxes(0, 1).reshape(3, -1)]), scene.azimuth, scene.elevation
    )
    ray = rays(camera, size)
    sky = jnp.array(renderer.SKY)[:, None, None] * jnp.ones_like(ray)
    if scene.sphere is None:
        return renderer.stage(camera, renderer.GINGHAM, sky)
    to_floor = jnp.where(ray[1] < 0, -camera.eye[1] / ray[1], jnp.inf)
    floor = jnp.array(renderer.FLOOR)[:, None, None]
    haze = jnp.exp(-((to_floor / (4 * scene.mesh.length)) ** 2))
    ball = renderer.Ball(
        np.array(scene.sphere.centre), scene.sphere.radius, np.array(renderer.BALL)
    )
    return renderer.stage(camera, renderer.GINGHAM, sky + haze * (floor - sky), ball, to_floor)
