"""Decoding all of a video's packets, or just those that some frames depend on."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Bool, Int

from vidjax.video import container, filters, levels, picture, sample
from vidjax.video.container import Index
from vidjax.video.filters import InContext
from vidjax.video.source import Source, unreadable

Needed = Bool[np.ndarray, " packets"]

# Up to here, about two seconds of work, a video is decoded whole, which finds damage anywhere.
WHOLE_DECODE_PIXELS = 500_000_000
_FRAMES_FOR_LEVELS = 64  # of a video that is longer than that
_WORTH_SEEKING = 500  # packets


def decode_packets(
    source: Source, index: Index, needed: Needed | None = None
) -> Generator[tuple[int, InContext], None, None]:
    """Yields frames in the order shown, each with the number of its packet."""
    if needed is None:
        needed = np.ones(len(index.times), bool)
    if index.pictures is not None:
        numbers = np.flatnonzero(needed).tolist()
        yield from _in_context(zip(numbers, index.pictures.decode(source, numbers), strict=True))
        return
    first, last = np.flatnonzero(needed)[[0, -1]].tolist()
    with contextlib.ExitStack() as stack:
        file, stream = stack.enter_context(container.open_video(source))
        packets = _seek(file, stream, index, first) if first > _WORTH_SEEKING else None
        if packets is None:
            if first > _WORTH_SEEKING:  # The seek went astray, so start afresh.
                file, stream = stack.enter_context(container.open_video(source))
            packets = itertools.islice(container.packets(file, stream), first, None)
        # Callers decode several files at once, and threads hide errors.
        stream.codec_context.thread_count = 1
        numbered = zip(range(first, last + 1), packets, strict=False)
        for is_needed, run in itertools.groupby(numbered, lambda pair: needed[pair[0]]):
            if is_needed:
                yield from _in_context(_decode_run(source, index, stream, run))


def _seek(
    file: InputContainer, stream: VideoStream, index: Index, first: int
) -> Iterator[av.Packet] | None:
    """Returns the packets from a keyframe on, if seeking finds that very packet."""
    position = index.positions[first]
    if position < 0 or np.count_nonzero(index.positions == position) > 1:
        return None
    # Formats without an index land a little late, so aim at the keyframe before.
    earlier = np.flatnonzero(index.keyframe[:first])
    try:
        file.seek(int(index.ticks[earlier[-1] if len(earlier) else first]), stream=stream)
    except av.FFmpegError:
        return None
    packets = container.packets(file, stream)
    found = next((packet for packet in packets if (packet.pos or 0) >= position), None)
    return None if found is None or found.pos != position else itertools.chain([found], packets)


def _decode_run(
    source: Source, index: Index, stream: VideoStream, run: Iterable[tuple[int, av.Packet]]
) -> Iterator[tuple[int, av.VideoFrame]]:
    codec, final = stream.codec_context, len(index.times) - 1
    for number, packet in itertools.chain(run, [(0, None)]):
        if packet is not None:
            packet.pts = number  # The decoder hands this on to the packet's frame.
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            if number != final or final == 0:
                raise
            container.note_torn_end(str(source))
            continue
        for frame in frames:
            if not frame.is_corrupt:
                yield number if frame.pts is None else frame.pts, frame
            elif frame.pts == final > 0:
                container.note_torn_end(str(source))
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
        needed = None
        if is_long(index):
            count = len(index.shown_packets)
            needed = needed_packets(index, sample.evenly(count, _FRAMES_FOR_LEVELS))
        decoded = decode_packets(source, index, needed)
        index.measured["levels"] = levels.measure(levels.values_of(s.frame) for _, s in decoded)
    return picture.Converter(first, index.pixel_aspect, index.measured["levels"])
