"""Sliding a run over a video of any length."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from vidjax.base import progress
from vidjax.features.windows import Moments
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot

log = logging.getLogger(__name__)


FEWEST_FRAMES = 3  # in a window, so that it still shows a movement

_ASSUMED_SPAN = 4.0  # seconds


def trained_span(run: Run, period: float) -> float:
    """Returns the seconds that the frames of a training clip covered; 0 for stills.

    `period` is the seconds of a frame in the video at hand, for a run that has not recorded them.
    """
    if run.span is not None:
        return run.span
    sampler = run.sampler
    if sampler.stride:
        span = sampler.stride * sampler.num_frames * period
    else:
        span = sampler.duration or _ASSUMED_SPAN
    log.info("%s does not record how long its clips were. Assuming %g s.", run.folder.path, span)
    return span


def step_edges(shots: Sequence[Shot], step: float) -> Float[np.ndarray, " steps+1"]:
    """Returns the time at which each step starts, and then the end of the video.

    These are the multiples of `step`, but a cut takes the place of the one nearest to it. So a
    step lies within one shot, a segment can end exactly at a cut, and no shot is passed over.
    """
    limits = np.array([*(shot.start for shot in shots), shots[-1].end])
    multiples = np.arange(math.ceil(limits[-1] / step))
    replaced = np.round(limits / step)
    return np.union1d(limits, np.setdiff1d(multiples, replaced) * step)


def slide(
    run: Run,
    footage: Footage,
    shots: Sequence[Shot],
    edges: Float[np.ndarray, " steps+1"],
    window: float,
    span: float,
) -> Predictions:
    """Returns the predictions for a window of so many seconds, centred on each step in turn.

    A window stays within its shot, since a training clip has no cuts. `span` is the run's
    `trained_span`. A window of 0 seconds is one frame.
    """
    middles = (edges[:-1] + edges[1:]) / 2
    if window == 0:
        return predict(run, footage, list(middles[:, None]))
    count = frames_in_window(run, window, span)
    # A short shot is spread as a short clip is, but at no more than twice the usual cost.
    finest = None if run.sampler.stride else min(window, span or window) / count / 2
    shot_numbers = np.searchsorted([shot.start for shot in shots], middles, "right") - 1
    chosen = [
        moments_in(shots[number], middle, window, count, finest)
        for number, middle in zip(shot_numbers, middles, strict=True)
    ]
    # Neighbouring steps often have the same window, which is then classified once.
    _, firsts, places = np.unique(
        [moments[0] for moments in chosen], return_index=True, return_inverse=True
    )
    predictions = predict(run, footage, [chosen[first] for first in firsts])
    return {name: rows[places] for name, rows in predictions.items()}


def reads_whole_clips(run: Run) -> bool:
    """Returns whether a frozen backbone sees a clip at once, so that windows share no work."""
    return run.spec.frames_a_piece > 1


def frames_in_window(run: Run, window: float, span: float) -> int:
    """A window shorter than a training clip takes fewer frames, to keep that clip's pace."""
    sampler = run.sampler
    if window >= span or reads_whole_clips(run):
        return sampler.num_frames
    at_trained_pace = round(sampler.num_frames * window / span)
    # A run with a stride has seen one pace only. Others have seen shorter clips sampled densely.
    fewest = 2 if sampler.stride else FEWEST_FRAMES
    return min(max(at_trained_pace, fewest), sampler.num_frames)


def moments_in(
    shot: Shot, middle: float, window: float, count: int, finest: float | None
) -> Moments:
    """All the windows of a shot take their frames from one even grid, and so share them.

    In a shot too short for `count` frames, they may be as close as `finest` seconds.
    """
    length = shot.end - shot.start
    places = max(round(count * length / window), 1)
    if places < count and finest is not None:
        places = min(count, max(round(length / finest), 1))
    count = min(count, places)
    interval = length / places
    centred = round((middle - shot.start) / interval - count / 2)
    first = min(max(centred, 0), places - count)
    return shot.start + (first + np.arange(count) + 0.5) * interval


def classify(
    run: Run, footage: Footage, moments: Sequence[Moments]
) -> Float[np.ndarray, "windows classes"]:
    """Returns the probabilities of windows given in order."""
    return predict(run, footage, moments)["probabilities"]


def predict(run: Run, footage: Footage, moments: Sequence[Moments]) -> Predictions:
    """Returns the predictions for windows given in order. A frame meets the backbone once."""
    answers = run.predict_windows(footage.frames(), moments)
    bar = progress.bar(answers, "Classifying", "window", total=len(moments))
    each = [predictions for _, predictions in bar]
    return {name: np.concatenate([one[name] for one in each]) for name in each[0]}
