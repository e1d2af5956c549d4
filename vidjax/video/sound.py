"""A video's sound, as one unbroken stream that starts with its first frame."""

import itertools
from collections.abc import Iterator

import av
import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UnreadableFileError
from vidjax.video import container
from vidjax.video.footage import Footage

Samples = Float[np.ndarray, "2 samples"]

RATE = 48_000
_GAP = RATE // 20  # A smaller difference between the samples and their stamps is rounding.


class Soundtrack:
    """Stereo at RATE, with silence wherever the file has none."""

    def __init__(self, footage: Footage):
        self._chunks = itertools.chain(_chunks(footage), itertools.repeat(_silence(RATE)))
        self._held, self._position = _silence(0), 0

    @classmethod
    def of(cls, footage: Footage) -> "Soundtrack | None":
        with container.open_video(footage.path) as (file, _):
            return None if _main_stream(file) is None else cls(footage)

    def take(self, start: float, count: int) -> Samples:
        """Returns `count` samples from that second on. Calls must go forward in time."""
        if (ahead := round(start * RATE) - self._position) > 2:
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
        for frame in _decoded(footage, file):
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                resampler = av.AudioResampler("fltp", "stereo", RATE)
            stamp = position if frame.time is None else round((frame.time - footage.origin) * RATE)
            if stamp - position > (_GAP if position else 0):
                seconds, rest = divmod(stamp - position, RATE)
                yield from itertools.repeat(_silence(RATE), seconds)
                yield _silence(rest)
                position = stamp
            early = max(-stamp, 0) if position == 0 else 0  # before the first picture
            frame.pts = None
            for converted in resampler.resample(frame):
                yield (samples := converted.to_ndarray()[:, early:])
                position += samples.shape[1]


def _decoded(footage: Footage, file: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    try:
        if (stream := _main_stream(file)) is not None:
            yield from file.decode(stream)
    except av.FFmpegError as error:
        raise UnreadableFileError(footage.path, f"has damaged sound ({error.strerror})") from error


def _silence(count: int) -> Samples:
    return np.zeros((2, count), np.float32)
