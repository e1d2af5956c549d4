"""Reading many stretches of one video with one decoder, which goes through the file once.

    with passes.over(spans):
        clips = [read_video(path, 8, start=start, end=end) for start, end in spans]

Each stretch would otherwise be decoded from the keyframe before it, which may lie far back.
"""

import contextlib
import contextvars
from collections.abc import Generator, Iterator, Sequence

import numpy as np
from jaxtyping import Int

from vidjax.video import packets, sample
from vidjax.video.filters import InContext
from vidjax.video.indexing import Index
from vidjax.video.source import Source

Span = tuple[float, float | None]
Decoded = Iterator[tuple[int, InContext]]  # frames, each with the number of its packet

_MOST_REORDERED = 32  # packets; if a frame has not come by then, its packet held none


class _Pass:
    def __init__(self, spans: Sequence[Span]):
        self.spans = spans
        self.source: Source | None = None
        self._decoded: Generator[tuple[int, InContext], None, None] | None = None
        self._to_come: set[int] = set()  # the packets whose frames the decoder has yet to give

    def frames(self, source: Source, index: Index, span: Span) -> Decoded:
        """Yields every frame of a span. Where it lies behind the decoder, that starts afresh."""
        owed = set(index.shown_packets[_frames_of(index, [span])].tolist())
        if self._decoded is None or source != self.source or not owed <= self._to_come:
            self._start(source, index, self.spans[self.spans.index(span) :])
        assert self._decoded is not None
        last = max(owed)
        to_come, self._to_come = self._to_come, set()  # An error leaves the decoder with none.
        for packet, shown in self._decoded:
            to_come.discard(packet)
            if packet in owed:
                owed.remove(packet)
                yield packet, shown
            if not owed or packet > last + _MOST_REORDERED:
                self._to_come = to_come
                return

    def close(self) -> None:
        if self._decoded is not None:
            self._decoded.close()

    def _start(self, source: Source, index: Index, spans: Sequence[Span]) -> None:
        self.close()
        wanted = _frames_of(index, spans)
        self.source, self._decoded = source, packets.decode_packets(source, index, wanted)
        self._to_come = set(index.shown_packets[wanted].tolist())


_current: contextvars.ContextVar[_Pass | None] = contextvars.ContextVar("pass", default=None)


@contextlib.contextmanager
def over(spans: Sequence[Span]) -> Iterator[None]:
    """Lets this thread's reads of these spans, in their order in one video, share a decoder."""
    with contextlib.closing(_Pass(spans)) as opened:
        token = _current.set(opened)
        try:
            yield
        finally:
            _current.reset(token)


def includes(span: Span) -> bool:
    """Returns whether a pass is open that decodes every frame of this span when it is read."""
    opened = _current.get()
    return opened is not None and span in opened.spans


def frames(source: Source, index: Index, span: Span) -> Decoded | None:
    """Returns the frames of a span, if an open pass includes it."""
    opened = _current.get()
    return opened.frames(source, index, span) if opened and includes(span) else None


def _frames_of(index: Index, spans: Sequence[Span]) -> Int[np.ndarray, " frames"]:
    """Returns the numbers of the spans' frames, in the order shown."""
    times = index.shown_times - index.shown_times[0]
    stretches = [sample.stretch(times, start, end) for start, end in spans]
    return np.concatenate([first + np.arange(len(own)) for first, own, _ in stretches])
