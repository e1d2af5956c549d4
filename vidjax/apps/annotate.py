"""`vidjax annotate`: labels over time for a long video."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.apps import arguments, cues, truth_table
from vidjax.apps.arguments import PathLike
from vidjax.base import outputs, progress, storage
from vidjax.base.errors import UserError, check_type
from vidjax.evaluation.timelines import scores, segments, timeline, tracks
from vidjax.evaluation.timelines.tracks import Track
from vidjax.evaluation.timelines.truth import Truth
from vidjax.runs.ensemble import Runs, load_ensembles, side_by_side
from vidjax.video import draw
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage, Frame, Picture
from vidjax.video.shots import find_shots

FILES = {
    "video": "annotated.mp4",
    "segments": "segments.json",
    "table": "segments.csv",
    "subtitles": "segments.vtt",
    "timeline": "timeline.png",
}
CUES_FILE = "cues.csv"
CLASSES_SHOWN = 5


def annotate(
    run: Runs,
    video: PathLike,
    out: PathLike | None = None,
    *,
    step: float | None = None,
    window: float | None = None,
    threshold: float | None = None,
    truth: PathLike | None = None,
    background: str | None = None,
    columns: Sequence[str] = (),
    categories: PathLike | None = None,
    spacing: float = 60,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Labels a video over time.

    Args:
        run: A run or its folder, or a list of them. Those with the same classes are averaged.
        video: The video's path.
        out: A folder for the annotated video, the tables and the timeline. Without it, nothing is
            written.
        step: The seconds from one window to the next. By default it is chosen from the run, as
            `window` and `threshold` are.
        window: The seconds of video that the run sees at once.
        threshold: A segment with less confidence is unknown. For tags, a tag applies from here.
        truth: A table of the video's true segments, to score against.
        background: The label of the time that `truth` leaves unlabelled. By default it is the
            run's `data.background`. Without one, that time is not scored.
        columns: What the columns of `truth` mean, as in `data.columns`. The table that a run was
            trained from is read as it was then.
        categories: A table of class,category, for advertising cue points.
        spacing: The least seconds between cue points.
        overwrite: Also replace files in `out` that vidjax did not write, or that were changed.

    Returns:
        The `segments`, each with its `start`, `end`, `label` and `confidence`, and the `step`,
        `window` and `threshold` that were used. With `truth` it also has the `score`, with
        `categories` the `cues`, and with `out` the `files`.
    """
    video = arguments.path("video", video)
    if out is not None:
        out = arguments.path("out", out)
    if truth is not None:
        truth = arguments.path("truth", truth)
    check_type("background", background, str, type(None))
    check_type("columns", columns, list, tuple)
    if truth is None and (background is not None or columns):
        raise UserError("--background and --columns describe --truth, so give that too.")
    if categories is not None:
        categories = arguments.path("categories", categories)
    step, window, threshold, spacing = arguments.of_labelling(step, window, threshold, spacing)
    if not isinstance(overwrite, bool):
        raise UserError(f"overwrite must be True or False, not {overwrite!r}.")

    ensembles = load_ensembles(run)
    for ensemble in ensembles:
        tracks.check(ensemble, threshold)
    classes = [name for ensemble in ensembles for name in ensemble.classes]
    by_class = cues.read_categories(categories, classes) if categories else None
    footage = Footage(video)
    truths: Sequence[Truth | None] = [None] * len(ensembles)
    if truth is not None:
        truths = truth_table.read(truth, footage, ensembles, background, columns)

    with _claim(out, len(ensembles), [video, truth], categories, overwrite) as writer:
        shots = find_shots(footage)
        found = [
            tracks.label(ensemble, footage, shots, step=step, window=window, threshold=threshold)
            for ensemble in ensembles
        ]
        document = side_by_side(ensembles, list(map(_summary, found, truths)))
        if by_class is not None:
            every_segment = itertools.chain(*(track.segments for track in found))
            document["cues"] = cues.place(every_segment, by_class, spacing)
        if writer is not None:
            document["files"] = _write(writer, document, found, truths, footage)
    return document


def _summary(track: Track, truth: Truth | None) -> dict[str, Any]:
    if truth is None:
        return track.summary()
    score = scores.score([scores.Recording("", track, truth)])
    return track.summary() | {"score": score}


def _probability_files(num_tracks: int) -> dict[str, str]:
    """Runs that stand side by side have other classes, and so a table each."""
    others = {f"probabilities-{n}": f"probabilities-{n}.csv" for n in range(2, num_tracks + 1)}
    return {"probabilities": "probabilities.csv", **others}


def _claim(
    out: Path | None,
    num_tracks: int,
    sources: Sequence[Path | None],
    categories: Path | None,
    overwrite: bool,
) -> contextlib.AbstractContextManager[outputs.Writer | None]:
    if out is None:
        return contextlib.nullcontext()
    names = [*FILES.values(), *_probability_files(num_tracks).values()]
    inputs = [source for source in sources if source is not None]
    if categories is not None:
        names.append(CUES_FILE)
        inputs.append(categories)
    return outputs.claim(out, "annotate", names, inputs=inputs, overwrite=overwrite)


def _write(
    writer: outputs.Writer,
    document: dict[str, Any],
    found: Sequence[Track],
    truths: Sequence[Truth | None],
    footage: Footage,
) -> dict[str, str]:
    """Writes every output, and returns the path of each kind."""
    by_track = [track.segments for track in found]
    cue_times = [cue["time"] for cue in document.get("cues", [])]
    strips = [
        timeline.Strip(track.segments, footage.duration, None if truth is None else truth.segments)
        for track, truth in zip(found, truths, strict=True)
    ]
    files = {
        "video": writer.write(FILES["video"], write_edit, footage, _drawn(footage, found)),
        "segments": writer.write(FILES["segments"], storage.write_json, document),
        "table": writer.write(FILES["table"], segments.write_csv, by_track),
        "subtitles": writer.write(FILES["subtitles"], segments.write_vtt, by_track),
        "timeline": writer.write(FILES["timeline"], timeline.draw, strips, cue_times),
    }
    for (kind, name), track in zip(_probability_files(len(found)).items(), found, strict=True):
        files[kind] = writer.write(name, tracks.write_probabilities, track)
    if "cues" in document:
        files["cues"] = writer.write(CUES_FILE, cues.write_csv, document["cues"])
    return {kind: str(path) for kind, path in files.items()}


def _drawn(footage: Footage, found: Sequence[Track]) -> Iterator[tuple[Frame, Picture]]:
    """Yields each frame with a panel for every track."""

    labels = list(map(_labels_of_steps, found))

    @functools.lru_cache(1)
    def overlay(steps: tuple[int, ...], text_size: int) -> draw.Overlay:
        each = zip(found, labels, steps, strict=True)
        panels = [_panel(track, own[step], step, text_size) for track, own, step in each]
        height = max(len(panel) for panel in panels)
        padded = [np.pad(panel, [(0, height - len(panel)), (0, 0), (0, 0)]) for panel in panels]
        return np.hstack(padded)

    for frame in progress.bar(footage.frames(), "Drawing", "frame", total=footage.count):
        pixels = frame.rgb(None)
        middle = (frame.start + frame.end) / 2
        steps = tuple(int(np.searchsorted(track.edges[1:-1], middle)) for track in found)
        text_size = draw.text_size(pixels.shape[0], pixels.shape[1], len(found))
        yield frame, draw.laid_over(pixels, overlay(steps, text_size))


def _labels_of_steps(track: Track) -> list[list[str]]:
    """Returns the labels of the segments that cover the middle of each step."""
    middles = (track.edges[:-1] + track.edges[1:]) / 2
    labels: list[list[str]] = [[] for _ in middles]
    for segment in track.segments:
        for step in range(*np.searchsorted(middles, [segment["start"], segment["end"]])):
            labels[step].append(segment["label"])
    return labels


def _panel(track: Track, labels: Sequence[str], step: int, text_size: int) -> draw.Overlay:
    """Returns the labels of a step's segments, above the step's likeliest classes."""
    row = track.predictions["probabilities"][step]
    likeliest = [(track.classes[n], float(row[n])) for n in np.argsort(-row)[:CLASSES_SHOWN]]
    return draw.bars("; ".join(labels), likeliest, text_size)
