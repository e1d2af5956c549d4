"""The whole job: check, watch each video, and write what was found."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.apps.garments import coco, film, journal, report, watch
from vidjax.apps.garments.detector import Detector, load_detr
from vidjax.apps.garments.tracks import Track
from vidjax.base import progress, storage
from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.config import loading
from vidjax.video.footage import Footage

log = logging.getLogger(__name__)

FILES = {
    "report": "report.html",
    "table": "garments.csv",
    "video": "annotated.mp4",
    "detections": "detections.json",
    "frames": "frames.jsonl",
}
_LEAST_AREA_SIDE = 16


def find_garments(
    videos: str | Path | Sequence[str | Path],
    out: str | Path,
    config: ConfigDict | None = None,
    detector: Detector | None = None,
    truth: Path | None = None,
    boxes: bool = True,
) -> dict[str, Any]:
    """Writes FILES in `out`, or for several videos in a folder each, and returns the garments.

    `detector` takes an RGB frame and returns its people's boxes. With `boxes`, every garment has
    its box in each frame, which for hours of video is a long list.
    """
    paths = list(map(Path, [videos] if isinstance(videos, str | Path) else videos))
    config = config or loading.load("garments", kind="garment")
    look_up(watch.METHODS, config.method, "method")
    if truth and len(paths) > 1:
        raise UserError("--truth goes with one video.")
    inputs, several = [*paths, *filter(None, [truth])], len(paths) > 1
    top = storage.outputs(Path(out), dict(list(FILES.items())[:2]) if several else FILES, inputs)
    folders = [Path(out, f"{n}-{path.stem}" * several) for n, path in enumerate(paths, 1)]
    places = [storage.outputs(folder, FILES, inputs) for folder in folders]
    footages = [_checked(Footage(path), config) for path in paths]
    wanted = coco.read_truth(truth, footages[0].count) if truth else None
    people = config.people
    detector = detector or load_detr(people.weights, people.size, people.threshold)

    summaries, garments, scores = [], [], None
    for footage, files in zip(footages, places, strict=True):
        summary, scores = _watch(footage, files, config, detector, wanted)
        found = journal.boxes_by_garment(files["frames"]) if boxes else {}
        garments += [
            one | ({"boxes": found[one["id"]]} if boxes else {}) for one in summary.garments
        ]
        summaries.append(summary)
        if several:
            journal.write_table(top["table"], garments)
            report.write(top["report"], summaries)
    document = {"garments": garments, "files": {kind: str(file) for kind, file in top.items()}}
    return document | ({"scores": scores} if scores else {})


def _checked(footage: Footage, config: ConfigDict) -> Footage:
    if footage.duration - footage.period < config.background.warm_up:
        raise UserError(
            f"{footage.path} lasts {footage.duration:.1f} s, which is shorter than the warm-up of "
            f"{config.background.warm_up:g} s in which the background is learnt."
        )
    height, width, _ = next(footage.frames()).rgb(None).shape
    for name, area in config.areas.items():
        if area and not (
            len(area) == 4
            and 0 <= area[0] <= area[2] - _LEAST_AREA_SIDE <= width - _LEAST_AREA_SIDE
            and 0 <= area[1] <= area[3] - _LEAST_AREA_SIDE <= height - _LEAST_AREA_SIDE
        ):
            raise UserError(
                f"areas.{name} must be left,top,right,bottom in pixels, within the {width} x "
                f"{height} of {footage.path} and at least {_LEAST_AREA_SIDE} a side, not {area}."
            )
    return footage


def _watch(
    footage: Footage,
    files: dict[str, Path],
    config: ConfigDict,
    detector: Detector,
    truth: coco.Truth | None,
) -> tuple[report.Summary, dict[str, Any] | None]:
    files["video"].unlink(missing_ok=True)  # An earlier run's would pass for this one's.
    bar = progress.bar(None, footage.path.name, "frame", total=footage.count)
    with bar, files["frames"].open("w", encoding="utf-8") as lines:
        found = journal.Journal(lines, files["table"], footage.path.absolute())

        def keep(record: watch.Record, tracks: dict[int, Track]) -> None:
            found.add(record, tracks)
            bar.update()

        try:
            watch.records(footage, detector, config, keep)
        except BaseException:
            if found.end:
                _write(footage, files, found, None, stopped=True)
                log.warning(
                    "What was found up to %.0f s is in %s.", found.end, files["report"].parent
                )
            raise
    results = _write(footage, files, found, truth, stopped=False)
    film.write(files["video"], footage, journal.read(files["frames"]), found.garments)
    return results


def _write(
    footage: Footage,
    files: dict[str, Path],
    found: journal.Journal,
    truth: coco.Truth | None,
    stopped: bool,
) -> tuple[report.Summary, dict[str, Any] | None]:
    lines, scores = files["frames"], None
    found.save()
    room = film.anonymous(next(footage.frames()), next(journal.read(lines)))
    coco.write(files["detections"], lines, room.shape[1], room.shape[0])
    if truth:
        scores = coco.score(
            (r, truth[r["frame"]]) for r in journal.read(lines) if r["frame"] in truth
        )
    summary = report.Summary.of(footage.path, lines.parent, found, journal.read(lines), room)
    report.write(files["report"], [summary], scores, stopped)
    return summary, scores
