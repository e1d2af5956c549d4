"""`vidjax summarize`: a label for every shot, a storyboard, and a highlight reel."""

import bisect
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vidjax.apps import highlights, keyframes, shot_labels
from vidjax.base import outputs, storage
from vidjax.base.errors import UserError
from vidjax.data.examples import find_class
from vidjax.evaluation import pages
from vidjax.evaluation.timelines import segments, timeline
from vidjax.runs.run import Run
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage, Frame, Picture
from vidjax.video.picture import write_still
from vidjax.video.shots import Shot, find_shots

log = logging.getLogger(__name__)

FILES = {
    "segments": "segments.json",
    "table": "segments.csv",
    "timeline": "timeline.png",
    "storyboard": "storyboard.html",
    "highlights": "highlights.mp4",
}
KEY_FRAME = "keyframes/{:05d}.jpg"
PICTURE_SIZE = 480

Span = tuple[float, float]


def summarize(
    run: Run,
    video: Path,
    out: Path,
    classes: Sequence[str] = (),
    sequence: Sequence[str] = (),
    length: float = 180,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes FILES in `out`, and returns the shots and the spans in the reel."""
    shot_labels.check(run)
    classes = [find_class(name, run.classes, "--classes") for name in classes] or run.classes
    sequence = [find_class(name, run.classes, "--sequence") for name in sequence]
    if not 1 <= length < math.inf:
        raise UserError(f"--length must be at least 1 second, not {length}.")
    with outputs.claim(
        out,
        "summarize",
        FILES.values(),
        patterns=[f"keyframes/{keyframes.NUMBERED}.jpg"],
        inputs=[video],
        overwrite=overwrite,
    ) as writer:
        footage = Footage(video)
        shots = find_shots(footage)
        found = shot_labels.label(run, footage, shots)
        if sequence:
            plays = highlights.of_sequence(found, sequence)
        else:
            plays = highlights.of_classes(found, classes)
        spans = highlights.within(plays, length)
        reel = [{"start": start, "end": end} for start, end in spans]
        document = {"segments": found, "highlights": reel}
        strip = timeline.Strip(found, footage.duration)

        files = {
            "segments": writer.write(FILES["segments"], storage.write_json, document),
            "table": writer.write(FILES["table"], segments.write_csv, [found]),
            "timeline": writer.write(FILES["timeline"], timeline.draw, [strip]),
            "storyboard": _write_storyboard(writer, footage, shots, found, spans),
        }
        if spans:
            frames = _inside(footage, spans)
            files["highlights"] = writer.write(FILES["highlights"], write_edit, footage, frames)
        else:
            log.warning("No shots are of the kind asked for, so there is no highlight reel.")
    return document | {"files": {kind: str(file) for kind, file in files.items()}}


def _write_storyboard(
    writer: outputs.Writer,
    footage: Footage,
    shots: Sequence[Shot],
    found: Sequence[segments.Segment],
    spans: Sequence[Span],
) -> Path:
    for number, pixels in enumerate(keyframes.key_frames(footage, shots), 1):
        small = ImageOps.contain(Image.fromarray(pixels), (PICTURE_SIZE, PICTURE_SIZE))
        writer.write(KEY_FRAME.format(number), write_still, np.asarray(small))
    page = pages.render(
        "storyboard.html",
        name=footage.path.name,
        shots=found,
        picture=KEY_FRAME.format,
        clock=timeline.clock,
        chosen={start for start, _ in spans},
        reel=sum(end - start for start, end in spans),
    )
    return writer.write(FILES["storyboard"], storage.write_text, page)


def _inside(footage: Footage, spans: Sequence[Span]) -> Iterator[tuple[Frame, Picture]]:
    edges = [edge for span in spans for edge in span]
    for frame in footage.frames():
        passed = bisect.bisect(edges, (frame.start + frame.end) / 2)
        if passed == len(edges):
            return
        if passed % 2:
            yield frame, frame.rgb(None)
