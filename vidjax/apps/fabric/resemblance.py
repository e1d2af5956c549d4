"""Whether a cut clip shows a falling swatch.

The model's novelty cannot tell by itself, since a swatch from another camera or renderer is novel
too. So it is weighed with five measures of the motion that do not depend on the look.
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


class Motion(NamedTuple):
    speed: float  # the logarithm of the pixels that the moving parts travel in the fall
    solidity: float  # the root of the share of the picture that one broad thing sweeps
    descent: float  # how far the motion moves down, in tens of pixels
    overflow: float  # the root of the share of the picture's rim that changes after the fall
    unrest: float  # the activity before the release, over that of the fall


# A logistic regression of swatches against people in UCF101, as `benchmarks.fabric_model` fits it.
_WEIGHTS = Motion(speed=1.9, solidity=16.7, descent=1.0, overflow=-9.0, unrest=-41.3)
_NOVELTY_WEIGHT, _BIAS = -16.1, 3.1
_LEAST_DESCENT = -0.3  # What rises by more is no fall, whatever else it resembles.


def evidence(motion: Motion, novelty: float) -> float:
    """Returns a score that is above 0 for a swatch."""
    if motion.descent < _LEAST_DESCENT:
        return -math.inf
    return float(np.dot(_WEIGHTS, motion) + _NOVELTY_WEIGHT * novelty + _BIAS)


def check(evidence: float) -> None:
    if evidence <= 0:
        raise Refusal(
            "unfamiliar",
            "What moves in it is unlike a square swatch that is dropped on a ball, or let go as a "
            "curtain, at its real speed.",
        )


def motion_of(clip: clips.Clip, unrest: float) -> Motion:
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
    return Motion(
        speed=math.log(distance + 0.5),
        solidity=math.sqrt(swept.mean()),
        descent=np.clip(max(later_rows) - first_row, -5, 20) / 10,
        overflow=math.sqrt(afterwards[is_rim].mean()),
        unrest=unrest,
    )


def _speeds(before: np.ndarray, after: np.ndarray) -> Float[np.ndarray, "size size"]:
    flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
    return np.linalg.norm(flow.calc(*greys, None), axis=-1)
