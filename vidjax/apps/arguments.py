"""Checking the arguments that `annotate` and `watch` have in common."""

import math
import os
import reprlib
from pathlib import Path
from typing import Any

from vidjax.base.errors import UserError, check_number

LEAST_SECONDS = 0.04  # of a step or a window: one frame of ordinary video

PathLike = str | os.PathLike[str]


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise UserError(f"{name} must be a path, not {reprlib.repr(value)}.")
    return Path(value).expanduser()


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    check_number(f"--{name}", value, low, high)
    if value is None or value == math.inf:
        raise UserError(f"--{name} must be a finite number, not {value}.")
    return float(value)


def of_labelling(
    step: float | None, window: float | None, threshold: float | None, spacing: float
) -> tuple[float | None, float | None, float | None, float]:
    """Returns the settings of labelling over time. None leaves the choice to the run."""
    return (
        None if step is None else number("step", step, LEAST_SECONDS),
        None if window is None else number("window", window, LEAST_SECONDS),
        None if threshold is None else number("threshold", threshold, 0, 1),
        number("spacing", spacing, 0),
    )
