"""The one decoder: a file goes in, and upright RGB frames with their times come out."""

import dataclasses
import functools
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float, Int, UInt8

from vidjax.base import parallel
from vidjax.base.errors import UserError, check_number
from vidjax.base.registry import look_up
from vidjax.video import indexing, packets, passes, picture, sample, stills
from vidjax.video.resize import INTERPOLATIONS, Framing
from vidjax.video.sequences import is_still
from vidjax.video.source import Encoded, Source, checked, unreadable

# Part of every cache key that depends on pixels: raise it when a file would decode otherwise.
VERSION = 5

MAX_CLIP_BYTES = 8 << 30
_PIXELS_A_THREAD = 50_000_000  # to decode, for which it pays to open a file once more

Thorough = bool | Literal["if short"]


@dataclasses.dataclass(frozen=True)
class Clip:
    """Frames taken from a video, and facts about the whole of it."""

    frames: UInt8[np.ndarray, "frames height width 3"]
    times: Float[np.ndarray, " frames"]  # seconds since the video's first frame
    total_frames: int
    duration: float
    source_size: tuple[int, int]  # upright width and height
    start: float = 0.0  # when the first frame of the stretch that was sampled is shown
    decoded_whole: bool = False  # whether every frame was decoded, and so is known to read


def read_video(
    path: str | Path | Encoded,
    num_frames: int | None = None,
    size: int | None = None,
    *,
    start: float = 0.0,
    end: float | None = None,
    stride: int | None = None,
    duration: float | None = None,
    max_gap: float | None = None,
    offset: float | None = None,
    crop: float = 0.5,
    whole: bool = False,
    interpolation: str = "area",
    thorough: Thorough = False,
    direct_scaling: bool = False,
) -> Clip:
    """Reads a video or a clip that is kept as pictures, or a still as a clip of one frame.

    Args:
        path: The file or its content, or a folder of frames.
        num_frames: How many frames to take, spread over the video by timestamp. A shorter video
            gives all it has, and so does None.
        size: Scale the shorter side to this and crop the centre square.
        start: Sample only the stretch from this many seconds after the first frame.
        end: Sample only the stretch before this second.
        stride: Take every `stride`-th frame from the start, in place of spreading them.
        duration: Take frames from only so many seconds at the start.
        max_gap: Where spread frames would lie more seconds apart, take a multiple of `num_frames`.
        offset: From 0 to 1, how late the frames lie among the places that they could.
        crop: From 0 to 1, where the square lies along the longer side.
        whole: Squeeze the whole picture into the square, in place of cropping it.
        interpolation: "area", or Pillow's "bilinear" or "bicubic".
        thorough: Decode the whole video, to find damage between the frames taken. With "if short",
            only one of up to 500 million pixels.
        direct_scaling: Scale to `size` while converting to RGB. This is faster on large frames,
            but gives slightly other pixels than the same frames would as an array.

    Raises:
        UnreadableFileError: The file is missing, damaged, past a limit or without video,
            or it ends before `start`.
    """
    for name, count in {"num_frames": num_frames, "size": size, "stride": stride}.items():
        check_number(name, count, 1, whole=True)
    lengths = {"start": start, "end": end, "duration": duration, "max_gap": max_gap}
    for name, seconds in lengths.items():
        check_number(name, seconds, 0)
    for name, share in {"offset": offset, "crop": crop}.items():
        check_number(name, share, 0, 1)
    start, crop = start or 0.0, 0.5 if crop is None else crop
    if duration == 0:
        raise UserError("duration must be above 0.")
    if end is not None and end <= start:
        raise UserError(f"end must come after start, but they are {end} and {start}.")
    source = checked(path)
    look_up(dict.fromkeys(INTERPOLATIONS), interpolation, "interpolation")
    framing = Framing(crop, whole, interpolation, direct_scaling)
    look = _Look(None if size is None else int(size), framing)
    if is_still(source):
        if start:
            raise unreadable(source, f"is a still, so it has nothing at {float(start):g} s")
        return _read_still(source, look)

    def choose(times: Float[np.ndarray, " frames"]) -> tuple[Int[np.ndarray, " wanted"], float]:
        """Returns which frames to take, and when the stretch starts."""
        stretch = stretch_of(source, times, start, end)
        chosen = sample.choose(
            stretch.times, num_frames, stride, duration, offset, stretch.end, max_gap
        )
        return stretch.first + chosen, float(stretch.times[0])

    index = indexing.scan(source)
    times = index.shown_times - index.shown_times[0]
    wanted, begins = choose(times)
    taken = None
    # A recording may have many stretches, and decoding it whole for each would be quadratic.
    is_stretch = start > 0 or end is not None
    is_brief = not (packets.is_long(index) or is_stretch)
    is_thorough = is_brief if thorough == "if short" else thorough
    may_skip = not is_brief or index.is_regular or index.pictures is not None
    if may_skip and not is_thorough and len(wanted) < len(times):
        if shared := passes.frames(source, index, (start, end)):
            taken = _take(source, index, wanted, look, skip=True, decoded=shared)
        else:
            taken = _take_on_idle_cores(source, index, wanted, look)
    if taken is None or not taken.complete:
        taken = _take(source, index, wanted, look)
        if taken is None:
            raise unreadable(source, "is damaged: no frame decodes")
        # Not every packet holds a frame, so the choice may have to be made again.
        times = np.sort(index.times[taken.packets])
        times -= times[0]
        guess = wanted
        wanted, begins = choose(times)
        if not np.array_equal(guess, wanted):
            taken = _take(source, index, wanted, look) or taken
    length = sample.end_time(times)
    is_whole = len(taken.packets) == len(times)
    return Clip(
        taken.frames, times[wanted], len(times), length, taken.source_size, begins, is_whole
    )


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
    framing: Framing

    def allocate(
        self, source: Source, count: int, upright_size: tuple[int, int]
    ) -> UInt8[np.ndarray, "count height width 3"]:
        width, height = (self.size, self.size) if self.size else upright_size
        if count * height * width * 3 > MAX_CLIP_BYTES:
            raise UserError(
                f"{source}: {count:,} frames of this size are over the limit of "
                f"{MAX_CLIP_BYTES >> 30} GiB for one clip. Ask for fewer or smaller frames."
            )
        return np.empty((count, height, width, 3), np.uint8)


def _read_still(source: Source, look: _Look) -> Clip:
    may_shrink = look.size is not None and not look.framing.direct_scaling
    pixels, factor = stills.read_still(source, look.size if may_shrink else None, look.framing)
    height, width = (side * factor for side in pixels.shape[:2])
    frames = look.allocate(source, 1, (width, height))
    if look.size is not None:
        pixels = picture.resized(pixels, look.size, look.framing)
    frames[0] = pixels
    return Clip(frames, np.zeros(1), 1, 0.0, (width, height), decoded_whole=True)


@dataclasses.dataclass(frozen=True)
class _Taken:
    frames: UInt8[np.ndarray, "wanted height width 3"]
    complete: bool
    packets: list[int]  # the packet behind each frame that was decoded
    source_size: tuple[int, int]


def _take_on_idle_cores(
    source: Source, index: indexing.Index, wanted: Int[np.ndarray, " wanted"], look: _Look
) -> _Taken | None:
    """Lets a decoder on each core that no other read is using take a part of the frames."""
    take = functools.partial(_take, source, index, look=look, skip=True)
    # Parts begin at keyframes, so that they need none of each other's frames.
    runs = np.searchsorted(np.flatnonzero(index.keyframe), index.shown_packets[wanted], "right")
    starts = np.flatnonzero(np.diff(np.maximum.accumulate(runs), prepend=-1))
    pixels = int(packets.needed_packets(index, wanted).sum()) * index.pixels
    may_divide = index.is_regular and look.size is not None
    most = min(len(starts), pixels // _PIXELS_A_THREAD) if may_divide else 1
    with parallel.idle_cores(most) as cores:
        if cores == 1:
            return take(wanted)
        frames = look.allocate(source, len(wanted), (0, 0))
        cuts = [part[0] for part in np.array_split(starts, cores)[1:]]
        parts = list(filter(None, parallel.thread_map(take, np.split(wanted, cuts), cores)))
    if len(parts) < cores or len({part.source_size for part in parts}) > 1:
        return take(wanted)  # Frames of several sizes all get the shape of the first.
    np.concatenate([part.frames for part in parts], out=frames)
    seen = {packet for part in parts for packet in part.packets}
    return _Taken(frames, all(part.complete for part in parts), list(seen), parts[0].source_size)


def _take(
    source: Source,
    index: indexing.Index,
    wanted: Int[np.ndarray, " wanted"],
    look: _Look,
    skip: bool = False,
    decoded: passes.Decoded | None = None,
) -> _Taken | None:
    """Keeps the `wanted` frames. With `skip`, it decodes only what they depend on.

    It looks for them among the frames that are `decoded`, if given. Returns None if there is none.
    """
    # A frame is known by its packet when others are skipped, and otherwise by its place.
    names = index.shown_packets[wanted] if skip else wanted
    slots: dict[int, list[int]] = {}
    for slot, name in enumerate(names.tolist()):
        slots.setdefault(name, []).append(slot)
    if decoded is None:
        decoded = packets.decode_packets(source, index, wanted if skip else None)
    seen: list[int] = []
    for packet, shown in decoded:
        if not seen:
            convert = packets.converter(source, index, shown.frame)
            frames = look.allocate(source, len(wanted), convert.upright_size)
        here = slots.pop(packet if skip else len(seen), None)
        if here:
            frames[here] = convert(shown, look.size, look.framing)
        seen.append(packet)
    if not seen:
        return None
    return _Taken(frames, not slots, seen, convert.upright_size)
