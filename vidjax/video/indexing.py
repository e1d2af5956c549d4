"""Listing a video's frames without decoding them, and finding damage on the way."""

import array
import dataclasses
import functools
import logging
import struct
import threading
from pathlib import Path
from typing import NamedTuple

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream
from jaxtyping import Bool, Float, Int

from vidjax.base import cache
from vidjax.video import clock, ending, sequences
from vidjax.video.container import FALLBACK_RATE, open_video, packets
from vidjax.video.levels import Levels
from vidjax.video.source import Source, files_of, unreadable

log = logging.getLogger(__name__)

_CLOCK_MAY_JUMP = 0x200  # FFmpeg's AVFMT_TS_DISCONT
_PROGRESSIVE = 1  # FFmpeg's AV_FIELD_PROGRESSIVE
_LENGTH = struct.Struct(">I")
_MOST_KEPT_BYTES, _MOST_KEPT_PACKETS = 16 << 20, 2000  # of a video that is read only once


@dataclasses.dataclass(frozen=True)
class Index:
    """A video's packets, in decoding order."""

    times: Float[np.ndarray, " packets"]  # in seconds, on the mended clock
    keyframe: Bool[np.ndarray, " packets"]
    shown: Bool[np.ndarray, " packets"]  # False where an edit list hides the frame
    ticks: Int[np.ndarray, " packets"]  # the file's own stamps, to seek by
    positions: Int[np.ndarray, " packets"]  # in bytes, or -1
    offsets: Float[np.ndarray, " parts"]  # as in `clock.Clock`
    pixels: int  # in one frame
    pixel_aspect: float
    is_progressive: bool  # False also where the file does not say
    # Whether each packet holds one frame and none looks damaged, so that any may be passed over.
    is_regular: bool = False
    drops_unreferenced: bool = False  # whether the decoder can tell which frames no other needs
    pictures: sequences.Pictures | None = None  # of a clip that is kept as pictures, one a packet
    # What takes decoding to find, kept for the other stretches of the file.
    measured: dict[str, Levels | None] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def shown_packets(self) -> Int[np.ndarray, " frames"]:
        """Returns the numbers of the packets, in the order shown."""
        shown = np.flatnonzero(self.shown)
        return shown[np.argsort(self.times[shown], kind="stable")]

    @property
    def shown_times(self) -> Float[np.ndarray, " frames"]:
        return self.times[self.shown_packets]


def scan(source: Source) -> Index:
    """Lists a video's packets, and refuses a file from which more than the end is missing."""
    if isinstance(source, Path):
        state, settled = cache.state_of(files_of(source))
        if settled:
            return _scan_once(source, state)
    return _scan(source)


@functools.lru_cache(maxsize=32)
def _scan_once(path: Path, state: str) -> Index:
    """Keeps the latest indexes, since a long recording may be read for many stretches."""
    return _scan(path)


class Scanned(NamedTuple):
    """What a scan leaves of a small video, so that decoding need not open and read it again."""

    of: Index
    codec: VideoCodecContext
    packets: list[av.Packet]


_latest = threading.local()


def take_scanned(index: Index) -> Scanned | None:
    """Returns what this thread's latest scan left, if that made this index, and only once."""
    scanned: Scanned | None = vars(_latest).pop("scanned", None)
    return scanned if scanned is not None and scanned.of is index else None


class _Listed:
    """What the demuxer says of each packet."""

    def __init__(self, file: InputContainer, stream: VideoStream) -> None:
        self.period = 1 / float(stream.guessed_rate or FALLBACK_RATE)
        self.may_jump = bool(file.format.flags & _CLOCK_MAY_JUMP)
        self._tick = float(stream.time_base or 1)
        self.times = array.array("d")
        self.ticks, self.positions = array.array("q"), array.array("q")
        self.keyframe, self.shown = bytearray(), bytearray()
        self.torn: list[int] = []
        self.bytes = self.last_byte = 0
        self.all_stamped = self.all_well_formed = True

    def add(self, packet: av.Packet) -> None:
        number, stamp, position, size = len(self.times), packet.pts, packet.pos, packet.size
        self.all_stamped &= stamp is not None
        # In MP4 and Matroska, a packet of H.264 or H.265 starts with the length of its first part.
        self.all_well_formed &= size > 4 and 0 < _LENGTH.unpack_from(packet)[0] <= size - 4
        if stamp is not None:
            self.times.append(stamp * self._tick)
        elif self.may_jump and number:  # MPEG streams need not stamp every packet.
            # From so few stamps FFmpeg may guess too low a rate, but it knows a frame's length.
            self.period = (packet.duration or 0) * self._tick or self.period
            self.times.append(self.times[-1] + self.period)
        else:
            self.times.append(number * self.period)
        self.ticks.append(packet.dts or stamp or 0)
        self.positions.append(-1 if position is None else position)
        self.keyframe.append(packet.is_keyframe)
        self.shown.append(not packet.is_discard)
        self.last_byte = self.positions[-1] + size
        self.bytes += size
        if packet.is_corrupt:
            self.torn.append(number)


def _scan_pictures(source: Source) -> Index:
    pictures = sequences.pictures_of(source)
    (first,) = pictures.decode(source, [0])
    count = len(pictures.times)
    return Index(
        pictures.times,
        keyframe=np.ones(count, bool),
        shown=np.ones(count, bool),
        ticks=np.arange(count),
        positions=np.full(count, -1),
        offsets=np.zeros(1),
        pixels=first.width * first.height,
        pixel_aspect=1.0,
        is_progressive=True,
        pictures=pictures,
    )


def _scan(source: Source) -> Index:
    if sequences.is_sequence(source):
        return _scan_pictures(source)
    with open_video(source) as (file, stream), av.logging.Capture() as messages:
        form = file.format.name
        in_avi_index = sum(entry.size > 0 for entry in stream.index_entries) if form == "avi" else 0
        listed, messages_so_far = _Listed(file, stream), 0
        kept: list[av.Packet] = []
        for packet in packets(file, stream):
            listed.add(packet)
            if listed.bytes <= _MOST_KEPT_BYTES and len(kept) < _MOST_KEPT_PACKETS:
                kept.append(packet)
            messages_so_far = len(messages)
        if not any(listed.shown):
            raise unreadable(source, "has no frames")
        errors = [
            (place < messages_so_far, text.strip())
            for place, (level, name, text) in enumerate(messages)
            if name == form and level <= av.logging.ERROR
        ]
        count = _count_whole_packets(source, file, stream, listed, errors)
        if len(listed.times) < in_avi_index:
            missing = in_avi_index - len(listed.times)
            raise unreadable(source, f"is damaged: {missing} frames are missing")
        codec = stream.codec_context
        keyframe = np.array(listed.keyframe[:count], bool)
        stamps = clock.Stamps(
            np.array(listed.times[:count]),
            keyframe,
            listed.period,
            codec.reorder_depth,
            listed.may_jump,
            functools.partial(_sound_stamps, source),
        )
        mended = clock.mend(stamps)
        if mended.skipped:
            _note(f"{source}: its clock jumps by {mended.skipped:,.0f} s, which are not counted.")
        is_regular = count == len(listed.times) and _is_regular(file, stream, listed)
        index = Index(
            mended.times,
            keyframe,
            np.array(listed.shown[:count], bool),
            np.array(listed.ticks[:count]),
            np.array(listed.positions[:count]),
            mended.offsets,
            pixels=stream.width * stream.height,
            pixel_aspect=float(stream.sample_aspect_ratio or 1),
            is_progressive=_is_progressive(codec),
            is_regular=is_regular,
            drops_unreferenced=is_regular and _has_one_layer(stream),
        )
    _latest.scanned = Scanned(index, codec, kept) if len(kept) >= count else None
    return index


def _is_progressive(codec: VideoCodecContext) -> bool:
    """H.265 says nothing of fields unless it has them."""
    return codec.field_order == _PROGRESSIVE or (codec.name == "hevc" and not codec.field_order)


def _is_regular(file: InputContainer, stream: VideoStream, listed: _Listed) -> bool:
    codec = stream.codec_context
    # Frames that are shown before the first keyframe refer to others that were cut off.
    starts_cleanly = listed.keyframe[0] and listed.times[0] == min(listed.times[:32])
    # Some phones store the decoder's settings as a first packet, which is marked as a keyframe.
    may_start_empty = listed.keyframe[:3] == b"\1\1\0"
    return bool(
        file.format.name.startswith(("mov", "matroska"))
        and codec.name in ("h264", "hevc")
        and _is_progressive(codec)
        and listed.all_stamped
        and listed.all_well_formed
        and starts_cleanly
        and not may_start_empty
    )


def _has_one_layer(stream: VideoStream) -> bool:
    """In H.265, a frame that is marked as unreferenced may still serve a higher temporal layer."""
    if stream.codec_context.name != "hevc":
        return True
    record = stream.codec_context.extradata or b""  # of ISO/IEC 14496-15, section 8.3.3
    return len(record) > 21 and record[0] == 1 and record[21] >> 3 & 0b111 == 1


def _count_whole_packets(
    source: Source,
    file: InputContainer,
    stream: VideoStream,
    listed: _Listed,
    errors: list[tuple[bool, str]],
) -> int:
    """Returns how many packets come before a torn end, and raises for any other damage.

    Each of the demuxer's `errors` comes with whether more packets followed it.
    """
    count = len(listed.times)
    last_is_torn = count - 1 in listed.torn
    end = max(listed.times[-32:]) + listed.period
    broke_off = last_is_torn or bool(errors)
    found = ending.Found(count, end, listed.period, listed.last_byte, broke_off)
    how = ending.examine(source, file, stream, found)
    is_transport_stream = file.format.name == "mpegts"
    for number in listed.torn:
        # Where transport streams are joined, the packets just before a keyframe only seem torn.
        at_a_join = is_transport_stream and any(listed.keyframe[number + 1 : number + 3])
        if number < count - 1 and not at_a_join:
            raise unreadable(source, f"is damaged at frame {number}")
    for in_the_middle, text in errors:
        # A demuxer that reads ahead meets the end of the file before it has given every packet.
        if in_the_middle and "ended prematurely" not in text:
            raise unreadable(source, f"is damaged ({text})")
    _note_lost_frames(source, listed)
    if last_is_torn or how.doubts_last_packet:
        count -= 1
    if not any(listed.shown[:count]):
        raise unreadable(source, "is cut short in its first frame")
    if how.is_torn:
        note_torn_end(str(source))
    return count


def _note_lost_frames(source: Source, listed: _Listed) -> None:
    """Warns of frames that a broadcast stream lost without a trace but the gap in its stamps."""
    if not listed.may_jump:
        return
    # Any cut loses some of the frames that were to be shown among the first and the last.
    gaps = np.diff(np.sort(listed.times))[16:-16] / listed.period
    is_steady = len(gaps) > 0 and np.mean(np.abs(gaps - 1) < 0.1) > 0.9
    holes = gaps[(gaps > 1.9) & (gaps * listed.period < clock.SHORTEST_JUMP)]
    if is_steady and len(holes):
        lost = round(float(np.sum(holes - 1)))
        _note(f"{source}: lacks {lost} of its frames. The others keep their times.")


def _sound_stamps(source: Source) -> Float[np.ndarray, " blocks"]:
    with open_video(source) as (file, _):
        blocks = file.demux(*file.streams.audio) if file.streams.audio else []
        return np.array([float(b.pts * b.time_base) for b in blocks if b.pts is not None])


def note_torn_end(name: str) -> None:
    _note(f"{name}: its end is torn off, so the last of its frames are lost. The rest is read.")


@functools.lru_cache(maxsize=4096)
def _note(text: str) -> None:
    """Logs a warning once, however often its file is read."""
    log.warning("%s", text)
