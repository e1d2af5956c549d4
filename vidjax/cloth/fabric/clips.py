"""The clip that the model reads: twelve moments of a fall, cropped to what moves."""

import math
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from vidjax.cloth.solvers.forces import GRAVITY
from vidjax.video.footage import Footage

# In units of sqrt(side / g) since the release: close together in the fall, and then far apart.
MOMENTS = np.array([0, 3, 5, 7, 9, 11, 13, 16, 20, 26, 33, 42]) * (8 / 42)
SIZE = 64  # pixels a side

_SEARCH_SIZE = 64  # pixels along the shorter side, at which motion is looked for
_FAINT = 6  # a change of so many levels may be noise
_FIRST_DRAPED = 4  # Earlier frames would widen the box to take in the drop.
_DARKEST_SHADOW = 0.55  # the share of the light that it leaves
_SHADOW_WEIGHT, _ARM_WEIGHT = 0.15, 0.003  # of their motion, beside the cloth's
_EDGE = 4  # pixels. An arm that draws back along itself changes nothing at the very edge.
_STRAY = 0.02  # the share of the motion, on each side, that the box leaves out
_MARGIN = 1.3
_RAISED = 0.04  # in sides, since the cloth on top of the ball lies still

Frames = UInt8[np.ndarray, "frames height width channels"]
Clip = UInt8[np.ndarray, "frames size size 3"]


def time_unit(size: float) -> float:
    """Returns the seconds in a unit of time, for a swatch of that side in metres."""
    return math.sqrt(size / GRAVITY)


def moments(size: float) -> Float[np.ndarray, " frames"]:
    """Returns the seconds after the release at which the clip's frames are taken."""
    return MOMENTS * time_unit(size)


def moving_box(frames: Frames) -> tuple[float, float, float]:
    """Returns the left, the top and the side of the square in which the cloth moves."""
    height, width = frames.shape[1:3]
    shrink = min(height, width) / _SEARCH_SIZE
    shape = round(width / shrink), round(height / shrink)
    draped = frames[_FIRST_DRAPED:]
    small = np.stack([cv2.resize(frame, shape, interpolation=cv2.INTER_AREA) for frame in draped])
    change = _change_of_colour(np.moveaxis(small[..., :3], -1, 0).astype(np.float32, order="C"))
    noise = _FAINT + 2 * np.quantile(change, 0.2)
    clear = max(np.quantile(change, 0.98) - noise, noise)
    moving = _without_arms(np.clip((change - noise) / clear, 1e-4, 1) ** 1.5)

    def span(weights: Float[np.ndarray, " places"]) -> Float[np.ndarray, " 2"]:
        shares = np.append(0, np.cumsum(weights, dtype=float)) / weights.sum()
        return shrink * np.interp([_STRAY, 1 - _STRAY], shares, np.arange(len(shares)))

    (left, right), (top, bottom) = span(moving.sum(axis=0)), span(moving.sum(axis=1))
    side = _MARGIN * max(right - left, bottom - top)
    return (left + right - side) / 2, (top + bottom - side) / 2 - _RAISED * side, side


def _change_of_colour(
    planes: Float[np.ndarray, "3 frames height width"],
) -> Float[np.ndarray, "height width"]:
    """Returns the levels by which each pixel changes. What a shadow could do counts for little."""
    last = planes[:, -1:]
    light = (planes * last).sum(axis=0) / ((last**2).sum(axis=0) + 1)
    shaded = last * np.clip(light, _DARKEST_SHADOW, 1 / _DARKEST_SHADOW)
    unexplained = np.abs(planes - shaded).max(axis=(0, 1))
    return unexplained + _SHADOW_WEIGHT * np.ptp(planes, axis=1).max(axis=0)


def _without_arms(moving: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    """Weakens what reaches in from the top or the sides."""
    _, regions = cv2.connectedComponents((moving > 0.1).astype(np.uint8))
    at_edges = np.append(regions[:_EDGE], [regions[:, :_EDGE], regions[:, -_EDGE:]])
    return np.where(np.isin(regions, at_edges), _ARM_WEIGHT * moving, moving)


def cut(frames: Frames) -> Clip:
    """Returns the square that moves, at the model's size. The camera must be steady."""
    left, top, side = map(round, moving_box(frames))
    height, width = frames.shape[1:3]
    beyond = [max(gap, 0) for gap in (-top, top + side - height, -left, left + side - width)]

    def cropped(frame: np.ndarray) -> np.ndarray:
        inside = frame[max(top, 0) : top + side, max(left, 0) : left + side]
        square = cv2.copyMakeBorder(inside, *beyond, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        method = cv2.INTER_AREA if side > SIZE else cv2.INTER_LINEAR
        return cv2.resize(square, (SIZE, SIZE), interpolation=method)[..., :3]

    return np.stack(list(map(cropped, frames)))


def read(path: Path, size: float, release: float = 0) -> Clip:
    """Returns the clip of a video from a steady camera, given the swatch's side in metres."""
    footage = Footage(path)
    nearest = release + moments(size) + footage.period / 2
    shown = [[frame.rgb()] * count for frame, count in footage.at(nearest)]
    return cut(np.concatenate(shown))
