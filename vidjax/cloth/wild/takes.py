"""What each video draws from the seed. These ranges define the benchmark."""

import dataclasses
import random
from typing import NamedTuple

from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.cloth.dice import pick
from vidjax.cloth.drawn import CLASSES, band
from vidjax.cloth.wild import poses

SIDE = poses.SIDE
DURATION = 1.5  # seconds, unless a config says otherwise
# The stretch stiffness per unit mass, in m²/s². Hung by a hem, the softest cloth grows by 16%.
SOFTEST, STIFFEST = 30.0, 30.0 * 243
# Bending stiffness over stretch stiffness, in m². Bending lengths run from 4.5 cm to 28 cm.
BENDING_PER_STRETCH = 3e-5
STUDIO = "studio"  # as a pattern: the paper's cloth, light and background


class Solver(NamedTuple):
    refinement: float  # steps for each one that the stiffest cloth needs
    iterations: int


class Reserved(NamedTuple):
    """What one split has, and no other."""

    textures: tuple[str, ...]
    solvers: tuple[Solver, ...]


RESERVED = {
    "train": Reserved(
        ("plain", "stripes", "checks", "clouds", "boxes"), (Solver(1, 1), Solver(1.2, 1))
    ),
    "validation": Reserved(("dots", "waves"), (Solver(1.1, 2),)),
    "test": Reserved(("rings", "patchwork", "bricks"), (Solver(2, 1), Solver(1.4, 3))),
}


@dataclasses.dataclass(frozen=True)
class Take:
    """One video. Its pose, colours and light follow from its name."""

    name: str
    stiffness: float
    scene: str
    solver: Solver
    pattern: str
    background: str
    azimuth: float  # of the camera, in degrees
    elevation: float
    distance: float  # as a multiple of the scene's usual one
    wind: float  # likewise
    damping: float  # 1/s
    frame_rate: int
    noise: float  # its standard deviation, in levels of 255
    compression: int  # H.264's constant rate factor

    @property
    def bending(self) -> float:
        return self.stiffness * BENDING_PER_STRETCH

    @property
    def label(self) -> str:
        return band(self.stiffness, SOFTEST, STIFFEST)

    def dice(self, purpose: str) -> random.Random:
        return random.Random(f"{self.name} {purpose}")


def draw(seed: int, split: str, number: int) -> Take:
    """Returns a split's video of that number. Every five in a row have one of each class."""
    name, own = f"seed{seed}-{split}-{number:06d}", RESERVED[split]
    dice, (turn, place) = random.Random(name), divmod(number, len(CLASSES))
    return Take(
        name,
        stiffness=SOFTEST * 3 ** (place + dice.random()),
        scene=pick(dice, list(poses.POSES)),
        solver=own.solvers[turn % len(own.solvers)],
        pattern=pick(dice, own.textures),
        background=pick(dice, own.textures),
        azimuth=dice.uniform(-60, 60),
        elevation=dice.uniform(0, 30),
        distance=dice.uniform(0.75, 1.25),
        wind=3 ** dice.uniform(-0.5, 0.5),
        damping=0.1 * 10 ** dice.random(),
        frame_rate=pick(dice, range(24, 61)),
        noise=dice.uniform(0, 5),
        compression=pick(dice, range(18, 31)),
    )


def chosen(seed: int, scene: str, stiffness: float) -> Take:
    """Returns a take of that scene and stiffness, otherwise like a test video."""
    look_up(poses.POSES, scene, "scene")
    if not SOFTEST <= stiffness <= STIFFEST:
        raise UserError(f"stiffness must be from {SOFTEST:g} to {STIFFEST:g}, not {stiffness:g}.")
    return dataclasses.replace(draw(seed, "test", 0), scene=scene, stiffness=stiffness)
