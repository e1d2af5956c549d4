"""Labelled stretches of a video: finding them in noisy probabilities, and writing them down."""

import html
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from jaxtyping import Float, Int

from vidjax.base import storage

UNKNOWN = "unknown"
# No step counts for more against a label than this probability does, and a change of label costs
# enough that one stray step never makes a segment.
_FLOOR, _CHANGE = 0.05, 1.6


class Segment(TypedDict):
    start: float
    end: float
    label: str
    confidence: float


def smoothed(
    probabilities: Float[np.ndarray, "steps classes"],
    classes: Sequence[str],
    step: float,
    duration: float,
    threshold: float,
) -> list[Segment]:
    """Returns segments that cover the video. One whose confidence is too low is unknown."""
    best = _likeliest_path(
        np.log(
            np.maximum(np.pad(probabilities, [(0, 0), (0, 1)], constant_values=threshold), _FLOOR)
        )
    )
    for first, last, state in _stretches(best):
        if state < len(classes) and probabilities[first:last, state].mean() < threshold:
            best[first:last] = len(classes)
    return [
        Segment(
            start=round(first * step, 3),
            end=round(min(last * step, duration), 3),
            label=[*classes, UNKNOWN][state],
            confidence=float(means[state] if state < len(classes) else means.max()),
        )
        for first, last, state in _stretches(best)
        for means in [probabilities[first:last].mean(axis=0)]
    ]


def _likeliest_path(scores: Float[np.ndarray, "steps states"]) -> Int[np.ndarray, " steps"]:
    """Viterbi's algorithm, where every change of state costs the same."""
    total, stayed = np.zeros(scores.shape[1]), np.empty(scores.shape, bool)
    path = np.empty(len(scores), int)  # first the leader before each step, then the answer
    for now, row in enumerate(scores):
        path[now], stayed[now] = total.argmax(), total >= total.max() - _CHANGE
        total = np.maximum(total, total.max() - _CHANGE) + row
    state = total.argmax()
    for now in reversed(range(len(scores))):
        path[now], state = state, state if stayed[now, state] else path[now]
    return path


def _stretches(states: Int[np.ndarray, " steps"]) -> list[tuple[int, int, int]]:
    edges = [0, *(np.flatnonzero(np.diff(states)) + 1).tolist(), len(states)]
    return [(first, last, int(states[first])) for first, last in itertools.pairwise(edges)]


def write_csv(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    rows = [[*segment.values(), n] for n, track in enumerate(tracks, 1) for segment in track]
    storage.write_csv(path, [[*Segment.__annotations__, "track"], *rows])


def write_vtt(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    cues = [
        f"{_stamp(segment['start'])} --> {_stamp(segment['end'])}\n"
        f"{html.escape(' '.join(segment['label'].split()), quote=False)} "
        f"({segment['confidence']:.0%})"
        for segment in sorted(itertools.chain(*tracks), key=lambda segment: segment["start"])
    ]
    storage.write_text(path, "\n\n".join(["WEBVTT", *cues]) + "\n")


def _stamp(time: float) -> str:
    minutes, milliseconds = divmod(round(time * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
