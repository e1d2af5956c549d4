"""Cutting a video into shots, and choosing their key frames."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scenedetect import AdaptiveDetector, FrameTimecode

from vidjax import progress
from vidjax.video.footage import Footage

SHORTEST = 0.5  # seconds; it keeps a flash from being a shot
_SIZE = 96


class Shot(NamedTuple):
    start: float
    end: float

    def moments(self, count: int) -> Float[np.ndarray, " count"]:
        """Returns the middles of equal parts. The key frame is that of the whole."""
        return self.start + (np.arange(count) + 0.5) / count * (self.end - self.start)


def find_shots(footage: Footage) -> list[Shot]:
    """Returns shots that cover the video. A cut is a change far above those around it."""
    detector = AdaptiveDetector(min_scene_len=max(round(SHORTEST / footage.period), 1))
    starts: list[float] = []  # of the latest frames, among which a cut is reported
    cuts = [0.0]
    for number, frame in enumerate(
        progress.bar(footage.frames(), "Cuts", "frame", total=footage.count)
    ):
        starts = [*starts[-detector.event_buffer_length :], frame.start]
        now, bgr = FrameTimecode(number, 1 / footage.period), frame.rgb(_SIZE)[..., ::-1].copy()
        cuts += [starts[cut.frame_num - number - 1] for cut in detector.process_frame(now, bgr)]
    return [Shot(*ends) for ends in itertools.pairwise([*cuts, footage.duration])]
