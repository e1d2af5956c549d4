"""Choosing which frames of a video a model sees."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

# Containers round timestamps, at worst to a millisecond; that must not decide the frame.
_ROUNDING = 2e-3
# A frame from before a stretch belongs to it if it stays on screen for so many seconds of it.
_HELD = 0.25
# With a largest gap, a long clip has at most so many times the frames of a short one.
MOST_MULTIPLES = 32


class Stretch(NamedTuple):
    """A run of consecutive frames, and the seconds for which they are on screen."""

    first: int
    times: Float[np.ndarray, " frames"]
    end: float | None  # None where the last frame lasts as long as most do


def end_time(times: Float[np.ndarray, " frames"]) -> float:
    """Returns when the last frame leaves the screen."""
    return float(times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0))


def spread(
    times: Float[np.ndarray, " frames"], count: int, offset: float = 0.5, end: float | None = None
) -> Int[np.ndarray, " chosen"]:
    """Returns the frames on screen `offset` of the way through `count` equal parts of the video.

    A video with no more than `count` frames gives each of them once.
    """
    if len(times) <= count:
        return np.arange(len(times))
    length = (end_time(times) if end is None else end) - times[0]
    moments = times[0] + (np.arange(count) + offset) / count * length
    slack = min(_ROUNDING, np.median(np.diff(times)) / 4)
    return on_screen(times, moments, slack)


def on_screen(
    times: Float[np.ndarray, " frames"],
    moments: Float[np.ndarray, " moments"],
    slack: float = _ROUNDING,
) -> Int[np.ndarray, " moments"]:
    """Returns the frame that is showing at each moment."""
    return np.searchsorted(times, moments + slack, side="right") - 1


def stretch(times: Float[np.ndarray, " frames"], start: float, end: float | None) -> Stretch:
    """Returns the frames from `start` up to `end`, which must overlap the video."""
    first = int(np.searchsorted(times, start - _ROUNDING))
    stop = len(times) if end is None else int(np.searchsorted(times, end - _ROUNDING))
    if first > 0 and (first >= stop or times[first] - start > _HELD):
        first -= 1
    stop = max(stop, first + 1)
    within = times[first:stop].copy()
    if within[0] < start - _ROUNDING:
        within[0] = start
    last_is_held = end is not None and stop < len(times) and end - end_time(within) > _HELD
    return Stretch(first, within, end if last_is_held else None)


def choose(
    times: Float[np.ndarray, " frames"],
    num_frames: int | None,
    stride: int | None,
    duration: float | None = None,
    offset: float | None = None,
    end: float | None = None,
    max_gap: float | None = None,
) -> Int[np.ndarray, " chosen"]:
    """Returns every `stride`-th frame up to `num_frames`, or without a stride, spread frames.

    `end` is when the last frame leaves the screen, if it stays for longer than most. Spread frames
    that would lie over `max_gap` seconds apart become a multiple of `num_frames`.
    """
    if duration is not None:
        times = times[times - times[0] < max(duration - _ROUNDING, _ROUNDING)]
        end = None if end is None else min(end, times[0] + duration)
    if stride is None and num_frames is not None:
        length = (end_time(times) if end is None else end) - times[0]
        multiple = math.ceil((length - _ROUNDING) / (num_frames * max_gap)) if max_gap else 1
        num_frames *= min(max(multiple, 1), MOST_MULTIPLES)
        return spread(times, num_frames, 0.5 if offset is None else offset, end)
    chosen = np.arange(len(times))[::stride][:num_frames]
    return chosen + round((offset or 0) * (len(times) - 1 - chosen[-1]))


def evenly(available: int, count: int) -> Int[np.ndarray, " count"]:
    """Returns exactly `count` places from the first to the last, repeating some if need be."""
    return np.linspace(0, available - 1, count).round().astype(int)
