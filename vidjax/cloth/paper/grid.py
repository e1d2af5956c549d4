"""The paper's grid of parameters (its Table 3), and its names for classes and files."""

import dataclasses
import itertools
import re

from vidjax.base.errors import UserError

CLASSES = {0.1: "very soft", 0.25: "soft", 0.5: "normal", 0.75: "stiff", 1.0: "very stiff"}
MASSES = (10.0, 20.0, 30.0, 40.0)
DAMPINGS = (0.001, 0.0025, 0.0075, 0.01)
TIME_STEPS = (0.01, 0.02, 0.04, 0.05)
ITERATIONS = (5, 20, 40, 50)

FILE_NAME = re.compile(r"PBD_(?P<scene>[a-z]+)_stf(?P<stiffness>\d+(\.\d+)?)_c\d+", re.IGNORECASE)

# Explicit air forces are stable down to this mass at the longest step.
_RANGES = {
    "stiffness": (0.01, 1),
    "mass": (5, 1e6),
    "damping": (0, 1),
    "time_step": (1e-3, 0.05),
    "iterations": (1, 1000),
}


@dataclasses.dataclass(frozen=True)
class Parameters:
    """One cloth's material and solver setting."""

    stiffness: float
    mass: float = MASSES[0]
    damping: float = DAMPINGS[1]
    time_step: float = TIME_STEPS[1]
    iterations: int = ITERATIONS[1]

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise UserError(
                    f"{name} must be from {low:g} to {high:g}, not {getattr(self, name)}."
                )

    @property
    def solver_setting(self) -> str:
        return f"damping {self.damping} dt {self.time_step} iterations {self.iterations}"


def paper_grid(masses: tuple[float, ...] = MASSES) -> list[Parameters]:
    values = itertools.product(CLASSES, masses, DAMPINGS, TIME_STEPS, ITERATIONS)
    return list(itertools.starmap(Parameters, values))


def file_stem(scene: str, stiffness: float, number: int) -> str:
    """Returns a name such as PBD_Freefall_stf0.25_c0102."""
    written = "0.50" if stiffness == 0.5 else str(stiffness)
    return f"PBD_{scene.capitalize()}_stf{written}_c{number:04d}"
