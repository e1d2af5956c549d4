"""Choosing which frames of a video a model sees."""

import numpy as np
from jaxtyping import Float, Int

# Containers round timestamps, at worst to a millisecond; that must not decide the frame.
_ROUNDING = 2e-3


def end_time(times: Float[np.ndarray, " frames"]) -> float:
    """Returns when the last frame leaves the screen."""
    return float(times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0))


def spread(
    times: Float[np.ndarray, " frames"], count: int, offset: float = 0.5
) -> Int[np.ndarray, " chosen"]:
    """Returns the frames on screen `offset` of the way through `count` equal parts of the video.

    A video with no more than `count` frames gives each of them once.
    """
    if len(times) <= count:
        return np.arange(len(times))
    moments = times[0] + (np.arange(count) + offset) / count * (end_time(times) - times[0])
    slack = min(_ROUNDING, np.median(np.diff(times)) / 4)
    return on_screen(times, moments, slack)


def on_screen(
    times: Float[np.ndarray, " frames"],
    moments: Float[np.ndarray, " moments"],
    slack: float = _ROUNDING,
) -> Int[np.ndarray, " moments"]:
    """Returns the frame that is showing at each moment."""
    return np.searchsorted(times, moments + slack, side="right") - 1


def choose(
    times: Float[np.ndarray, " frames"],
    num_frames: int | None,
    stride: int | None,
    duration: float | None = None,
    offset: float | None = None,
) -> Int[np.ndarray, " chosen"]:
    """Returns every `stride`-th frame up to `num_frames`, or without a stride, spread frames."""
    if duration is not None:
        times = times[times - times[0] < max(duration - _ROUNDING, _ROUNDING)]
    if stride is None and num_frames is not None:
        return spread(times, num_frames, 0.5 if offset is None else offset)
    chosen = np.arange(len(times))[::stride][:num_frames]
    return chosen + round((offset or 0) * (len(times) - 1 - chosen[-1]))


def evenly(available: int, count: int) -> Int[np.ndarray, " count"]:
    """Returns exactly `count` places from the first to the last, repeating some if need be."""
    return np.linspace(0, available - 1, count).round().astype(int)
