"""Decoding all of a video's packets, or just those that some frames depend on."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream
from jaxtyping import Bool, Int

from vidjax.video import container, filters, indexing, levels, picture, sample
from vidjax.video.filters import InContext
from vidjax.video.indexing import Index
from vidjax.video.source import Source, unreadable

Needed = Bool[np.ndarray, " packets"]

# Up to here, decoding a video whole is about two seconds of work.
WHOLE_DECODE_PIXELS = 500_000_000
_FRAMES_FOR_LEVELS = 64  # of a video that is longer than that
# Past so many packets or bytes, seeking is faster than reading on.
_WORTH_SEEKING, _BYTES_WORTH_SEEKING = 100, 4 << 20


def decode_packets(
    source: Source, index: Index, wanted: Int[np.ndarray, " wanted"] | None = None
) -> Generator[tuple[int, InContext], None, None]:
    """Yields frames in the order shown, each with the number of its packet.

    It yields all of them, or those that are `wanted` and some of those that they depend on.
    """
    needed = np.ones(len(index.times), bool) if wanted is None else needed_packets(index, wanted)
    if index.pictures is not None:
        numbers = np.flatnonzero(needed).tolist()
        yield from _in_context(zip(numbers, index.pictures.decode(source, numbers), strict=True))
        return
    may_drop = np.zeros(len(needed), bool)
    if wanted is not None and index.drops_unreferenced:
        may_drop[np.delete(index.shown_packets, wanted)] = True
    runs = np.flatnonzero(np.diff(needed, prepend=False, append=False)).reshape(-1, 2)
    with contextlib.ExitStack() as opened:
        reader = _Reader(source, index, opened)
        for first, stop in runs.tolist():
            reader.go_to(first)
            run = reader.read(may_drop[first:stop].tolist())
            yield from _in_context(_decode_run(source, index, reader.codec, run))


class _Reader:
    """Goes forwards through a video's packets."""

    def __init__(self, source: Source, index: Index, opened: contextlib.ExitStack) -> None:
        self._source, self._index, self._opened = source, index, opened
        self._place: int  # the number of the next packet
        self._video: tuple[InputContainer, VideoStream] | None = None  # in which to seek
        if scanned := indexing.take_scanned(index):
            opened.enter_context(container.naming_errors(source))
            self._start(scanned.codec, iter(scanned.packets))
        else:
            self._video = self._open()

    def go_to(self, keyframe: int) -> None:
        positions = self._index.positions
        is_far = (
            keyframe - self._place > _WORTH_SEEKING
            or positions[keyframe] - positions[self._place] > _BYTES_WORTH_SEEKING
        )
        if is_far and self._video is not None:
            found = _seek(*self._video, self._index, keyframe)
            if found is None:  # The seek went astray, so start afresh and seek no more.
                self._video = None
                self._open()
            else:
                self._packets, self._place = found, keyframe
        collections.deque(itertools.islice(self._packets, keyframe - self._place), maxlen=0)
        self._place = keyframe

    def read(self, may_drop: list[bool]) -> Iterator[tuple[int, av.Packet]]:
        """Yields a packet for each flag. The decoder drops a flagged frame that no other needs."""
        for is_flagged, packet in zip(may_drop, self._packets, strict=False):
            self.codec.skip_frame = "NONREF" if is_flagged else "DEFAULT"
            self._place += 1
            yield self._place - 1, packet

    def _open(self) -> tuple[InputContainer, VideoStream]:
        file, stream = self._opened.enter_context(container.open_video(self._source))
        self._start(stream.codec_context, container.packets(file, stream))
        return file, stream

    def _start(self, codec: VideoCodecContext, packets: Iterator[av.Packet]) -> None:
        self.codec, self._packets, self._place = codec, packets, 0
        codec.thread_count = 1  # Callers decode several files at once, and threads hide errors.


def _seek(
    file: InputContainer, stream: VideoStream, index: Index, first: int
) -> Iterator[av.Packet] | None:
    """Returns the packets from a keyframe on, if seeking finds that very packet."""
    position = index.positions[first]
    if position < 0 or np.count_nonzero(index.positions == position) > 1:
        return None
    # Formats without an index land a little late, so aim at the keyframe before.
    earlier = np.flatnonzero(index.keyframe[: first + 1 if index.is_regular else first])
    try:
        file.seek(int(index.ticks[earlier[-1] if len(earlier) else first]), stream=stream)
    except av.FFmpegError:
        return None
    packets = container.packets(file, stream)
    found = next((packet for packet in packets if (packet.pos or 0) >= position), None)
    return None if found is None or found.pos != position else itertools.chain([found], packets)


def _decode_run(
    source: Source, index: Index, codec: VideoCodecContext, run: Iterable[tuple[int, av.Packet]]
) -> Iterator[tuple[int, av.VideoFrame]]:
    final = len(index.times) - 1
    for number, packet in itertools.chain(run, [(0, None)]):
        if packet is not None:
            packet.pts = number  # The decoder hands this on to the packet's frame.
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            if number != final or final == 0:
                raise
            indexing.note_torn_end(str(source))
            continue
        for frame in frames:
            if not frame.is_corrupt:
                yield number if frame.pts is None else frame.pts, frame
            elif frame.pts == final > 0:
                indexing.note_torn_end(str(source))
            else:
                raise unreadable(source, f"is damaged at frame {frame.pts}")
    codec.flush_buffers()


def _in_context(decoded: Iterable[tuple[int, av.VideoFrame]]) -> Iterator[tuple[int, InContext]]:
    before, held = None, None
    for number, frame in decoded:
        if held is not None:
            yield held[0], InContext(before, held[1], frame if held[1].interlaced_frame else None)
            before = held[1] if frame.interlaced_frame else None
        held = number, frame
    if held is not None:
        yield held[0], InContext(before, held[1], None)


def needed_packets(index: Index, wanted: Int[np.ndarray, " wanted"]) -> Needed:
    """Marks the packets from the keyframe that each wanted frame depends on, up to its own.

    The frames are counted in the order shown.
    """
    order = index.shown_packets
    if not index.is_progressive:  # Deinterlacing looks at the frames on either side.
        wanted = np.concatenate([wanted - 1, wanted, wanted + 1]).clip(0, len(order) - 1)
    keyframes = np.flatnonzero(index.keyframe)
    needed = np.zeros(len(index.times), bool)
    chosen = order[np.unique(wanted)]
    for packet, count in zip(chosen, np.searchsorted(keyframes, chosen, "right"), strict=True):
        # In an open group of pictures, a frame may follow a keyframe and yet be shown before it.
        usable = (k for k in keyframes[:count][::-1] if index.times[k] <= index.times[packet])
        needed[next(usable, 0) : packet + 1] = True
    return needed


def is_long(index: Index) -> bool:
    return len(index.shown_packets) * index.pixels > WHOLE_DECODE_PIXELS


def converter(source: Source, index: Index, first: av.VideoFrame) -> picture.Converter:
    """Returns the converter for all of a video's frames, given one of them."""
    if not levels.is_deep(first.format) or first.color_trc in filters.HDR_TRANSFERS:
        return picture.Converter(first, index.pixel_aspect)
    if "levels" not in index.measured:
        some = sample.evenly(len(index.shown_packets), _FRAMES_FOR_LEVELS)
        # All that these depend on is measured too.
        whole_runs = dataclasses.replace(index, drops_unreferenced=False)
        decoded = decode_packets(source, whole_runs, some if is_long(index) else None)
        index.measured["levels"] = levels.measure(levels.values_of(s.frame) for _, s in decoded)
    return picture.Converter(first, index.pixel_aspect, index.measured["levels"])
