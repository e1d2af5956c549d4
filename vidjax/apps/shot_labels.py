"""A label for every shot of a video."""

from collections.abc import Sequence

import numpy as np

from vidjax.base.errors import UserError
from vidjax.evaluation.timelines import segments, windows
from vidjax.runs.run import Run
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot

STILLS_A_SHOT = 3


def check(run: Run) -> None:
    run.check_labels_windows()
    if not run.classes:
        raise UserError(f"{run.path} estimates a number, and a shot's label needs classes or tags.")


def label(run: Run, footage: Footage, shots: Sequence[Shot]) -> list[segments.Segment]:
    """A run of stills votes with a few frames of a shot. A run of clips takes the shot as one."""
    of_stills = windows.trained_span(run, footage.period) == 0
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
