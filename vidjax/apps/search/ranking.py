"""From a score for every window to a few separate moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# A dip of less than this share of the scores' range parts no two moments. Without it, a still
# scene that fills most of the footage, and so lies at the median, would fall into many.
_RIPPLE = 0.1


class Windows(NamedTuple):
    """One video's windows, in order. Those of one shot may overlap."""

    spans: Float[np.ndarray, "windows 2"]  # the second at which each starts, and ends
    shots: Float[np.ndarray, " windows"]  # the second at which its shot starts


class Moment(NamedTuple):
    video: int
    start: float
    end: float
    peak: tuple[float, float]  # the span of its best window
    score: float


def best_moments(
    videos: Sequence[Windows], scores: Sequence[Float[np.ndarray, " windows"]], count: int
) -> list[Moment]:
    """Returns up to `count` moments that do not overlap, the best first.

    A moment is a peak of the scores at its full width at half height, within one shot. Heights
    count from the median window, which stands for footage that does not match.
    """
    all_scores = np.concatenate(scores)
    median = np.median(all_scores)
    ripple = _RIPPLE * np.ptp(all_scores)
    places = [(video, window) for video, own in enumerate(scores) for window in range(len(own))]
    covered = [np.zeros(len(own), bool) for own in scores]
    moments: list[Moment] = []
    for place in np.argsort(-all_scores, kind="stable"):
        video, peak = places[place]
        if covered[video][peak]:
            continue
        (spans, shots), score = videos[video], all_scores[place]
        half_height = score - max(abs(score - median) / 2, ripple)
        first, last = _stretch_around(peak, (scores[video] >= half_height) & (shots == shots[peak]))
        start, end = spans[first, 0], spans[last, 1]
        # A lesser peak that runs into a better one is only its shoulder.
        is_shoulder = covered[video][first : last + 1].any()
        covered[video][first : last + 1] = True
        if is_shoulder:
            continue
        covered[video] |= (spans[:, 0] < end) & (spans[:, 1] > start)
        peak_span = float(spans[peak, 0]), float(spans[peak, 1])
        moments.append(Moment(video, float(start), float(end), peak_span, float(score)))
        if len(moments) == count:
            break
    return moments


def _stretch_around(place: int, inside: np.ndarray) -> tuple[int, int]:
    """Returns the first and the last place of the unbroken stretch that has `place` in it."""
    outside = np.concatenate([[-1], np.flatnonzero(~inside), [len(inside)]])
    after = np.searchsorted(outside, place)
    return int(outside[after - 1]) + 1, int(outside[after]) - 1
