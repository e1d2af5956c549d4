"""How fabrics vary."""

import math
import random

from vidjax.cloth.dice import log_uniform
from vidjax.cloth.solvers.woven import Material

# What the bundled model answers for, in metres. 618 real fabrics (Feng et al., 2022) have these
# bending lengths, and the two ratios below.
BENDING_LENGTHS = (0.008, 0.038)
SIDES = (0.2, 0.5)
WARP_OVER_WEFT = (1.14, 0.24)  # of bending lengths: the median, and the deviation of its logarithm
BIAS_OVER_MEAN = (0.99, 0.17)  # likewise, for a strip cut at 45 degrees

# Bending lengths in sides. The margin lets a model see that a fabric lies outside the range.
SOFTEST, STIFFEST = 0.012, 0.24


def draw_bending_length(dice: random.Random) -> float:
    """Returns that of some fabric, in sides of some swatch. Lengths near the ends are rare."""
    smallest, largest = SIDES
    metres = log_uniform(dice, SOFTEST * largest, STIFFEST * smallest)
    return metres / log_uniform(dice, smallest, largest)


def draw(bending_length: float, dice: random.Random) -> Material:
    """Returns a fabric of that bending length, as it may be in life or in another simulator."""
    material = Material(
        bending_length,
        shear=log_uniform(dice, 0.5, 150),
        jamming=log_uniform(dice, 2, 30),
        damping=log_uniform(dice, 0.05, 2.5),
        air=log_uniform(dice, 0.1, 3) if dice.random() < 0.75 else 0.0,
        drag=log_uniform(dice, 0.02, 0.5),
    )
    if dice.random() < 0.5:
        # A simulator of springs and hinged squares has like threads, soft shear, little
        # rigidity in twist, and air that slows all motion alike.
        return material._replace(
            twist=0.5 * dice.random() ** 3,
            shear=log_uniform(dice, 0.15, 10),
            jamming=log_uniform(dice, 0.1, 3),
            damping=log_uniform(dice, 0.03, 1.2),
            air=0.0,
            drag=log_uniform(dice, 0.03, 1),
        )
    ratio = _log_normal(dice, *WARP_OVER_WEFT) ** (1 if dice.random() < 0.5 else -1)
    # A strip on the bias has a quarter of the warp's and the weft's rigidity, and half the twist's.
    on_bias = _log_normal(dice, *BIAS_OVER_MEAN) ** 3
    twist = 2 * on_bias - (ratio**1.5 + ratio**-1.5) / 2
    return material._replace(warp_over_weft=ratio, twist=min(max(twist, 0), 3))


def _log_normal(dice: random.Random, median: float, deviation: float) -> float:
    return median * math.exp(deviation * min(max(dice.gauss(), -2.5), 2.5))
