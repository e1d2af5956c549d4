"""Reading a video of any length, a frame at a time."""

import collections
import functools
import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UnreadableFileError
from vidjax.video import container, indexing, packets, sample, sequences, source
from vidjax.video.filters import InContext
from vidjax.video.resize import CENTRE, Framing, Picture

_MOST_REORDERED = 16  # frames, in H.264 and H.265


class Convert(Protocol):
    def __call__(self, size: int | None = None, framing: Framing = CENTRE) -> Picture:
        """Returns a frame as upright RGB, at its own size or as a square of `size`."""


class Frame(NamedTuple):
    start: float  # in seconds since the video's first frame
    end: float
    rgb: Convert


class Footage:
    """Opening it checks the file's structure, and decodes nothing."""

    def __init__(self, path: Path):
        if sequences.is_still(source.checked(path)):
            raise UnreadableFileError(path, "is a still, not a video")
        self.path, self._index = path, indexing.scan(path)
        self.pictures = self._index.pictures  # None for a video file
        times = self._index.shown_times
        self.count = len(times)  # of packets, of which a few may hold no frame
        self.origin = float(times[0])
        self.starts = times - self.origin  # of the frames
        # Adding one of these to a stamp of the file gives the seconds since the first frame.
        self.offsets = self._index.offsets - self.origin
        self.period = sample.end_time(times) - float(times[-1]) or 1 / container.FALLBACK_RATE
        self.duration = float(times[-1]) + self.period - self.origin

    def frames(self) -> Iterator[Frame]:
        """Yields every frame. Together they cover the whole duration."""
        start, shown = 0.0, None
        for time, rgb in self._decoded():
            if shown is not None:
                yield Frame(start, time, shown)
                start = time
            shown = rgb
        if shown is None:
            raise UnreadableFileError(self.path, "is damaged: no frame decodes")
        yield Frame(start, self.duration, shown)

    def at(self, moments: Float[np.ndarray, " moments"]) -> Iterator[tuple[Frame, int]]:
        """Yields the frames on screen at these sorted moments, each with how many it serves."""
        served = 0
        for frame in self.frames():
            is_last = frame.end == self.duration
            until = len(moments) if is_last else int(np.searchsorted(moments, frame.end - 1e-6))
            if until > served:
                yield frame, until - served
            served = until
            if served == len(moments):
                return

    def _decoded(self) -> Iterator[tuple[float, Convert]]:
        convert = None
        for time, shown in self._timed(packets.decode_packets(self.path, self._index)):
            convert = convert or packets.converter(self.path, self._index, shown.frame)
            yield time, functools.partial(convert, shown)

    def _timed(self, decoded: Iterable[tuple[int, InContext]]) -> Iterator[tuple[float, InContext]]:
        """AVI stamps its packets in decoding order, so times are sorted apart from frames."""
        times: list[float] = []
        waiting: collections.deque[InContext] = collections.deque()
        for packet, frame in decoded:
            heapq.heappush(times, float(self._index.times[packet]) - self.origin)
            waiting.append(frame)
            if len(waiting) > _MOST_REORDERED:
                yield heapq.heappop(times), waiting.popleft()
        yield from zip(sorted(times), waiting, strict=True)
