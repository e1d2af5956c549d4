"""Finding segments in noisy predictions: of one class at a time, of tags, or of a number."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from vidjax.evaluation.timelines.segments import UNKNOWN, Segment

CHANGE_AT_A_CUT = 0.5  # as a share of the cost elsewhere: events often start with a shot

_FLOOR = 0.05
_LEVELS = 64  # among which a stretch of a number is first placed

Flags = Bool[np.ndarray, " steps"]
Numbers = Float[np.ndarray, " steps"]
Probabilities = Float[np.ndarray, "steps classes"]


@dataclasses.dataclass(frozen=True)
class Steps:
    """The parts of a video that each have a prediction.

    A state scores for every second that it lasts, and each change of state has a cost. So the
    segments do not depend on how finely the time is divided.
    """

    edges: Float[np.ndarray, " steps+1"]  # when each starts, and then when the last one ends
    cuts: Sequence[float] = ()  # the edges at which a shot starts

    @property
    def seconds(self) -> Numbers:
        return np.diff(self.edges)

    def best_states(
        self, scores: Float[np.ndarray, "steps states"], change_cost: float
    ) -> Int[np.ndarray, " steps"]:
        """Returns the path with the highest total score."""
        costs = change_cost * np.where(np.isin(self.edges[:-1], self.cuts), CHANGE_AT_A_CUT, 1)
        return _likeliest_path(scores * self.seconds[:, None], costs)

    def lasting(self, flags: Flags, shortest: float) -> Flags:
        """Returns the flags without the changes that are undone within `shortest` seconds."""
        return self.best_states(np.column_stack([~flags, flags]), shortest / 2) == 1

    def outlasting(self, flags: Flags, seconds: float) -> Flags:
        """Returns the flags of the stretches that are longer than that, or are whole shots."""
        kept, limits = flags.copy(), {self.edges[0], *self.cuts, self.edges[-1]}
        for part, _ in _stretches(flags):
            start, end = self.edges[part.start], self.edges[part.stop]
            if end - start <= seconds and not {start, end} <= limits:
                kept[part] = False
        return kept

    def mean(self, values: Float[np.ndarray, "steps ..."], steps: slice) -> np.ndarray:
        return np.average(values[steps], axis=0, weights=self.seconds[steps])

    def segment(self, steps: slice, label: str, confidence: float | np.ndarray) -> Segment:
        start, end = (round(float(self.edges[place]), 3) for place in (steps.start, steps.stop))
        return Segment(start=start, end=end, label=label, confidence=float(confidence))


def log_scores(
    probabilities: Float[np.ndarray, "..."], num_classes: int
) -> Float[np.ndarray, "..."]:
    """Returns log probabilities with a floor, so that no one step can rule a label out."""
    floor = min(_FLOOR, 0.5 / num_classes)
    return np.log(np.maximum(probabilities, floor), dtype=np.float64)


def of_classes(
    probabilities: Probabilities,
    classes: Sequence[str],
    steps: Steps,
    *,
    threshold: float,
    change_cost: float,
    unfamiliar: Flags | bool = False,
) -> list[Segment]:
    """Returns segments that cover all the steps. A label scores its log probability.

    A segment is unknown if its footage is `unfamiliar`, or if no class has a mean probability of
    `threshold` in it.
    """
    unknown, strange = len(classes), len(classes) + 1
    with_unknown = np.column_stack([probabilities, _unknown_share(probabilities, threshold)])
    states = steps.best_states(log_scores(with_unknown, len(classes)), change_cost)
    states = np.where(unfamiliar, strange, states)

    # The path compares means of logarithms, but a confidence is a plain mean.
    for part, state in _stretches(states):
        mean = steps.mean(probabilities, part)
        if state == strange:
            states[part] = unknown
        elif state == unknown or mean[state] < threshold:
            states[part] = mean.argmax() if mean.max() >= threshold else unknown

    found = []
    for part, state in _stretches(states):
        mean = steps.mean(probabilities, part)
        if state == unknown:
            found.append(steps.segment(part, UNKNOWN, mean.max()))
        else:
            found.append(steps.segment(part, classes[state], mean[state]))
    return found


def of_tags(
    probabilities: Probabilities,
    classes: Sequence[str],
    steps: Steps,
    *,
    thresholds: Float[np.ndarray, " classes"],
    shortest: float,
    unfamiliar: Flags,
) -> list[Segment]:
    """Returns the segments of each tag, which may overlap. Unfamiliar footage has no tags."""
    found = [
        steps.segment(part, UNKNOWN, steps.mean(probabilities, part).max())
        for part, is_unfamiliar in _stretches(unfamiliar)
        if is_unfamiliar
    ]
    for name, own, threshold in zip(classes, probabilities.T, thresholds, strict=True):
        applies = steps.lasting(own >= threshold, shortest) & ~unfamiliar
        found += [
            steps.segment(part, name, steps.mean(own, part))
            for part, is_on in _stretches(applies)
            if is_on
        ]
    return sorted(found, key=lambda segment: (segment["start"], segment["end"]))


def of_number(
    estimate: Numbers,
    low: Numbers,
    high: Numbers,
    steps: Steps,
    *,
    shortest: float,
    unfamiliar: Flags,
) -> list[Segment]:
    """Returns segments that cover all the steps, and in each of which the number holds steady.

    A level between two others, as a window gives while it passes from one to the other, is kept
    only if it lasts for `shortest` seconds.
    """
    levels = np.linspace(estimate.min(), estimate.max(), _LEVELS)
    half_width = max(float(np.median(high - low)) / 2, np.finfo(np.float32).tiny)
    # With a ceiling, one wild estimate counts for no more than a clearly different one.
    misfits = np.minimum(np.abs(estimate[:, None] - levels) / half_width, 1)
    states = np.where(unfamiliar, _LEVELS, steps.best_states(-misfits, shortest))
    found = []
    for part, state in _stretches(states):
        value, *interval = (float(np.median(one[part])) for one in (estimate, low, high))
        agreement = steps.mean((low <= value) & (value <= high), part)
        if state == _LEVELS:
            found.append(steps.segment(part, UNKNOWN, agreement))
        else:
            segment = steps.segment(part, f"{value:.4g}", agreement)
            segment.update({"value": value, "interval": interval})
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


def _stretches(states: Int[np.ndarray, " steps"] | Flags) -> list[tuple[slice, int]]:
    """Returns each stretch of steps in one state, with that state."""
    changes = np.flatnonzero(np.diff(states)) + 1
    limits = [0, *changes.tolist(), len(states)]
    return [(slice(first, stop), int(states[first])) for first, stop in itertools.pairwise(limits)]
