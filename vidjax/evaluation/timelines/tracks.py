"""What runs with the same classes make of a video: predictions over time, and segments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.evaluation.timelines import smoothing, tuning, windows
from vidjax.evaluation.timelines.segments import Segment
from vidjax.runs.ensemble import Ensemble
from vidjax.tasks.base import Predictions
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot

_NUMBER_COLUMNS = ("estimate", "low", "high")


@dataclasses.dataclass(frozen=True)
class Track:
    """The result, and the settings that gave it. All times are in seconds."""

    task: str  # as `task_of` gives it
    classes: Sequence[str]
    step: float
    window: float  # the longest of the runs' own; 0 for stills
    threshold: float | dict[str, float] | None  # that of all classes, or of each tag
    edges: Float[np.ndarray, " steps+1"]  # when each step starts, and when the last one ends
    predictions: Predictions  # with a row for each step
    unfamiliar: Bool[np.ndarray, " steps"]
    segments: list[Segment]

    def summary(self) -> dict[str, Any]:
        """Returns the track's part of the JSON document."""
        return {
            "segments": self.segments,
            "step": self.step,
            "window": round(self.window, 3),
            "threshold": self.threshold,
        }


def task_of(ensemble: Ensemble) -> str:
    """Returns what there is to say of a moment: its "class", its "tags" or a "number"."""
    return ensemble.task.measure.kind


def check(ensemble: Ensemble, threshold: float | None = None) -> None:
    """Raises if runs cannot label a video, or not with this setting."""
    for run in ensemble.runs:
        run.check_labels_windows()
    if threshold is not None and task_of(ensemble) == "number":
        raise UserError("--threshold would have no effect: the run estimates a number.")


def label(
    ensemble: Ensemble,
    footage: Footage,
    shots: Sequence[Shot],
    *,
    step: float | None = None,
    window: float | None = None,
    threshold: float | None = None,
) -> Track:
    """Labels a video over time. A setting that is None is chosen from the runs."""
    runs, clarity = ensemble.runs, clarity_of(ensemble)
    spans = [windows.trained_span(run, footage.period) for run in runs]
    own_windows = [window or tuning.default_window(*pair) for pair in zip(runs, spans, strict=True)]
    window = max(own_windows)
    if step is None:
        step = tuning.default_step(window, not any(map(windows.reads_whole_clips, runs)))

    edges = windows.step_edges(shots, step)
    each = [
        windows.slide(run, footage, shots, edges, own_window, span)
        for run, own_window, span in zip(runs, own_windows, spans, strict=True)
    ]
    steps = smoothing.Steps(edges, [shot.start for shot in shots])
    return smoothed(ensemble, ensemble.join(each), steps, step, window, threshold, clarity)


def clarity_of(ensemble: Ensemble) -> tuning.Clarity | None:
    """Returns None for tags and numbers, whose smoothing needs none."""
    return tuning.measure_clarity(ensemble.runs) if task_of(ensemble) == "class" else None


def smoothed(
    ensemble: Ensemble,
    predictions: Predictions,
    steps: smoothing.Steps,
    step: float,
    window: float,
    threshold: float | None,
    clarity: tuning.Clarity | None,
) -> Track:
    """Finds the segments in predictions that have a row for each step."""
    classes, task, edges = ensemble.classes, task_of(ensemble), steps.edges
    shortest = tuning.shortest_event(window)
    novelty = predictions.get("novelty", np.zeros(len(edges) - 1))
    unfamiliar = steps.lasting(novelty > tuning.most_novelty(window), shortest)
    # A window that straddles two familiar events is unlike either, so novelty must outlast one.
    unfamiliar = steps.outlasting(unfamiliar, window + step / 2)

    used: float | dict[str, float] | None = None
    if clarity is not None:
        if threshold is None:
            threshold = tuning.default_threshold(clarity, len(classes))
        used = round(threshold, 3)
        found = smoothing.of_classes(
            predictions["probabilities"],
            classes,
            steps,
            threshold=threshold,
            change_cost=tuning.change_cost(clarity, window),
            unfamiliar=unfamiliar,
        )
    elif task == "tags":
        thresholds = predictions["thresholds"][0]
        if threshold is not None:
            thresholds = np.full(len(classes), threshold)
        used = dict(zip(classes, thresholds.round(3).tolist(), strict=True))
        found = smoothing.of_tags(
            predictions["probabilities"],
            classes,
            steps,
            thresholds=thresholds,
            shortest=shortest,
            unfamiliar=unfamiliar,
        )
    else:
        estimate, low, high = (predictions[name] for name in _NUMBER_COLUMNS)
        found = smoothing.of_number(
            estimate, low, high, steps, shortest=shortest, unfamiliar=unfamiliar
        )
    return Track(task, classes, step, window, used, edges, predictions, unfamiliar, found)


def write_probabilities(path: Path, track: Track) -> None:
    """Writes a row for each step, as it was before any smoothing."""
    columns = {"start": track.edges[:-1].round(3), "end": track.edges[1:].round(3)}
    for number, name in enumerate(track.classes):
        columns[f"p({name})"] = track.predictions["probabilities"][:, number].astype(float).round(6)
    for name in (*_NUMBER_COLUMNS, "novelty"):
        if name in track.predictions:
            columns[name] = track.predictions[name].astype(float)
    storage.write_csv(path, [list(columns), *np.column_stack(list(columns.values())).tolist()])
