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
CHANGE_AT_A_CUT = 0.5  # as a share of the cost elsewhere: events often start with a shot

_FLOOR = 0.05


class Segment(TypedDict):
    start: float
    end: float
    label: str
    confidence: float


def log_scores(
    probabilities: Float[np.ndarray, "..."], num_classes: int
) -> Float[np.ndarray, "..."]:
    """Returns log probabilities with a floor, so that no one step can rule a label out."""
    floor = min(_FLOOR, 0.5 / num_classes)
    return np.log(np.maximum(probabilities, floor), dtype=np.float64)


def smoothed(
    probabilities: Float[np.ndarray, "steps classes"],
    classes: Sequence[str],
    edges: Float[np.ndarray, " steps+1"],
    *,
    threshold: float,
    change_cost: float,
    cuts: Sequence[float] = (),
) -> list[Segment]:
    """Returns the segments with the highest total score, which cover all the steps.

    A label scores its log probability for every second that it lasts, so the result does not
    depend on how finely the time is divided.

    Args:
        probabilities: Those of each step.
        classes: The names of their columns.
        edges: The time at which each step starts, and then the time at which the last one ends.
        threshold: A segment is unknown if no class has this mean probability in it.
        change_cost: What each change of label takes off the total.
        cuts: The edges at which a shot starts.
    """
    unknown = len(classes)
    seconds = np.diff(edges)
    with_unknown = np.column_stack([probabilities, _unknown_share(probabilities, threshold)])
    scores = log_scores(with_unknown, len(classes)) * seconds[:, None]
    costs = change_cost * np.where(np.isin(edges[:-1], cuts), CHANGE_AT_A_CUT, 1)
    states = _likeliest_path(scores, costs)

    def means(steps: slice) -> Float[np.ndarray, " classes"]:
        return np.average(probabilities[steps], axis=0, weights=seconds[steps])

    # The path compares means of logarithms, but a confidence is a plain mean.
    for steps, state in _stretches(states):
        mean = means(steps)
        if state == unknown or mean[state] < threshold:
            states[steps] = mean.argmax() if mean.max() >= threshold else unknown

    found = []
    for steps, state in _stretches(states):
        mean = means(steps)
        segment = Segment(
            start=round(float(edges[steps.start]), 3),
            end=round(float(edges[steps.stop]), 3),
            label=UNKNOWN if state == unknown else classes[state],
            confidence=float(mean.max() if state == unknown else mean[state]),
        )
        found.append(segment)
    return found


def _unknown_share(
    probabilities: Float[np.ndarray, "steps classes"], threshold: float
) -> Float[np.ndarray, " steps"]:
    """Returns what stands for the probability of `unknown` at each step.

    It leads where no class reaches the threshold. Elsewhere it is no better than the runner-up, or
    one long unknown segment would be cheaper than many short and clear ones.
    """
    runner_up, best = np.sort(probabilities, axis=1)[:, -2:].T
    return np.where(best < threshold, threshold, np.minimum(runner_up, threshold))


def _likeliest_path(
    scores: Float[np.ndarray, "steps states"], costs: Float[np.ndarray, " steps"]
) -> Int[np.ndarray, " steps"]:
    """Viterbi's algorithm, where any change of state just before a step has that step's cost."""
    totals = np.zeros(scores.shape[1])
    leaders = np.empty(len(scores), int)  # the best state before each step
    stayed = np.empty(scores.shape, bool)  # whether the best path to a state was already in it
    for step, (row, cost) in enumerate(zip(scores, costs, strict=True)):
        leaders[step] = totals.argmax()
        after_change = totals.max() - cost
        stayed[step] = totals >= after_change
        totals = np.maximum(totals, after_change) + row

    path = np.empty(len(scores), int)
    state = totals.argmax()
    for step in reversed(range(len(scores))):
        path[step] = state
        if not stayed[step, state]:
            state = leaders[step]
    return path


def _stretches(states: Int[np.ndarray, " steps"]) -> list[tuple[slice, int]]:
    """Returns each stretch of steps in one state, with that state."""
    changes = np.flatnonzero(np.diff(states)) + 1
    limits = [0, *changes.tolist(), len(states)]
    return [(slice(first, stop), int(states[first])) for first, stop in itertools.pairwise(limits)]


def write_csv(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    header = [*Segment.__annotations__, "track"]
    rows = [
        [*segment.values(), number] for number, track in enumerate(tracks, 1) for segment in track
    ]
    storage.write_csv(path, [header, *rows])


def write_vtt(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    in_order = sorted(itertools.chain(*tracks), key=lambda segment: segment["start"])
    storage.write_text(path, "\n\n".join(["WEBVTT", *map(_subtitle, in_order)]) + "\n")


def _subtitle(segment: Segment) -> str:
    one_line = " ".join(segment["label"].split())
    label = html.escape(one_line, quote=False)
    times = f"{_timestamp(segment['start'])} --> {_timestamp(segment['end'])}"
    return f"{times}\n{label} ({segment['confidence']:.0%})"


def _timestamp(time: float) -> str:
    minutes, milliseconds = divmod(round(time * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02d}:{minutes:02d}:{milliseconds / 1000:06.3f}"
