"""Opening a video file and listing its frames without decoding them."""

import array
import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator
from pathlib import Path

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Bool, Float

from vidjax.video.picture import check_size
from vidjax.video.source import Source, open_bytes, unreadable

# FFmpeg also "plays" text files, and playlists that name other files.
_NOT_VIDEO = frozenset({"tty", "concat", "hls", "dash", "bin", "xbin", "idf", "adf"})
FALLBACK_RATE = 25

# Some demuxers skip a damaged stretch, and say so only in FFmpeg's log.
av.logging.set_level(max(av.logging.get_level() or 0, av.logging.ERROR))
av.logging.set_skip_repeated(False)


@dataclasses.dataclass(frozen=True)
class Index:
    """A video's packets, in decoding order."""

    times: Float[np.ndarray, " packets"]
    keyframe: Bool[np.ndarray, " packets"]
    shown: Bool[np.ndarray, " packets"]  # False where an edit list hides the frame
    pixels: int  # in one frame

    @property
    def shown_times(self) -> Float[np.ndarray, " frames"]:
        return np.sort(self.times[self.shown])


@contextlib.contextmanager
def open_video(source: Source) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yields a file and its main video stream, and names the file in any error of FFmpeg's."""
    try:
        with av.logging.Capture(), _open(source) as container:
            if container.format.name in _NOT_VIDEO:
                raise unreadable(source, "is text or a playlist, not a video")
            yield container, _main_stream(source, container)
    except av.FFmpegError as error:
        cause = f"is damaged, cut short or not a video ({error.strerror})"
        raise unreadable(source, cause) from error


def _open(source: Source) -> InputContainer:
    # The prefix keeps a name such as "12:30.mp4" from being read as a network address.
    on_disk = isinstance(source, Path)
    file = f"file:{source.absolute()}" if isinstance(source, Path) else open_bytes(source)
    # Bytes in memory must not lead FFmpeg to any file or address that they name.
    options = {"pattern_type": "none", "protocol_whitelist": "file" if on_disk else "none"}
    return av.open(file, "r", metadata_errors="ignore", options=options)


def _main_stream(source: Source, container: InputContainer) -> VideoStream:
    kind = av.stream.Disposition
    streams = [s for s in container.streams.video if not s.disposition & kind.attached_pic]
    if not streams:
        cause = "has only audio, no video" if container.streams.audio else "has no video stream"
        raise unreadable(source, cause)
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise unreadable(source, "uses a video codec that FFmpeg cannot decode")
    stream = max(streams, key=lambda s: (bool(s.disposition & kind.default), s.width * s.height))
    check_size(source, stream.width, stream.height)
    return stream


def packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def scan(source: Source) -> Index:
    """Lists a video's packets, and refuses a file from which some are missing."""
    times, keyframe, shown, torn = array.array("d"), bytearray(), bytearray(), []
    with open_video(source) as (container, stream), av.logging.Capture() as messages:
        form, tick = container.format.name, float(stream.time_base or 1)
        period = 1 / float(stream.guessed_rate or FALLBACK_RATE)
        listed = sum(entry.size > 0 for entry in stream.index_entries) if form == "avi" else 0
        offset, latest = 0.0, -math.inf
        for number, packet in enumerate(packets(container, stream)):
            time = number * period if packet.pts is None else packet.pts * tick
            # Recordings joined end to end restart their clock.
            if packet.is_keyframe and time + offset <= latest:
                offset = latest + period - time
            latest = max(latest, time + offset)
            times.append(time + offset)
            keyframe.append(packet.is_keyframe)
            shown.append(not packet.is_discard)
            torn += [number] * packet.is_corrupt
        _check_complete(source, form, stream)
        pixels = stream.width * stream.height
    for number in torn:
        # Where transport streams are joined, the packets just before a keyframe only seem torn.
        if not (form == "mpegts" and any(keyframe[number + 1 : number + 3])):
            raise unreadable(source, f"is damaged or cut short at frame {number}")
    if faults := [
        text for level, name, text in messages if name == form and level <= av.logging.ERROR
    ]:
        raise unreadable(source, f"is damaged ({faults[0].strip()})")
    if len(times) < listed:
        raise unreadable(source, f"is damaged: {listed - len(times)} frames are missing")
    if not any(shown):
        raise unreadable(source, "has no frames")
    return Index(np.array(times), np.array(keyframe, bool), np.array(shown, bool), pixels)


def _check_complete(source: Source, form: str, stream: VideoStream) -> None:
    """Compares the file's length with the length that its header gives.

    Frame counts and durations in headers are too often wrong in whole files to serve for this.
    """
    with open_bytes(source) as file:
        head = file.read(128)
        actual = file.seek(0, os.SEEK_END)
        file.seek(max(actual - 16, 0))
        if form == "gif" and b"\0;" not in file.read():
            raise unreadable(source, "is cut short: it lacks a GIF's closing bytes")
    promised = 0
    if form == "avi":
        promised = int.from_bytes(head[4:8], "little") + 8
    elif form.startswith("matroska") and (segment := head.find(b"\x18\x53\x80\x67")) >= 0:
        width = 9 - head[segment + 4].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[segment + 4 :][:width], "big") & unknown
        promised = 0 if length == unknown else segment + 4 + width + length
    elif form.startswith("mov") and len(stream.index_entries):
        last = stream.index_entries[len(stream.index_entries) - 1]
        promised = last.pos + last.size
    # Writers that cannot seek leave 0xFFFFFFFF, and some miscount by a header's few bytes.
    if actual + (16 if form == "avi" else 0) < promised != 0xFFFFFFFF + 8:
        raise unreadable(source, f"is cut short: it has {actual:,} of {promised:,} bytes")
