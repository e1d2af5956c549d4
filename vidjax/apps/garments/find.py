"""The whole job: check, watch each video, and write what was found."""

import dataclasses
import glob
import logging
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.apps.garments import coco, film, journal, pictures, report, settings, watch
from vidjax.apps.garments.detector import Detector, load_detr
from vidjax.apps.garments.tracks import Track
from vidjax.apps.garments.words import Words, load_words
from vidjax.base import outputs, progress
from vidjax.base.errors import UserError
from vidjax.video.footage import Footage, Picture

log = logging.getLogger(__name__)

FILES = {
    "report": "report.html",
    "table": journal.TABLE,
    "video": "annotated.mp4",
    "detections": "detections.json",
    "frames": journal.FRAMES,
}
_OVERVIEW = {kind: FILES[kind] for kind in ("report", "table")}  # of several videos
_PATH = (str, os.PathLike)


@dataclasses.dataclass(frozen=True)
class _Job:
    """What the videos of one call share."""

    writer: outputs.Writer
    config: ConfigDict
    detector: Detector
    words: Words | None
    truth: coco.Truth | None


def find_garments(
    videos: str | Path | Sequence[str | Path],
    out: str | Path,
    config: ConfigDict | Mapping[str, Any] | None = None,
    detector: Detector | None = None,
    truth: str | Path | None = None,
    boxes: bool = True,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes FILES in `out`, or for several videos in a folder each, and returns the garments.

    Args:
        videos: One video from a fixed camera, or a list of them.
        out: The folder to write in.
        config: The `garments` config, or a dict of the keys to change.
        detector: Takes an RGB frame and returns its people's boxes. The default is DETR.
        truth: A COCO file of true boxes to score one video against.
        boxes: Return every garment's box in each frame, which for hours is a long list.
        overwrite: Also replace files in `out` that vidjax did not write, or that were edited.
    """
    paths = _video_paths(videos)
    _check_type("out", out, _PATH, "a folder's path")
    _check_type("config", config, (ConfigDict, dict, type(None)), "a config or a dict of its keys")
    _check_type("truth", truth, (*_PATH, type(None)), "the path of a COCO file")
    _check_type("boxes", boxes, (bool,), "True or False")
    _check_type("overwrite", overwrite, (bool,), "True or False")
    if detector is not None and not callable(detector):
        raise UserError(f"detector must be a function of a frame, not {reprlib.repr(detector)}.")
    config = settings.checked(config, own_detector=detector is not None)
    several = len(paths) > 1
    if truth and several:
        raise UserError("--truth goes with one video.")
    footages = [_checked(Footage(path), config) for path in paths]
    true_boxes = coco.read_truth(Path(truth).expanduser(), footages[0].count) if truth else None

    prefixes = [f"{n}-{path.stem}/" for n, path in enumerate(paths, 1)] if several else [""]
    files = _OVERVIEW if several else FILES
    with outputs.claim(
        out,
        "garments",
        [*files.values(), *(prefix + name for prefix in prefixes for name in FILES.values())],
        patterns=[glob.escape(prefix) + journal.ALL_THUMBNAILS for prefix in prefixes],
        inputs=[*paths, truth] if truth else paths,
        overwrite=overwrite,
        as_you_go=True,
    ) as writer:
        if detector is None:
            people = config["people"]
            detector = load_detr(people.weights, people.size, people.threshold)
        detector = settings.with_probabilities_if_needed(detector, config)
        words = load_words(config["words"]) if settings.uses_words(config) else None
        job = _Job(writer, config, detector, words, true_boxes)
        summaries, garments = [], []
        for footage, prefix in zip(footages, prefixes, strict=True):
            found, summary = _watch(job, footage, prefix)
            garments += found.facts(boxes)
            summaries.append(summary)
            if several:
                writer.write(FILES["table"], journal.write_table, garments)
                writer.write(FILES["report"], report.write, writer.folder, summaries)

    written = {kind: str(writer.folder / name) for kind, name in files.items()}
    customers = sum(summary.customers for summary in summaries)
    document = {"garments": garments, "customers": customers, "files": written}
    if truth:
        return document | {"scores": summaries[0].scores}
    return document


def _video_paths(videos: Any) -> list[Path]:
    listed = [videos] if isinstance(videos, _PATH) else videos
    wanted = "a video's path or a list of them"
    _check_type("videos", listed, (Iterable,), wanted)
    paths = []
    for video in listed:
        _check_type("videos", video, _PATH, wanted)
        paths.append(Path(video).expanduser())
    if not paths:
        raise UserError("videos is empty: name at least one.")
    return paths


def _check_type(name: str, value: object, types: tuple[type, ...], wanted: str) -> None:
    if not isinstance(value, types):
        raise UserError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


def _checked(footage: Footage, config: ConfigDict) -> Footage:
    if footage.duration - footage.period < config.background.warm_up:
        raise UserError(
            f"{footage.path} lasts {footage.duration:.1f} s, which is shorter than the warm-up of "
            f"{config.background.warm_up:g} s in which the background is learnt."
        )
    height, width, _ = _first_frame(footage).shape
    settings.check_areas(config, footage.path, width, height)
    return footage


def _first_frame(footage: Footage) -> Picture:
    return next(footage.frames()).rgb(None)


def _watch(job: _Job, footage: Footage, prefix: str) -> tuple[journal.Journal, report.Summary]:
    """Writes one video's files, under names that start with `prefix`."""
    first_frame = _first_frame(footage)
    style = pictures.STYLES[job.config.pictures](first_frame)
    room = style.frame(first_frame)
    found = journal.Journal(job.writer, prefix, footage.path.absolute(), style)
    bar = progress.bar(None, footage.path.name, "frame", total=footage.count)

    def keep(record: watch.Record, tracks: dict[int, Track]) -> None:
        found.add(record, tracks)
        bar.update()

    def write_results(stopped: bool) -> report.Summary:
        found.close()
        job.writer.write(prefix + FILES["detections"], coco.write, found, *room.shape[1::-1])
        scores = None
        if job.truth and not stopped:
            listed = (record for record in found.records() if record["frame"] in job.truth)
            scores = coco.score((record, job.truth[record["frame"]]) for record in listed)
        summary = report.Summary.of(found, room, style.are_drawings, scores, stopped)
        job.writer.write(prefix + FILES["report"], report.write, found.folder, [summary])
        return summary

    try:
        with bar:
            watch.records(footage, job.detector, job.config, keep, found.retract, job.words)
    except BaseException:
        if found.end:
            write_results(stopped=True)
            log.warning("What was found up to %.0f s is in %s.", found.end, found.folder)
        raise
    summary = write_results(stopped=False)
    job.writer.write(prefix + FILES["video"], film.write, footage, found, style)
    return found, summary
