"""Opening a video file, and reading the packets of its main stream."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from vidjax.video import sequences
from vidjax.video.picture import check_size
from vidjax.video.source import Source, open_bytes, unreadable

# FFmpeg also "plays" text files, and playlists that name other files.
_NOT_VIDEO = frozenset({"tty", "concat", "hls", "dash", "bin", "xbin", "idf", "adf"})
FALLBACK_RATE = sequences.DEFAULT_RATE

# Some demuxers skip a damaged stretch, and say so only in FFmpeg's log.
av.logging.set_level(max(av.logging.get_level() or 0, av.logging.ERROR))
av.logging.set_skip_repeated(False)


@contextlib.contextmanager
def open_video(source: Source) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yields a file and its main video stream, and names the file in any error of FFmpeg's."""
    with naming_errors(source), _open(source) as container:
        if container.format.name in _NOT_VIDEO:
            raise unreadable(source, "is text or a playlist, not a video")
        yield container, _main_stream(source, container)


@contextlib.contextmanager
def naming_errors(source: Source) -> Iterator[None]:
    try:
        with av.logging.Capture():
            yield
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
