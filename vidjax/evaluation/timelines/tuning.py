"""Choosing how to slide runs over a video, from their training clips and validation results."""

import csv
import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UserError
from vidjax.evaluation.timelines import smoothing, windows
from vidjax.runs.run import Run

# A window as long as a training clip would nearly always straddle two events of that length.
WINDOW_IN_SPANS = 3 / 8
# An event as clear as a typical validation example is kept if it lasts this long.
SHORTEST_IN_WINDOWS = 0.4
SHORTEST_FOR_STILLS = 1.5  # seconds, so that one stray frame at the default step is no event
# A window's mean features vary more than those of the whole clips that set the scale of novelty.
MOST_NOVELTY_OF_A_WINDOW = 1.05

_STEPS = (1.0, 0.5, 0.25, 0.1)  # seconds
_STEPS_IN_A_WINDOW = 3
_ASSUMED_ANSWER = (0.9, 0.1)  # the two highest probabilities, of a run without validation results


@dataclasses.dataclass(frozen=True)
class Clarity:
    """How clearly runs typically name an example that they get right."""

    confidence: float  # the probability of its label
    margin: float  # the lead of that label's score over the runner-up's


def default_window(run: Run, span: float) -> float:
    """Returns the seconds that a run sees at once, given those of a training clip."""
    window = WINDOW_IN_SPANS * span
    return max(window, min(span, _STEPS[0])) if windows.reads_whole_clips(run) else window


def default_step(window: float, shares_frames: bool = True) -> float:
    """Returns a round number of seconds that fits in a window several times.

    Where windows share no work, it fits just once, so that each moment is paid for once.
    """
    if window == 0:
        return _STEPS[0]  # A run of stills pays for a frame at every step.
    count = _STEPS_IN_A_WINDOW if shares_frames else 1
    fitting = [step for step in _STEPS if step * count <= window]
    return max(fitting, default=_STEPS[-1])


def default_threshold(clarity: Clarity, num_classes: int) -> float:
    """Returns the confidence a third of the way from chance to the runs' typical one.

    It is at most a half, since a label that is likelier than all others together is not unknown.
    """
    chance = 1 / num_classes
    return min(chance + (clarity.confidence - chance) / 3, 0.5)


def shortest_event(window: float) -> float:
    return SHORTEST_IN_WINDOWS * window if window else SHORTEST_FOR_STILLS


def most_novelty(window: float) -> float:
    """Returns the novelty up to which a window counts as familiar."""
    return MOST_NOVELTY_OF_A_WINDOW if window else 1


def change_cost(clarity: Clarity, window: float) -> float:
    """Returns what a change of label costs, in the units of `smoothing.of_classes`."""
    return clarity.margin * shortest_event(window) / 2  # An event pays for two changes.


def measure_clarity(runs: Sequence[Run]) -> Clarity:
    """Returns the medians over the validation examples that the runs got right."""
    top_two = np.concatenate([_right_answers(run) for run in runs])
    if len(top_two) == 0:
        top_two = np.array([_ASSUMED_ANSWER])
    scores = smoothing.log_scores(top_two, len(runs[0].classes))
    return Clarity(
        confidence=float(np.median(top_two[:, 0])),
        margin=float(np.median(scores[:, 0] - scores[:, 1])),
    )


def _right_answers(run: Run) -> Float[np.ndarray, "examples 2"]:
    """Returns the two highest probabilities of each validation example that a run got right."""
    table = run.folder.validation
    if not table.exists():
        return np.empty((0, 2))
    columns = [f"p({name})" for name in run.classes]
    try:
        with table.open(newline="", encoding="utf-8-sig") as file:
            right = [row for row in csv.DictReader(file) if row["correct"] == "1"]
        values = [float(row[column]) for row in right for column in columns]
        probabilities = np.asarray_chkfinite(values).reshape(len(right), len(columns))
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise UserError(f"{table} is damaged: it is not as vidjax wrote it.") from error
    descending = np.sort(probabilities, axis=1)[:, ::-1]
    return descending[:, :2]
