"""The paper's three scenes at life size, each with a pose of its own."""

import dataclasses
import random
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from vidjax.cloth.dice import pick
from vidjax.cloth.mesh import Mesh
from vidjax.cloth.scenes import Scene, Sphere, creases

SIDE = 1.0  # of the cloth, in metres
_CREASES = 0.004

Sheet = Float[np.ndarray, "3 particles"]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Pose(Scene):
    """A scene whose ball, if it has one, is at the origin."""

    wind: Float[np.ndarray, " 3"]  # at its usual strength, in m/s
    target: tuple[float, float, float]  # where the camera looks
    distance: float  # at which the camera usually stands


def freefall(mesh: Mesh, dice: random.Random) -> Pose:
    """A curtain, gathered on four to six pins and let go from a slope."""
    (u, v), pins, gathered = mesh.uv.T, pick(dice, (4, 5, 6)), dice.uniform(0.82, 0.96)
    held = np.linspace(0, mesh.side - 1, pins).round().astype(int)
    # Pleats of this slope take up the slack.
    folds = np.interp(u, u[held], np.arange(pins))
    pleats = np.sqrt(1 - gathered**2) * np.abs(folds - folds.round()) / (pins - 1)
    sheet = np.stack([gathered * (u - 0.5), creases(mesh, dice, _CREASES) - pleats, v])
    start = _turned(SIDE * sheet, "x", dice.uniform(0, 45))
    pinned = np.isin(np.arange(len(u)), held)
    return Pose(mesh, start, pinned, wind=_breeze(dice), target=(0, -0.55, 0.1), distance=2.4)


def collision(mesh: Mesh, dice: random.Random) -> Pose:
    """A sheet, tilted a little and dropped on a ball."""
    (u, v), radius = mesh.uv.T, dice.uniform(0.16, 0.26)
    sheet = SIDE * np.stack([u - 0.5, creases(mesh, dice, _CREASES), v - 0.5])
    sheet = _turned(sheet, "yxz", dice.uniform(0, 90), *(dice.uniform(-10, 10) for _ in range(2)))
    above = [dice.uniform(-0.04, 0.04), radius + dice.uniform(0.1, 0.3), dice.uniform(-0.04, 0.04)]
    start, ball = sheet + np.array(above)[:, None], Sphere((0, 0, 0), radius)
    return Pose(mesh, start, u < 0, ball, wind=_breeze(dice), target=(0, 0.05, 0), distance=2.1)


def aerodynamic(mesh: Mesh, dice: random.Random) -> Pose:
    """A flag, held along one edge and let go at an angle to a gusty wind."""
    u, v = mesh.uv.T
    sheet = SIDE * np.stack([u, -v, u * creases(mesh, dice, _CREASES)])
    start, wind = _turned(sheet, "y", dice.uniform(-40, 40)), np.array([6.0, 0.6, 0])
    return Pose(mesh, start, u == 0, wind=wind, target=(0.45, -0.65, 0), distance=2.4)


POSES: dict[str, Callable[[Mesh, random.Random], Pose]] = {
    scene.__name__: scene for scene in (freefall, collision, aerodynamic)
}


def _breeze(dice: random.Random) -> Float[np.ndarray, " 3"]:
    heading = dice.uniform(0, 2 * np.pi)
    return 0.6 * np.array([np.cos(heading), 0, np.sin(heading)])


def _turned(sheet: Sheet, axes: str, *degrees: float) -> Sheet:
    matrix = Rotation.from_euler(axes, degrees, degrees=True).as_matrix().reshape(3, 3)
    return np.einsum("ij,jp->ip", matrix, sheet)
