"""What runs with the same classes make of a video: probabilities over time, and segments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.base import storage
from vidjax.evaluation.timelines import segments, tuning, windows
from vidjax.runs.ensemble import Ensemble
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot


@dataclasses.dataclass(frozen=True)
class Track:
    """The result, and the settings that gave it. All times are in seconds."""

    classes: Sequence[str]
    step: float
    window: float  # the longest of the runs' own; 0 for stills
    threshold: float
    edges: Float[np.ndarray, " steps+1"]  # when each step starts, and when the last one ends
    probabilities: Float[np.ndarray, "steps classes"]
    segments: list[segments.Segment]

    def summary(self) -> dict[str, Any]:
        """Returns the track's part of the JSON document."""
        return {
            "segments": self.segments,
            "step": self.step,
            "window": round(self.window, 3),
            "threshold": round(self.threshold, 3),
        }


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
    clarity = tuning.measure_clarity(ensemble.runs)
    spans = [windows.trained_span(run, footage) for run in ensemble.runs]
    own_windows = [window or tuning.WINDOW_IN_SPANS * span for span in spans]
    window = max(own_windows)
    if step is None:
        step = tuning.default_step(window)
    if threshold is None:
        threshold = tuning.default_threshold(clarity, len(ensemble.classes))

    edges = windows.step_edges(shots, step)
    probabilities = ensemble.average(
        windows.slide(run, footage, shots, edges, own_window, span)
        for run, own_window, span in zip(ensemble.runs, own_windows, spans, strict=True)
    )
    found = segments.smoothed(
        probabilities,
        ensemble.classes,
        edges,
        threshold=threshold,
        change_cost=tuning.change_cost(clarity, window),
        cuts=[shot.start for shot in shots],
    )
    return Track(ensemble.classes, step, window, threshold, edges, probabilities, found)


def write_probabilities(path: Path, track: Track) -> None:
    header = ["start", "end", *(f"p({name})" for name in track.classes)]
    times = np.column_stack([track.edges[:-1], track.edges[1:]]).round(3)
    rows = np.column_stack([times, track.probabilities.astype(float).round(6)])
    storage.write_csv(path, [header, *rows.tolist()])
