"""Scoring the whole recordings of a test split over time."""

from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UnreadableFileError
from vidjax.data import recordings
from vidjax.data.examples import Dataset
from vidjax.evaluation.timelines import scores, timeline, tracks, truth
from vidjax.evaluation.timelines.scores import Recording, Score
from vidjax.runs.ensemble import Ensemble
from vidjax.video.footage import Footage
from vidjax.video.shots import find_shots

MOST_DRAWN = 12  # recordings in one picture

_PER_RECORDING = ("accuracy", "events", "found", "false_alarms", "seconds")


def of_test_split(ensemble: Ensemble, dataset: Dataset) -> tuple[list[Recording], list[str]]:
    """Labels the recordings whose segments are all in the test split, as `annotate` would.

    Also returns a sentence on each recording that has test segments and yet cannot be scored.
    """
    if not all(run.task.labels_windows for run in ensemble.runs):
        return [], []
    tested = {example.id: example for example in dataset.split("test")}
    background = dataset.background or truth.background_of(ensemble)
    found, notes = [], []
    for given in dataset.timelines:
        own = [tested[name] for name in given["examples"] if name in tested]
        if not own:
            continue
        path = own[0].path
        if len(own) < len(given["examples"]):
            notes.append(f"{path} is not scored over time, since only a part of it is held out.")
            continue
        try:
            footage = Footage(recordings.file_of(own[0]))
            track = tracks.label(ensemble, footage, find_shots(footage))
        except UnreadableFileError as error:
            notes.append(f"{path} is not scored over time, since it {error.cause}.")
            continue
        known = truth.of(given["rows"], footage.duration, ensemble, background, path)
        found.append(Recording(path, track, known))
    return found, notes


def scored(found: Sequence[Recording]) -> Score:
    """Returns the score of all the recordings together, with the main figures of each."""

    def brief(recording: Recording) -> Score:
        own = scores.score([recording])
        return {"path": recording.path} | {key: own[key] for key in _PER_RECORDING if key in own}

    return scores.score(found) | {"recordings": list(map(brief, found))}


def draw(path: Path, found: Sequence[Recording]) -> None:
    """Draws the recordings with the lowest accuracy, each below its truth."""
    worst_first = sorted(found, key=lambda recording: scores.score([recording])["accuracy"])
    strips = [
        timeline.Strip(one.track.segments, one.truth.duration, one.truth.segments, one.path)
        for one in worst_first[:MOST_DRAWN]
    ]
    timeline.draw(path, strips)
