"""`vidjax annotate`: labels over time for a long video."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.apps import cues, segments, timeline, windows
from vidjax.base import progress, storage
from vidjax.base.errors import UserError
from vidjax.runs.ensemble import Ensemble, side_by_side
from vidjax.video import draw
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage, Frame, Picture
from vidjax.video.shots import Shot, find_shots

FILES = {
    "video": "annotated.mp4",
    "segments": "segments.json",
    "table": "segments.csv",
    "subtitles": "segments.vtt",
    "timeline": "timeline.png",
    "cues": "cues.csv",
}
SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Settings:
    step: float = 1.0  # all times are in seconds
    window: float | None = None  # by default, each run's own
    threshold: float | None = None  # by default, a third of the way from chance to certainty
    categories: Path | None = None
    spacing: float = 60.0

    def __post_init__(self) -> None:
        for name, low, high in [
            ("step", 0.04, math.inf),
            ("window", 0.04, math.inf),
            ("threshold", 0, 1),
            ("spacing", 0, math.inf),
        ]:
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and low <= value <= high):
                limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise UserError(f"--{name} must be {limits}, not {value}.")


@dataclasses.dataclass(frozen=True)
class Track:
    """What one ensemble makes of the video."""

    classes: Sequence[str]
    probabilities: Float[np.ndarray, "steps classes"]
    segments: list[segments.Segment]


def annotate(
    ensembles: Sequence[Ensemble], video: Path, out: Path, settings: Settings
) -> dict[str, Any]:
    """Writes FILES in `out`, and returns the segments."""
    for run in (run for ensemble in ensembles for run in ensemble.runs):
        windows.check_slides(run)
    table, classes = settings.categories, [name for e in ensembles for name in e.classes]
    categories = table and cues.read_categories(table, classes)
    files = storage.outputs(out, FILES, [video, *filter(None, [table])])
    footage = Footage(video)

    shots = find_shots(footage)
    tracks = [_track(ensemble, footage, shots, settings) for ensemble in ensembles]
    found = [track.segments for track in tracks]
    document = side_by_side(ensembles, [{"segments": each} for each in found])
    if categories:
        document["cues"] = cues.place(itertools.chain(*found), categories, settings.spacing)
        cues.write_csv(files["cues"], document["cues"])
    else:
        del files["cues"]
    storage.write_json(files["segments"], document)
    segments.write_csv(files["table"], found)
    segments.write_vtt(files["subtitles"], found)
    timeline.draw(files["timeline"], found, [cue["time"] for cue in document.get("cues", [])])
    write_edit(files["video"], footage, _drawn(footage, tracks, settings.step))
    return document | {"files": {kind: str(file) for kind, file in files.items()}}


def _track(
    ensemble: Ensemble, footage: Footage, shots: Sequence[Shot], settings: Settings
) -> Track:
    step, classes = settings.step, ensemble.classes
    probabilities = ensemble.average(
        windows.slide(
            run, footage, shots, step, settings.window or windows.trained_span(run, footage)
        )
        for run in ensemble.runs
    )
    threshold = (1 + 2 / len(classes)) / 3 if settings.threshold is None else settings.threshold
    found = segments.smoothed(probabilities, classes, step, footage.duration, threshold)
    return Track(classes, probabilities, found)


def _drawn(
    footage: Footage, tracks: Sequence[Track], step: float
) -> Iterator[tuple[Frame, Picture]]:
    @functools.lru_cache(1)
    def overlay(number: int, text_size: int) -> draw.Overlay:
        panels = [_panel(track, number, step, text_size) for track in tracks]
        height = max(map(len, panels))
        return np.hstack([np.pad(p, [(0, height - len(p)), (0, 0), (0, 0)]) for p in panels])

    for frame in progress.bar(footage.frames(), "Drawing", "frame", total=footage.count):
        pixels = frame.rgb(None)
        number = min(int(frame.start / step + 1e-6), len(tracks[0].probabilities) - 1)
        size = draw.text_size(pixels.shape[0], pixels.shape[1], len(tracks))
        yield frame, draw.laid_over(pixels, overlay(number, size))


def _panel(track: Track, number: int, step: float, text_size: int) -> draw.Overlay:
    row = track.probabilities[number]
    now = bisect.bisect(track.segments, (number + 0.5) * step, key=lambda s: s["start"]) - 1
    likeliest = [(track.classes[n], float(row[n])) for n in np.argsort(-row)[:SHOWN]]
    return draw.bars(track.segments[now]["label"], likeliest, text_size)
