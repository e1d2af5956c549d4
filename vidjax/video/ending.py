"""Finding out whether a file was cut short, and how much of its video is lost."""

import math
import os
import struct
from typing import NamedTuple

from av.container import InputContainer
from av.video.stream import VideoStream

from vidjax.video.source import Source, open_bytes, unreadable

# A file may lack a few frames; or more, up to both so many seconds and such a share of them.
_FEW_FRAMES, _MOST_SECONDS, _MOST_SHARE = 3, 2.0, 0.05

_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_JPEG_END = b"\xff\xd9"
_FLV_SIZE = b"\x00\x08filesize\x00"
_TRANSPORT_PACKET_SIZES = (188, 192, 204)


class Found(NamedTuple):
    """What demuxing a video to its end gave."""

    packets: int
    end: float  # the second at which the last frame ends, on the file's own clock
    period: float
    last_byte: int  # where the last packet ends
    broke_off: bool  # the demuxer found the last packet torn, or could not go on after it


class Ending(NamedTuple):
    is_torn: bool
    doubts_last_packet: bool = False  # it may be torn, although the demuxer did not say so


def examine(source: Source, file: InputContainer, stream: VideoStream, found: Found) -> Ending:
    """Says how a file ends, and raises if more than the last moments of its video are lost."""
    form = file.format.name
    with open_bytes(source) as content:
        head = content.read(4096)
        actual = content.seek(0, os.SEEK_END)
        content.seek(max(actual - 16, 0))
        tail = content.read()
    if form == "gif" and b"\0;" not in tail:
        raise unreadable(source, "is cut short: it lacks a GIF's closing bytes")
    ends_within_packet = form == "mpegts" and all(actual % size for size in _TRANSPORT_PACKET_SIZES)
    ends_within_jpeg = (
        form in ("mjpeg", "jpeg_pipe") and tail.strip(b"\0") and _JPEG_END not in tail
    )
    if ends_within_packet or (ends_within_jpeg and found.packets > 1):
        return Ending(is_torn=True, doubts_last_packet=True)

    promised = _promised_bytes(form, head, stream)
    # Some writers of AVI miscount by a header's few bytes.
    is_short = actual + (16 if form == "avi" else 0) < promised
    # Counts and durations in headers are too often wrong in whole files to show damage alone.
    if not is_short and not found.broke_off:
        return Ending(is_torn=False)
    unread_share = max(promised, actual) / max(found.last_byte, 1) - 1
    lost = _frames_missing(file, stream, found)
    if not form.startswith("mov"):
        lost = min(lost, found.packets * unread_share)
    if lost > max(_FEW_FRAMES, min(_MOST_SECONDS / found.period, _MOST_SHARE * found.packets)):
        if is_short:
            raise unreadable(source, f"is cut short: it has {actual:,} of {promised:,} bytes")
        raise unreadable(source, f"is damaged or cut short at frame {found.packets}")
    return Ending(is_torn=found.broke_off or lost >= 0.5)


def _promised_bytes(form: str, head: bytes, stream: VideoStream) -> int:
    """Returns the length that a file's header gives, or 0."""
    if form == "avi":
        length = int.from_bytes(head[4:8], "little")
        return 0 if length == 0xFFFFFFFF else length + 8  # Writers that cannot seek leave this.
    if form.startswith("matroska") and _MATROSKA_SEGMENT in head[: min(128, len(head) - 12)]:
        field = head.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
        width = 9 - head[field].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[field : field + width], "big") & unknown
        return 0 if length == unknown else field + width + length
    if form == "asf" and _ASF_PROPERTIES in head[:-48]:
        return int(struct.unpack_from("<q", head, head.index(_ASF_PROPERTIES) + 40)[0])
    if form == "flv" and _FLV_SIZE in head[:-8]:
        (size,) = struct.unpack_from(">d", head, head.index(_FLV_SIZE) + len(_FLV_SIZE))
        return int(size) if math.isfinite(size) else 0
    if form.startswith("mov") and len(stream.index_entries):
        last = stream.index_entries[len(stream.index_entries) - 1]
        return int(last.pos + last.size)
    return 0


def _frames_missing(file: InputContainer, stream: VideoStream, found: Found) -> float:
    """Returns how many more frames the header gives than there are.

    A recorder that lost power never wrote their number, and then none count as missing.
    """
    form = file.format.name
    if form.startswith("mov"):
        is_fragmented = not stream.frames or stream.frames * 2 < len(stream.index_entries)
        return 0 if is_fragmented else len(stream.index_entries) - found.packets
    if form == "asf":  # FFmpeg drops the duration of a short file, so only its bytes can tell.
        return math.inf if file.duration is None else 0
    if form == "avi":
        return stream.frames - found.end / found.period
    if form == "flv" or form.startswith("matroska"):
        return ((file.duration or 0) / 1e6 - found.end) / found.period
    return 0
