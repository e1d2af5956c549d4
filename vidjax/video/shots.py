"""Cutting a video into shots, and choosing their key frames."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scenedetect import AdaptiveDetector, FrameTimecode

from vidjax.base import progress
from vidjax.video.footage import Footage, Picture

SHORTEST = 0.5  # seconds; it keeps a flash from being a shot
_SIZE, _MOST_REPEATS, _SAME_LEVELS = 96, 2, 1.5


class Shot(NamedTuple):
    start: float
    end: float

    def moments(self, count: int) -> Float[np.ndarray, " count"]:
        """Returns the middles of equal parts. The key frame is that of the whole."""
        return self.start + (np.arange(count) + 0.5) / count * (self.end - self.start)


def find_shots(footage: Footage) -> list[Shot]:
    """Returns shots that cover the video. A cut is a change far above those around it."""
    detector = AdaptiveDetector(min_scene_len=max(round(SHORTEST / footage.period), 1))
    starts: dict[int, float] = {}  # of the latest frames, among which a cut is reported
    cuts = [0.0]
    for number, start, pixels in _fresh(footage):
        starts = dict([*starts.items()][-detector.event_buffer_length :]) | {number: start}
        found = detector.process_frame(FrameTimecode(number, 1 / footage.period), pixels)
        cuts += [starts[cut.frame_num] for cut in found]
    return [Shot(*ends) for ends in itertools.pairwise([*cuts, footage.duration])]


def _fresh(footage: Footage) -> Iterator[tuple[int, float, Picture]]:
    """Yields small BGR frames, but for repeats, beside which any motion would pass for a cut."""
    latest, shown = -_MOST_REPEATS - 1, np.zeros((_SIZE, _SIZE, 3), np.uint8)
    frames = progress.bar(footage.frames(), "Cuts", "frame", total=footage.count)
    for number, frame in enumerate(frames):
        pixels = frame.rgb(_SIZE, direct_scaling=True)[..., ::-1].copy()
        if number - latest > _MOST_REPEATS or cv2.absdiff(pixels, shown).mean() >= _SAME_LEVELS:
            latest, shown = number, pixels
            yield number, frame.start, pixels
