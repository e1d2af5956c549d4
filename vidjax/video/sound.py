"""A video's sound, as one unbroken stream that starts with its first frame."""

import itertools
from collections.abc import Iterator

import av
import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UnreadableFileError
from vidjax.video import clock, container
from vidjax.video.footage import Footage

Samples = Float[np.ndarray, "2 samples"]

RATE = 48_000
_ROUNDING = 0.05  # seconds by which the samples may differ from their stamps


class Soundtrack:
    """Stereo at RATE, with silence wherever the file has none."""

    def __init__(self, footage: Footage):
        self._chunks = itertools.chain(_chunks(footage), itertools.repeat(_silence(RATE)))
        self._held, self._position = _silence(0), 0

    @classmethod
    def of(cls, footage: Footage) -> "Soundtrack | None":
        if footage.pictures is not None:
            return None
        with container.open_video(footage.path) as (file, _):
            return None if _main_stream(file) is None else cls(footage)

    def take(self, start: float, count: int) -> Samples:
        """Returns `count` samples from that second on. Calls must go forward in time."""
        ahead = round(start * RATE) - self._position
        if ahead > 2:
            for _ in range(ahead // RATE):
                self._next(RATE)
            self._next(ahead % RATE)
        return self._next(count)

    def _next(self, count: int) -> Samples:
        parts, length = [self._held], self._held.shape[1]
        while length < count:
            parts.append(next(self._chunks))
            length += parts[-1].shape[1]
        taken, self._held = np.split(np.hstack(parts), [count], axis=1)
        self._position += count
        return taken


def _main_stream(file: av.container.InputContainer) -> av.AudioStream | None:
    streams = [stream for stream in file.streams.audio if stream.codec_context is not None]
    return max(
        streams, key=lambda s: bool(s.disposition & av.stream.Disposition.default), default=None
    )


def _chunks(footage: Footage) -> Iterator[Samples]:
    with container.open_video(footage.path) as (file, _):
        position, form = 0, None
        blocks = itertools.chain(_decoded(footage, file), [None])
        for block, following in itertools.pairwise(blocks):
            assert block is not None
            if form != (block.format.name, block.layout.name, block.rate):
                form = (block.format.name, block.layout.name, block.rate)
                resampler = av.AudioResampler("fltp", "stereo", RATE)
            late = _lateness(footage, block, following, position)
            if late > 0:
                yield from itertools.repeat(_silence(RATE), late // RATE)
                yield _silence(late % RATE)
                position += late
            block.pts = None
            for converted in resampler.resample(block):
                samples = converted.to_ndarray()[:, max(-late, 0) :]
                position += samples.shape[1]
                yield samples


def _lateness(
    footage: Footage, block: av.AudioFrame, following: av.AudioFrame | None, position: int
) -> int:
    """Returns how many samples after `position` a block belongs, or before it if negative."""
    if block.time is None:
        return 0
    # Where the video's clock was mended, the block may belong to any of its parts.
    gaps = block.time + footage.offsets - position / RATE
    # Sound is more often missing at a join than left over.
    gap = float(gaps[np.where(gaps < 0, -4 * gaps, gaps).argmin()])
    if position == 0:
        return round(gap * RATE)
    is_stray = following is not None and abs((following.time or 0) - block.time) > 1
    is_off_the_clock = gap < -clock.SHORTEST_JUMP or position / RATE + gap > footage.duration + 1
    if abs(gap) <= _ROUNDING or is_stray or is_off_the_clock:
        return 0
    return round(gap * RATE)


def _decoded(footage: Footage, file: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Yields the blocks of sound. Those at the very end may be torn, and are then left out."""
    stream, failure = _main_stream(file), None
    for packet in file.demux(stream) if stream is not None else []:
        try:
            blocks = packet.decode()
        except av.FFmpegError as error:
            failure = failure or error
            continue
        if failure is not None and packet.size:
            cause = f"has damaged sound ({failure.strerror})"
            raise UnreadableFileError(footage.path, cause) from failure
        yield from blocks


def _silence(count: int) -> Samples:
    return np.zeros((2, count), np.float32)
