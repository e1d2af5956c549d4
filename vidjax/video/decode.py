"""The one decoder: a file goes in, and upright RGB frames with their times come out."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream
from jaxtyping import Bool, Float, Int, UInt8

from vidjax.base.errors import UserError
from vidjax.video import container, picture, sample
from vidjax.video.source import Encoded, Source, checked, is_still, unreadable

# Part of every cache key that depends on pixels: raise it when a file would decode otherwise.
VERSION = 2

MAX_CLIP_BYTES = 8 << 30
# Up to here, about two seconds of work, a video is decoded whole, which finds damage anywhere.
WHOLE_DECODE_PIXELS = 500_000_000


@dataclasses.dataclass(frozen=True)
class Clip:
    """Frames taken from a video, and facts about the whole of it."""

    frames: UInt8[np.ndarray, "frames height width 3"]
    times: Float[np.ndarray, " frames"]  # seconds since the video's first frame
    total_frames: int
    duration: float
    source_size: tuple[int, int]  # upright width and height
    start: float = 0.0  # when the first frame of the stretch that was sampled is shown


def read_video(
    path: str | Path | Encoded,
    num_frames: int | None = None,
    size: int | None = None,
    *,
    start: float = 0.0,
    end: float | None = None,
    stride: int | None = None,
    duration: float | None = None,
    offset: float | None = None,
    crop: float = 0.5,
    thorough: bool = False,
    direct_scaling: bool = False,
) -> Clip:
    """Reads a video, or a still as a clip of one frame.

    Args:
        path: The file, or its content.
        num_frames: How many frames to take, spread over the video by timestamp. A shorter video
            gives all it has, and so does None.
        size: Scale the shorter side to this and crop the centre square.
        start: Sample only the stretch from this many seconds after the first frame.
        end: Sample only the stretch before this second.
        stride: Take every `stride`-th frame from the start, in place of spreading them.
        duration: Take frames from only so many seconds at the start.
        offset: From 0 to 1, how late the frames lie among the places that they could.
        crop: From 0 to 1, where the square lies along the longer side.
        thorough: Decode even a long video whole, to find damage between the frames taken.
        direct_scaling: Scale to `size` while converting to RGB. This is faster on large frames,
            but gives slightly other pixels than the same frames would as an array.

    Raises:
        UnreadableFileError: The file is missing, damaged, past a limit or without video,
            or it ends before `start`.
    """
    for name, count in {"num_frames": num_frames, "size": size, "stride": stride}.items():
        check_number(name, count, 1, whole=True)
    for name, seconds in {"start": start, "end": end, "duration": duration}.items():
        check_number(name, seconds, 0)
    for name, share in {"offset": offset, "crop": crop}.items():
        check_number(name, share, 0, 1)
    start, crop = start or 0.0, 0.5 if crop is None else crop
    if duration == 0:
        raise UserError("duration must be above 0.")
    if end is not None and end <= start:
        raise UserError(f"end must come after start, but they are {end} and {start}.")
    source = checked(path)
    look = _Look(None if size is None else int(size), crop, direct_scaling)
    if is_still(source):
        if start:
            raise unreadable(source, f"is a still, so it has nothing at {float(start):g} s")
        return _read_still(source, look)

    def choose(times: Float[np.ndarray, " frames"]) -> tuple[Int[np.ndarray, " wanted"], float]:
        """Returns which frames to take, and when the stretch starts."""
        stretch = stretch_of(source, times, start, end)
        chosen = sample.choose(stretch.times, num_frames, stride, duration, offset, stretch.end)
        return stretch.first + chosen, float(stretch.times[0])

    index = container.scan(source)
    shown = np.flatnonzero(index.shown)
    shown = shown[np.argsort(index.times[shown], kind="stable")]
    times = index.times[shown] - index.times[shown[0]]
    wanted, begins = choose(times)
    taken = None
    # A recording may have many stretches, and decoding it whole for each would be quadratic.
    may_skip = len(times) * index.pixels > WHOLE_DECODE_PIXELS or start > 0 or end is not None
    if may_skip and not thorough and len(wanted) < len(times):
        taken = _take(source, shown[wanted], look, _needed_packets(index, shown[wanted]))
    if taken is None or not taken.complete:
        taken = _take(source, wanted, look)
        # Not every packet holds a frame, so the choice may have to be made again.
        times = np.sort(index.times[taken.packets])
        times -= times[0]
        guess = wanted
        wanted, begins = choose(times)
        if not np.array_equal(guess, wanted):
            taken = _take(source, wanted, look)
    whole = sample.end_time(times)
    return Clip(taken.frames, times[wanted], len(times), whole, taken.source_size, begins)


def check_number(
    name: str, value: object, least: float, most: float = math.inf, whole: bool = False
) -> None:
    """Raises unless an argument is None or a number in range."""
    if value is None:
        return
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind):
        raise UserError(f"{name} must be a {'whole ' if whole else ''}number, not {value!r}.")
    if not least <= float(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{name} must be {limits}, not {value}.")


def stretch_of(
    source: Source, times: Float[np.ndarray, " frames"], start: float, end: float | None
) -> sample.Stretch:
    """Returns the frames of a stretch, and raises if it lies outside the video."""
    length = sample.end_time(times)
    if start > 0 and start >= length - 1e-6:
        raise unreadable(source, f"lasts {length:.2f} s, so it has nothing at {float(start):g} s")
    return sample.stretch(times, float(start), None if end is None else float(end))


@dataclasses.dataclass(frozen=True)
class _Look:
    """The arguments of `read_video` that shape each frame."""

    size: int | None
    crop: float
    direct_scaling: bool

    def allocate(
        self, source: Source, count: int, convert: picture.Converter
    ) -> UInt8[np.ndarray, "count height width 3"]:
        width, height = (self.size, self.size) if self.size else convert.upright_size
        if count * height * width * 3 > MAX_CLIP_BYTES:
            raise UserError(
                f"{source}: {count:,} frames of this size are over the limit of "
                f"{MAX_CLIP_BYTES >> 30} GiB for one clip. Ask for fewer or smaller frames."
            )
        return np.empty((count, height, width, 3), np.uint8)


def _read_still(source: Source, look: _Look) -> Clip:
    still = picture.read_still(source)
    convert = picture.Converter(still)
    frames = look.allocate(source, 1, convert)
    frames[0] = convert(still, look.size, look.crop, look.direct_scaling)
    return Clip(frames, np.zeros(1), 1, 0.0, convert.upright_size)


@dataclasses.dataclass(frozen=True)
class _Taken:
    frames: UInt8[np.ndarray, "wanted height width 3"]
    complete: bool
    packets: list[int]  # the packet behind each frame that was decoded
    source_size: tuple[int, int]


def _take(
    source: Source,
    wanted: Int[np.ndarray, " wanted"],
    look: _Look,
    needed: Bool[np.ndarray, " packets"] | None = None,
) -> _Taken:
    """Keeps the `wanted` of the `needed` packets; or without those, the `wanted` of all frames."""
    slots: dict[int, list[int]] = {}
    for slot, number in enumerate(wanted.tolist()):
        slots.setdefault(number, []).append(slot)
    seen: list[int] = []
    with container.open_video(source) as (file, stream):
        for packet, frame in decode_packets(
            source, stream, container.packets(file, stream), needed
        ):
            if not seen:
                convert = picture.Converter(frame, float(stream.sample_aspect_ratio or 1))
                frames = look.allocate(source, len(wanted), convert)
            here = slots.pop(len(seen) if needed is None else packet, None)
            if here:
                frames[here] = convert(frame, look.size, look.crop, look.direct_scaling)
            seen.append(packet)
    if not seen:
        raise unreadable(source, "is damaged: no frame decodes")
    return _Taken(frames, not slots, seen, convert.upright_size)


def decode_packets(
    source: Source,
    stream: VideoStream,
    packets: Iterable[av.Packet],
    needed: Bool[np.ndarray, " packets"] | None = None,
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yields frames in the order shown, each with the number of its packet."""
    codec = stream.codec_context
    codec.thread_count = 1  # Callers decode several files at once, and threads hide errors.
    numbered = itertools.islice(
        enumerate(packets), None if needed is None else np.flatnonzero(needed)[-1] + 1
    )
    for is_needed, run in itertools.groupby(numbered, lambda n: needed is None or needed[n[0]]):
        if not is_needed:
            continue
        for number, packet in itertools.chain(run, [(0, None)]):
            if packet is not None:
                packet.pts = number  # The decoder hands this on to the packet's frame.
            for frame in codec.decode(packet):
                if frame.is_corrupt:
                    raise unreadable(source, f"is damaged at frame {frame.pts}")
                yield number if frame.pts is None else frame.pts, frame
        codec.flush_buffers()


def _needed_packets(
    index: container.Index, wanted: Int[np.ndarray, " wanted"]
) -> Bool[np.ndarray, " packets"]:
    """Marks the packets from the keyframe that each wanted one depends on, up to itself."""
    keyframes = np.flatnonzero(index.keyframe)
    needed = np.zeros(len(index.times), bool)
    for packet in wanted:
        # In an open group of pictures, a frame may follow a keyframe and yet be shown before it.
        usable = keyframes[(keyframes <= packet) & (index.times[keyframes] <= index.times[packet])]
        needed[usable[-1] if len(usable) else 0 : packet + 1] = True
    return needed
