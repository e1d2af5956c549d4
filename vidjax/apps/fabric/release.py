"""Finding the moments in a video at which a swatch may have been let go.

A swatch lies still, gathers speed within a fraction of a second, and comes to rest. Lengths of time
here are in units of sqrt(size / g), in which swatches of all sizes fall alike.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage, signal

from vidjax.apps.fabric.refusals import Refusal

Frames = UInt8[np.ndarray, "frames height width 3"]
Series = Float[np.ndarray, " steps"]

SIZE = 128  # pixels a side, at which motion is measured
MOST_FALLS = 8

_NOISE, _CLEAR = 4, 24  # levels of change that do not count, and that count in full
_LEAST_ACTIVITY = 1e-3
_STRAY = 0.04  # the share of a fall's motion, on each side, that its extent leaves out
_ONSET = 0.07  # the share of a rise in activity at which it is seen to begin
_UNSEEN = 0.3  # A fall from rest goes on for up to so long before it shows.
_EARLY = 0.45  # The model bears a lead-in of this length, so a video may as well start there.

_FALL = 2.0  # for so long a swatch moves fastest
_PAUSE = (1.0, 3.6)  # when it lands on the ball, or when a curtain has swung out
_SETTLING = (5.0, 8.0)
# The most activity before the release, in the pause and while settling, over that of the fall.
_MOST_BEFORE, _MOST_IN_PAUSE, _MOST_SETTLING = 0.4, 0.6, 0.65


class Burst(NamedTuple):
    """A rise in activity, and the activity around it as shares of its peak."""

    start: float
    before: float
    in_pause: float
    settling: float

    @property
    def is_drop(self) -> bool:
        comes_to_rest = self.in_pause < _MOST_IN_PAUSE and self.settling < _MOST_SETTLING
        return self.before < _MOST_BEFORE and comes_to_rest


class Fall(NamedTuple):
    """When something starts to move, and where it does, in shares of the width and the height."""

    start: float
    middle: Float[np.ndarray, " 2"]
    extent: Float[np.ndarray, " 2"]
    unrest: float  # the activity before it, over its own


def find(frames: Frames, times: Float[np.ndarray, " frames"]) -> list[Fall]:
    """Returns what moves as a swatch does, the likeliest first, or raises a Refusal."""
    moving = activity(frames)
    if moving.max(initial=0) < _LEAST_ACTIVITY:
        raise Refusal("still", "Nothing moves in it, and stiffness is read from a fall.")
    drops = {burst.start: burst for burst in bursts(moving, times[:-1]) if burst.is_drop}
    if not drops:
        raise Refusal(
            "no_drop",
            "Nothing in it falls from rest and then settles, as a swatch does that is let go "
            "before a still camera.",
        )
    return [_located(frames, times, burst) for burst in list(drops.values())[:MOST_FALLS]]


def activity(frames: Frames) -> Series:
    """Returns the share of the picture that changes from each frame to the next."""
    shares = np.array([change.mean() for change in _changes(frames)])
    # A cut, a flash or a repeated frame lasts one step.
    return ndimage.median_filter(shares, 3, mode="nearest")


def _changes(frames: Frames) -> Iterator[Float[np.ndarray, "height width"]]:
    """Yields how surely each pixel has changed since the frame before, from 0 to 1.

    A colour that was within a pixel's reach is no change, so a trembling camera counts for little.
    """
    reach = np.ones((3, 3), np.uint8)
    for before, after in itertools.pairwise(frames):
        brighter = cv2.subtract(after, cv2.dilate(before, reach))
        darker = cv2.subtract(cv2.erode(before, reach), after)
        red, green, blue = cv2.split(cv2.max(brighter, darker))
        levels = np.clip(cv2.max(red, cv2.max(green, blue)), _NOISE, _CLEAR)
        yield (levels - _NOISE) / np.float32(_CLEAR - _NOISE)


def _located(frames: Frames, times: Float[np.ndarray, " frames"], burst: Burst) -> Fall:
    falling = frames[(burst.start <= times) & (times <= burst.start + 1.5 * _FALL)]
    changed = sum(_changes(falling), np.full(frames.shape[1:3], 1e-9))

    def span(weights: Float[np.ndarray, " places"]) -> Float[np.ndarray, " 2"]:
        places = (np.arange(len(weights)) + 0.5) / len(weights)
        return np.quantile(places, [_STRAY, 1 - _STRAY], weights=weights, method="inverted_cdf")

    low, high = np.transpose([span(changed.sum(axis=0)), span(changed.sum(axis=1))])
    return Fall(burst.start, (low + high) / 2, high - low, burst.before)


def bursts(moving: Series, times: Series) -> list[Burst]:
    """Returns the rises in activity, the steepest first. Before the video, all counts as still."""
    total = np.concatenate([[0], np.cumsum(moving)])
    earlier, later = (np.searchsorted(times, times + shift) for shift in (-_FALL, _FALL))
    rise = (total[later] - total[:-1]) - (total[:-1] - total[earlier])
    steps_a_fall = max(np.max(later - np.arange(len(times))), 1)
    peaks, _ = signal.find_peaks(np.pad(rise, 1), _LEAST_ACTIVITY, distance=steps_a_fall)
    steepest = sorted(peaks - 1, key=lambda step: -rise[step])
    return [_burst(moving, times, slice(earlier[s], s), slice(s, later[s])) for s in steepest]


def _burst(moving: Series, times: Series, lead_in: slice, fall: slice) -> Burst:
    peak = moving[fall].max()
    rest = np.median(moving[lead_in]) if times[fall.start] > _FALL / 2 else 0
    first = fall.start + int(np.argmax(moving[fall] >= (rest + peak) / 2))
    earliest = np.searchsorted(times, times[fall.start] - _FALL / 4)
    while first > earliest and moving[first - 1] > rest + _ONSET * (peak - rest):
        first -= 1
    start = float(times[first] - _UNSEEN)
    if start < _EARLY:
        start = 0.0

    def between(early: float, late: float) -> Series:
        within = moving[(start + early <= times) & (times < start + late)]
        return within / peak if len(within) else np.zeros(1)

    before, settling = between(-_FALL, 0).mean(), between(*_SETTLING).mean()
    return Burst(start, before, between(*_PAUSE).min(), settling)
