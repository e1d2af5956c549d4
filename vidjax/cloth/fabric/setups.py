"""The two scenes that a person can set up, with all that they cannot control."""

import dataclasses
import random
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import optimize, special
from scipy.spatial.transform import Rotation

from vidjax.cloth.dice import log_uniform, pick
from vidjax.cloth.mesh import Mesh
from vidjax.cloth.scenes import Scene, Sphere, creases

WHOLE_EDGE = 0  # as a number of pins


@dataclasses.dataclass(frozen=True)
class Ball:
    """A swatch dropped on a ball at the origin. Angles are in degrees."""

    radius: float = 0.2
    drop: float = 0.15  # from the swatch's middle to the top of the ball
    offset: tuple[float, float] = (0, 0)  # of the swatch's middle from the ball's axis
    turn: float = 0  # about the vertical
    tilt: float = 0
    sag: float = 0  # the slope of the two hems by which it is held
    stand: float = 0.6  # from the floor to the bottom of the ball
    friction: float = 0.8
    creases: int = 0  # the seed of its slight waves

    @classmethod
    def draw(cls, dice: random.Random) -> Self:
        radius, is_held = dice.uniform(0.08, 0.3), dice.random() < 0.35
        off_centre = 0.3 * radius * dice.random() ** 0.5
        return cls(
            radius,
            drop=log_uniform(dice, 0.03, 0.6) if dice.random() < 0.5 else dice.uniform(0.03, 0.45),
            offset=(off_centre * dice.uniform(-1, 1), off_centre * dice.uniform(-1, 1)),
            turn=dice.uniform(0, 360),
            tilt=dice.uniform(0, 12) if dice.random() < 0.5 else 0,
            sag=dice.uniform(-15, 40) if is_held else 0,
            stand=0 if dice.random() < 0.25 else dice.uniform(0.05, 1),
            friction=log_uniform(dice, 0.3, 2),
            creases=dice.getrandbits(32),
        )

    @property
    def floor(self) -> float:
        return -self.radius - self.stand

    def scene(self, mesh: Mesh) -> Scene:
        across, height = _profile(np.radians(self.sag) * np.linspace(-1, 1, mesh.side - 1))
        sheet = _extruded(mesh, across, height - height[mesh.side // 2], self.creases)
        sheet[2] -= 0.5
        turned = Rotation.from_euler("xy", [self.tilt, self.turn], degrees=True).as_matrix()
        middle = np.array([self.offset[0], self.radius + self.drop, self.offset[1]])
        return Scene(
            mesh,
            start=turned @ sheet + middle[:, None],
            pinned=np.zeros(len(mesh.uv), bool),
            sphere=Sphere((0, 0, 0), self.radius),
            floor=self.floor,
            friction=self.friction,
        )


@dataclasses.dataclass(frozen=True)
class Curtain:
    """A swatch pinned along the x axis by one hem, lifted toward +z and let go."""

    pins: int = 4  # evenly spaced, or WHOLE_EDGE
    pleats: int = 3  # half waves across it
    gather: float = 0.85  # the pinned hem's span, over its length
    lift: float = 90  # in degrees from hanging
    alternates: bool = False  # whether the pleats lie to both sides in turn, or all sag
    floor: float = -1.5
    creases: int = 0

    @classmethod
    def draw(cls, dice: random.Random) -> Self:
        pins = pick(dice, (WHOLE_EDGE, WHOLE_EDGE, 2, 2, 2, 3, 4, 4, 5))
        return cls(
            pins,
            pleats=pins - 1 if pins else pick(dice, range(2, 9)),
            gather=1 if dice.random() < 0.15 else dice.uniform(0.65, 0.98),
            lift=90 if dice.random() < 0.3 else dice.uniform(25, 95),
            alternates=pins == WHOLE_EDGE or dice.random() < 0.4,
            floor=dice.uniform(-2, -1.1),
            creases=dice.getrandbits(32),
        )

    def scene(self, mesh: Mesh) -> Scene:
        # A line whose slope is A cos(t) spans J0(A) of its length.
        steepest = optimize.brentq(lambda slope: special.j0(slope) - self.gather, 0, 2.4)
        phase = self.pleats * (np.arange(mesh.side - 1) + 0.5) / (mesh.side - 1)
        waves = np.cos(np.pi * phase) if self.alternates else np.sin(2 * np.pi * phase)
        sheet = _extruded(mesh, *_profile(-steepest * waves), self.creases)
        lifted = Rotation.from_euler("x", 90 - self.lift, degrees=True).as_matrix()
        held = np.linspace(0, mesh.side - 1, self.pins or mesh.side).round()
        pinned = np.isin(np.arange(len(mesh.uv)), held)
        return Scene(mesh, start=lifted @ sheet, pinned=pinned, floor=self.floor)


Setup = Ball | Curtain
SETUPS: dict[str, type[Setup]] = {"ball": Ball, "curtain": Curtain}


def _profile(slopes: Float[np.ndarray, " links"]) -> tuple[np.ndarray, np.ndarray]:
    """Returns x and y along a thread of length 1 whose links have these slopes, centred in x."""
    x, y = (np.append(0, np.cumsum(part(slopes))) / len(slopes) for part in (np.cos, np.sin))
    return x - x[-1] / 2, y


def _extruded(
    mesh: Mesh, x: np.ndarray, y: np.ndarray, seed: int
) -> Float[np.ndarray, "3 particles"]:
    """Returns a sheet of that profile along +z, slightly creased."""
    dice = random.Random(seed)
    waves = creases(mesh, dice, depth=log_uniform(dice, 1e-4, 1.5e-3))
    return np.stack([np.tile(x, mesh.side), np.tile(y, mesh.side) + waves, mesh.uv[:, 1]])
