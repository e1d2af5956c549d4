"""The one decoder: a file goes in, and upright RGB frames with their times come out."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream
from jaxtyping import Bool, Float, Int, UInt8

from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.video import container, picture, sample
from vidjax.video.files import check_file, is_still

# Part of every cache key that depends on pixels: raise it when a file would decode otherwise.
VERSION = 1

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


def read_video(
    path: str | Path,
    num_frames: int | None = None,
    size: int | None = None,
    *,
    stride: int | None = None,
    duration: float | None = None,
    offset: float | None = None,
    crop: float = 0.5,
    thorough: bool = False,
) -> Clip:
    """Reads a video, or a still as a clip of one frame.

    Args:
        path: The file.
        num_frames: How many frames to take, spread over the video by timestamp. A shorter video
            gives all it has, and so does None.
        size: Scale the shorter side to this and crop the centre square.
        stride: Take every `stride`-th frame from the start, in place of spreading them.
        duration: Take frames from only so many seconds at the start.
        offset: From 0 to 1, how late the frames lie among the places that they could.
        crop: From 0 to 1, where the square lies along the longer side.
        thorough: Decode even a long video whole, to find damage between the frames taken.

    Raises:
        UnreadableFileError: The file is missing, damaged, past a limit or without video.
    """
    path = Path(path)
    for name, value in {"num_frames": num_frames, "size": size, "stride": stride}.items():
        if value is not None and value < 1:
            raise UserError(f"{name} must be at least 1, not {value}.")
    if duration is not None and not duration > 0:
        raise UserError(f"duration must be above 0, not {duration}.")
    if not (0 <= crop <= 1 and 0 <= (offset or 0) <= 1):
        raise UserError(f"offset and crop must be from 0 to 1, not {offset} and {crop}.")
    check_file(path)
    if is_still(path):
        still = picture.read_still(path)
        convert = picture.Converter(still, 1, size, crop)
        return Clip(convert(still)[None].copy(), np.zeros(1), 1, 0.0, convert.upright_size)

    index = container.scan(path)
    shown = np.flatnonzero(index.shown)
    shown = shown[np.argsort(index.times[shown], kind="stable")]
    times = index.times[shown]
    wanted = sample.choose(times, num_frames, stride, duration, offset)
    taken = None
    if (
        not thorough
        and len(wanted) < len(times)
        and len(times) * index.pixels > WHOLE_DECODE_PIXELS
    ):
        taken = _take(path, shown[wanted], size, crop, _needed_packets(index, shown[wanted]))
    if taken is None or not taken.complete:
        taken = _take(path, wanted, size, crop)
        # Not every packet holds a frame, so the choice may have to be made again.
        times = np.sort(index.times[taken.packets])
        guess, wanted = wanted, sample.choose(times, num_frames, stride, duration, offset)
        if not np.array_equal(guess, wanted):
            taken = _take(path, wanted, size, crop)
    whole = sample.end_time(times) - float(times[0])
    return Clip(taken.frames, times[wanted] - times[0], len(times), whole, taken.source_size)


@dataclasses.dataclass(frozen=True)
class _Taken:
    frames: UInt8[np.ndarray, "wanted height width 3"]
    complete: bool
    packets: list[int]  # the packet behind each frame that was decoded
    source_size: tuple[int, int]


def _take(
    path: Path,
    wanted: Int[np.ndarray, " wanted"],
    size: int | None,
    crop: float,
    needed: Bool[np.ndarray, " packets"] | None = None,
) -> _Taken:
    """Keeps the `wanted` of the `needed` packets; or without those, the `wanted` of all frames."""
    slots: dict[int, list[int]] = {}
    for slot, number in enumerate(wanted.tolist()):
        slots.setdefault(number, []).append(slot)
    seen: list[int] = []
    with container.open_video(path) as (file, stream):
        for packet, frame in decode_packets(path, stream, container.packets(file, stream), needed):
            if not seen:
                aspect = float(stream.sample_aspect_ratio or 1)
                convert = picture.Converter(frame, aspect, size, crop)
                if len(wanted) * convert.frame_bytes > MAX_CLIP_BYTES:
                    raise UserError(
                        f"{path}: {len(wanted):,} frames of this size are over the limit of "
                        f"{MAX_CLIP_BYTES >> 30} GiB for one clip. Ask for fewer or smaller frames."
                    )
                frames = np.empty((len(wanted), *convert(frame).shape), np.uint8)
            if here := slots.pop(len(seen) if needed is None else packet, None):
                frames[here] = convert(frame)
            seen.append(packet)
    if not seen:
        raise UnreadableFileError(path, "is damaged: no frame decodes")
    return _Taken(frames, not slots, seen, convert.upright_size)


def decode_packets(
    path: Path,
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
                    raise UnreadableFileError(path, f"is damaged at frame {frame.pts}")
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
