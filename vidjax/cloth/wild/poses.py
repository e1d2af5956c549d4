"""The paper's three scenes at life size, each with a pose of its own."""

import dataclasses
import random
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from vidjax.cloth.wild.takes import SIDE, Take, pick

Line = Float[np.ndarray, "rows columns"]
Point = tuple[float, float, float]


@dataclasses.dataclass(frozen=True)
class Pose:
    start: Float[np.ndarray, "3 rows columns"]
    pinned: Bool[np.ndarray, "rows columns"]
    wind: Float[np.ndarray, " 3"]  # at its usual strength, in m/s
    target: Point  # where the camera looks
    distance: float  # at which the camera usually stands
    ball_radius: float = 0  # The ball is at the origin.


def freefall(u: Line, v: Line, dice: random.Random) -> Pose:
    """A curtain, gathered on four to six pins and let go from a slope."""
    pins, gathered = pick(dice, (4, 5, 6)), dice.uniform(0.82, 0.96)
    columns = np.linspace(0, u.shape[1] - 1, pins).round().astype(int)
    # Pleats of this slope take up the slack.
    folds = np.interp(u, u[0, columns], np.arange(pins))
    pleats = np.sqrt(1 - gathered**2) * np.abs(folds - folds.round()) / (pins - 1)
    sheet = np.stack([gathered * (u - 0.5), _creases(u, v, dice) - pleats, v])
    pinned = (v == 0) & np.isin(np.arange(u.shape[1]), columns)
    start = _turned(SIDE * sheet, "x", dice.uniform(0, 45))
    return Pose(start, pinned, _breeze(dice), (0, -0.55, 0.1), 2.4)


def collision(u: Line, v: Line, dice: random.Random) -> Pose:
    """A sheet, tilted a little and dropped on a ball."""
    radius = dice.uniform(0.16, 0.26)
    sheet = SIDE * np.stack([u - 0.5, _creases(u, v, dice), v - 0.5])
    sheet = _turned(sheet, "yxz", dice.uniform(0, 90), *(dice.uniform(-10, 10) for _ in range(2)))
    above = [dice.uniform(-0.04, 0.04), radius + dice.uniform(0.1, 0.3), dice.uniform(-0.04, 0.04)]
    start = sheet + np.array(above)[:, None, None]
    return Pose(start, u < 0, _breeze(dice), (0, 0.05, 0), 2.1, radius)


def aerodynamic(u: Line, v: Line, dice: random.Random) -> Pose:
    """A flag, held along one edge and let go at an angle to a gusty wind."""
    sheet = SIDE * np.stack([u, -v, u * _creases(u, v, dice)])
    start = _turned(sheet, "y", dice.uniform(-40, 40))
    return Pose(start, u == 0, np.array([6.0, 0.6, 0]), (0.45, -0.65, 0), 2.4)


POSES: dict[str, Callable[[Line, Line, random.Random], Pose]] = {
    scene.__name__: scene for scene in (freefall, collision, aerodynamic)
}


def pose(take: Take, side: int) -> Pose:
    v, u = np.indices((side, side)) / (side - 1)
    return POSES[take.scene](u, v, take.dice("pose"))


def _creases(u: Line, v: Line, dice: random.Random) -> Line:
    """Returns slight waves to lay over the cloth. A perfectly flat sheet never starts to buckle."""
    phases = [dice.uniform(-8, 8) * u + dice.uniform(-8, 8) * v + n for n in range(6)]
    return 0.004 * np.sin(phases).sum(axis=0)


def _breeze(dice: random.Random) -> Float[np.ndarray, " 3"]:
    heading = dice.uniform(0, 2 * np.pi)
    return 0.6 * np.array([np.cos(heading), 0, np.sin(heading)])


def _turned(
    sheet: Float[np.ndarray, "3 rows columns"], axes: str, *degrees: float
) -> Float[np.ndarray, "3 rows columns"]:
    matrix = Rotation.from_euler(axes, degrees, degrees=True).as_matrix().reshape(3, 3)
    return np.einsum("ij,jrc->irc", matrix, sheet)
