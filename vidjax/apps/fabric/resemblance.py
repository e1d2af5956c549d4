"""Whether a cut clip shows a falling swatch.

The model's novelty cannot tell by itself, since a swatch from another camera or renderer is novel
too. So it is weighed with four measures of the motion that do not depend on the look.
"""

import itertools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from vidjax.apps.fabric.refusals import Refusal
from vidjax.cloth.fabric import clips

_FALLING = 3  # steps of a clip, after which the swatch has landed
_NOISE, _FAINTEST = 4, 10  # levels of change
_SOLID, _RIM = 7, 3  # pixels


class Measures(NamedTuple):
    speed: float  # the logarithm of the pixels that the moving parts travel in the fall
    solidity: float  # the root of the share of the picture that one broad thing sweeps
    descent: float  # how far the motion moves down, in tens of pixels
    overflow: float  # the root of the share of the picture's rim that changes after the fall


# A logistic regression of simulated swatches against people's movements in UCF101.
_WEIGHTS, _BIAS = Measures(speed=2.3, solidity=3.8, descent=2.7, overflow=-4.7), -4.3
# These part Blender's validation drops on a ball from real videos of other things.
_UNREST_WEIGHT, _NOVELTY_WEIGHT, _LEAST_EVIDENCE = -20, -20, 0.25
_USUAL_NOVELTY = 0.55  # of a swatch, to the bundled run


def log_odds(clip: clips.Clip, unrest: float) -> float:
    """Returns about 6 for a swatch that starts at rest, and under 0 for most of what people do."""
    return float(np.dot(_WEIGHTS, measures(clip)) + _BIAS + _UNREST_WEIGHT * unrest)


def evidence(log_odds: float, novelty: float) -> float:
    """Returns the log odds of a swatch, in view of what the model makes of the clip."""
    return log_odds + _NOVELTY_WEIGHT * (novelty - _USUAL_NOVELTY)


def check(evidence: float) -> None:
    if evidence < _LEAST_EVIDENCE:
        raise Refusal(
            "unfamiliar",
            "What moves in it is unlike a square swatch that is dropped on a ball, or let go as a "
            "curtain, at its real speed.",
        )


def measures(clip: clips.Clip) -> Measures:
    pixels = clip.astype(np.float32)
    levels = np.abs(np.diff(pixels[: _FALLING + 2], axis=0)).max(axis=-1)
    contrast = max(np.quantile(levels.max(axis=0), 0.9), _FAINTEST)

    def changed(levels: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        return np.clip(2 * (levels - _NOISE) / contrast, 1e-6, 1)

    steps = changed(levels)
    distance = sum(
        np.average(_speeds(before, after), weights=step)
        for (before, after), step in zip(itertools.pairwise(clip), steps[:_FALLING], strict=False)
    )
    swept = cv2.erode(cv2.blur(steps.max(axis=0), (3, 3)), np.ones((_SOLID, _SOLID)))
    rows = np.arange(clips.SIZE)
    first_row, *later_rows = (np.average(rows, weights=step.sum(axis=1)) for step in steps)
    is_rim = np.pad(np.zeros((clips.SIZE - 2 * _RIM,) * 2, bool), _RIM, constant_values=True)
    afterwards = changed(np.ptp(pixels[_FALLING:], axis=0).max(axis=-1))
    return Measures(
        speed=math.log(distance + 0.5),
        solidity=math.sqrt(swept.mean()),
        descent=np.clip(max(later_rows) - first_row, -5, 20) / 10,
        overflow=math.sqrt(afterwards[is_rim].mean()),
    )


def _speeds(before: np.ndarray, after: np.ndarray) -> Float[np.ndarray, "size size"]:
    flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
    return np.linalg.norm(flow.calc(*greys, None), axis=-1)
