"""The paper's three scenes: how the cloth starts, what holds it, and where the camera stands."""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.cloth.mesh import Mesh, square
from vidjax.cloth.vectors import Scalars, Vectors

MIN_SIDE, MAX_SIDE = 8, 128
WIND_SPEED = 30.0


@dataclasses.dataclass(frozen=True)
class Sphere:
    """A ball above a floor at y = 0."""

    centre: tuple[float, float, float]
    radius: float


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    mesh: Mesh
    start: Float[np.ndarray, "3 particles"]
    pinned: Bool[np.ndarray, " particles"]
    stage: Float[np.ndarray, "2 3"]  # opposite corners of a box that is always in view
    azimuth: float  # of the camera, in degrees
    elevation: float
    sphere: Sphere | None = None
    wind: Callable[[Vectors, Scalars], Vectors] | None = None


def _creases(mesh: Mesh, seed: int) -> Float[np.ndarray, " particles"]:
    """Returns slight waves to lay over the cloth. A perfectly flat sheet never starts to buckle."""
    random = np.random.RandomState(seed)
    phases = mesh.uv @ random.uniform(-12, 12, (2, 6)) + random.uniform(0, 2 * np.pi, 6)
    return 0.004 * mesh.length * np.sin(phases).sum(axis=-1)


def freefall(mesh: Mesh, seed: int) -> Scene:
    """A curtain, gathered on four pins and let go from the horizontal."""
    (u, v), size = mesh.uv.T, mesh.length
    pleats = 0.075 * size * np.abs(np.sin(3 * np.pi * u))
    start = np.stack([0.88 * size * (u - 0.5), _creases(mesh, seed) - pleats, size * v])
    pinned = np.isin(np.arange(len(u)), np.linspace(0, mesh.side - 1, 4).round())
    stage = size * np.array([[-0.45, -1.15, -0.6], [0.45, 0, 0.6]])
    return Scene(mesh, start, pinned, stage, azimuth=25, elevation=10)


def collision(mesh: Mesh, seed: int) -> Scene:
    """A sheet dropped on a ball."""
    (u, v), size = mesh.uv.T, mesh.length
    start = np.stack([size * (u - 0.5), 0.85 * size + _creases(mesh, seed), size * (v - 0.5)])
    sphere = Sphere((0, 0.42 * size, 0), 0.22 * size)
    stage = size * np.array([[-0.5, 0, -0.5], [0.5, 0.85, 0.5]])
    return Scene(
        mesh, start, np.zeros(len(u), bool), stage, azimuth=20, elevation=20, sphere=sphere
    )


def aerodynamic(mesh: Mesh, seed: int) -> Scene:
    """A flag, held along one edge in a gusty wind."""
    (u, v), size = mesh.uv.T, mesh.length
    start = np.stack([size * u, -size * v, _creases(mesh, seed)])

    def wind(positions: Vectors, time: Scalars) -> Vectors:
        x, y, _ = 2 * np.pi * positions / size
        gusts = 0.35 * jnp.sin(1.3 * x + 0.5 * y - 4 * time) + 0.15 * jnp.sin(0.9 * time)
        return WIND_SPEED * jnp.stack([jnp.ones_like(x), jnp.full_like(x, 0.25), gusts])

    stage = size * np.array([[0, -1.3, -0.2], [1.15, 0.1, 0.2]])
    return Scene(mesh, start, u == 0, stage, azimuth=12, elevation=8, wind=wind)


SCENES = {"freefall": freefall, "collision": collision, "aerodynamic": aerodynamic}


def check_side(side: int) -> None:
    if not MIN_SIDE <= side <= MAX_SIDE:
        raise UserError(f"The mesh has {MIN_SIDE} to {MAX_SIDE} particles a side, not {side}.")


@functools.cache
def make_scene(name: str, side: int, seed: int) -> Scene:
    check_side(side)
    return look_up(SCENES, name, "scene")(square(side), seed)
