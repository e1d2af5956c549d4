"""`vidjax summarize`: a label for every shot, a storyboard, and a highlight reel."""

import bisect
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vidjax.apps import highlights, keyframes, segments, timeline, windows
from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.data.examples import find_class
from vidjax.evaluation import pages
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
STILLS_A_SHOT, PICTURE_SIZE = 3, 480

Span = tuple[float, float]


def summarize(
    run: Run,
    video: Path,
    out: Path,
    classes: Sequence[str] = (),
    sequence: Sequence[str] = (),
    length: float = 180,
) -> dict[str, Any]:
    """Writes FILES in `out`, and returns the shots and the spans in the reel."""
    windows.check_slides(run)
    classes = [find_class(name, run.classes, "--classes") for name in classes] or run.classes
    sequence = [find_class(name, run.classes, "--sequence") for name in sequence]
    if not 1 <= length < math.inf:
        raise UserError(f"--length must be at least 1 second, not {length}.")
    files = storage.outputs(out, FILES | {"first": KEY_FRAME.format(1)}, [video])
    folder, footage = files.pop("first").parents[1], Footage(video)

    shots = find_shots(footage)
    found = _labelled(run, footage, shots)
    plays = (
        highlights.of_sequence(found, sequence)
        if sequence
        else highlights.of_classes(found, classes)
    )
    spans = highlights.within(plays, length)
    document = {"segments": found, "highlights": [{"start": a, "end": b} for a, b in spans]}
    storage.write_json(files["segments"], document)
    segments.write_csv(files["table"], [found])
    timeline.draw(files["timeline"], [found])
    for number, pixels in enumerate(keyframes.key_frames(footage, shots), 1):
        small = ImageOps.contain(Image.fromarray(pixels), (PICTURE_SIZE, PICTURE_SIZE))
        write_still(folder / KEY_FRAME.format(number), np.asarray(small))
    page = pages.render(
        "storyboard.html",
        name=video.name,
        shots=found,
        picture=KEY_FRAME.format,
        clock=timeline.clock,
        chosen={start for start, _ in spans},
        reel=sum(end - start for start, end in spans),
    )
    storage.write_text(files["storyboard"], page)
    if spans:
        write_edit(files["highlights"], footage, _inside(footage, spans))
    else:
        files.pop("highlights").unlink(missing_ok=True)  # An earlier one would pass for this one.
        log.warning("No shots are of the kind asked for, so there is no highlight reel.")
    return document | {"files": {kind: str(file) for kind, file in files.items()}}


def _labelled(run: Run, footage: Footage, shots: Sequence[Shot]) -> list[segments.Segment]:
    """A run of stills votes with a few frames of a shot. A run of clips takes the shot as one."""
    of_stills = windows.trained_span(run, footage) == 0
    count = STILLS_A_SHOT if of_stills else run.sampler.num_frames
    moments = np.array([shot.moments(count) for shot in shots])
    each = windows.classify(run, footage, list(moments.reshape(-1, 1 if of_stills else count)))
    return [
        segments.Segment(
            start=round(shot.start, 3),
            end=round(shot.end, 3),
            label=run.classes[row.argmax()],
            confidence=float(row.max()),
        )
        for shot, row in zip(
            shots, each.reshape(len(shots), -1, len(run.classes)).mean(axis=1), strict=True
        )
    ]


def _inside(footage: Footage, spans: Sequence[Span]) -> Iterator[tuple[Frame, Picture]]:
    edges = [edge for span in spans for edge in span]
    for frame in footage.frames():
        passed = bisect.bisect(edges, (frame.start + frame.end) / 2)
        if passed == len(edges):
            return
        if passed % 2:
            yield frame, frame.rgb(None)
