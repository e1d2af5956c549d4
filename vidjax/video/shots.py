"""Cutting a video into shots, and choosing their key frames."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scenedetect import AdaptiveDetector, FrameTimecode

from vidjax.base import progress
from vidjax.video.footage import Footage, Picture
from vidjax.video.resize import Framing

SHORTEST = 0.5  # seconds; a change that is undone sooner is a flash
_SIZE = 96
_MOST_REPEATS, _SAME_LEVELS = 2, 1.5  # A repeated frame differs by fewer grey levels than this.
# A change is undone when the picture comes back to within this share of it.
_UNDONE = 0.6


class Shot(NamedTuple):
    start: float
    end: float

    def moments(self, count: int) -> Float[np.ndarray, " count"]:
        """Returns the middles of equal parts. The key frame is that of the whole."""
        return self.start + (np.arange(count) + 0.5) / count * (self.end - self.start)


class _Glimpse(NamedTuple):
    number: int
    start: float
    pixels: Picture  # small, and in BGR


def find_shots(footage: Footage) -> list[Shot]:
    """Returns shots that cover the video. A cut is a lasting change far above those around it."""
    shortest = max(round(SHORTEST / footage.period), 1)
    starts, latest = [0.0], 1
    for cut, around in _changes(footage, shortest):
        if cut.number - latest >= shortest and not _is_flash(cut, around, shortest):
            starts.append(cut.start)
            latest = cut.number
    return [Shot(*ends) for ends in itertools.pairwise([*starts, footage.duration])]


def _changes(footage: Footage, reach: int) -> Iterator[tuple[_Glimpse, list[_Glimpse]]]:
    """Yields the first frame after each sudden change, with the frames within `reach` of it."""
    detector = AdaptiveDetector(min_scene_len=1)
    recent: collections.deque[_Glimpse] = collections.deque(maxlen=2 * reach + 8)
    waiting: collections.deque[_Glimpse] = collections.deque()
    for glimpse in _fresh(footage):
        recent.append(glimpse)
        timecode = FrameTimecode(glimpse.number, 1 / footage.period)
        for change in detector.process_frame(timecode, glimpse.pixels):
            waiting.extend(seen for seen in recent if seen.number == change.frame_num)
        while waiting and glimpse.number - waiting[0].number >= reach:
            yield waiting.popleft(), list(recent)
    for cut in waiting:
        yield cut, list(recent)


def _is_flash(cut: _Glimpse, around: Sequence[_Glimpse], longest: int) -> bool:
    """Returns whether a change starts or ends a moment after which the picture is as before."""
    before = [glimpse for glimpse in around if glimpse.number < cut.number]
    after = around[len(before) :]
    change = _difference(before[-1].pixels, cut.pixels)
    # Only pairs with a frame next to the change are tried, which keeps high frame rates cheap.
    pairs = [(before[-1], later) for later in after] + [(earlier, cut) for earlier in before]
    return any(
        _difference(earlier.pixels, later.pixels) < _UNDONE * change
        for earlier, later in pairs
        if later.number - earlier.number <= max(longest, 2)
    )


def _fresh(footage: Footage) -> Iterator[_Glimpse]:
    """Yields small frames, but for repeats, beside which any motion would pass for a cut."""
    latest = None
    frames = progress.bar(footage.frames(), "Cuts", "frame", total=footage.count)
    for number, frame in enumerate(frames):
        pixels = frame.rgb(_SIZE, Framing(direct_scaling=True))[..., ::-1].copy()
        may_repeat = latest is not None and number - latest.number <= _MOST_REPEATS
        if latest and may_repeat and _difference(pixels, latest.pixels) < _SAME_LEVELS:
            continue
        latest = _Glimpse(number, frame.start, pixels)
        yield latest


def _difference(first: Picture, second: Picture) -> float:
    return float(cv2.absdiff(first, second).mean())
