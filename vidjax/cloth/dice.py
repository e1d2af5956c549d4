"""Random choices that are the same in every version of Python."""

import colorsys
import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def pick(dice: random.Random, options: Sequence[T]) -> T:
    # Python promises to keep the results of random(), but not those of choice().
    return options[int(dice.random() * len(options))]


def log_uniform(dice: random.Random, low: float, high: float) -> float:
    return low * (high / low) ** dice.random()


def colour(dice: random.Random) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(dice.random(), dice.uniform(0, 0.9), dice.uniform(0.2, 1))
