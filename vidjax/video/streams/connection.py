"""Decoding a camera, an address or a pipe, and connecting again after a break."""

import functools
import logging
import math
import time
from collections.abc import Generator, Iterator

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from vidjax.base.errors import UnreadableFileError
from vidjax.video import filters, levels, picture
from vidjax.video.container import FALLBACK_RATE
from vidjax.video.filters import InContext
from vidjax.video.streams.addresses import Address
from vidjax.video.streams.stream import Arrival, Arriving
from vidjax.video.streams.timing import Pace

log = logging.getLogger(__name__)

SILENCE = 10.0  # seconds without a byte, after which a connection counts as broken
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0  # seconds between attempts to connect
# FFmpeg would otherwise study the first five seconds before it gives a frame.
_QUICK_START = {"analyzeduration": "500000"}
_POLL = 0.005  # seconds, for cameras that do not wait for their next frame


class Connection(Arriving):
    """`give_up` is the seconds for which it tries to connect again."""

    def __init__(self, address: Address, give_up: float = math.inf):
        super().__init__(address.name, None if address.kind == "pipe" else True)
        self._address, self._give_up = address, give_up
        self._is_finite: bool | None = None  # whether the source has an end; None until it opens
        self._is_catching_up = False
        self._waited = 0.0  # for the source, since the latest frame

    def catch_up(self) -> None:
        self._is_catching_up = True

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        broke_at, pause = None, _FIRST_PAUSE
        while not self.stopped.is_set():
            count, cause = 0, None
            asked_at = time.monotonic()
            try:
                # FFmpeg's messages and errors quote the address, password and all.
                with av.logging.Capture() as messages, self._open() as container:
                    if self._has_finished(container):
                        return
                    for arrival in self._decoded(container):
                        if not count and broke_at is not None and arrival is not None:
                            log.info("%s is back.", self.name)
                            outage = time.monotonic() - broke_at
                            arrival = arrival._replace(waited=outage, has_new_clock=True)
                        count += 1
                        messages.clear()
                        yield arrival
                        asked_at = time.monotonic()
            except av.error.ExitError:
                cause = f"it sent nothing for {SILENCE:g} s"
            except av.FFmpegError as error:
                is_untrusted = any("certificate" in text.lower() for _, _, text in messages)
                cause = "its certificate is not trusted" if is_untrusted else error.strerror
            except _NoVideoError as error:
                cause = str(error)

            if self.stopped.is_set():
                return
            if not count and broke_at is None:
                raise UnreadableFileError(self.name, self._failure_to_start(cause))
            if self._is_finite:
                if cause is None:
                    return
                raise UnreadableFileError(self.name, f"broke off ({cause})")
            if count:
                broke_at, pause = asked_at, _FIRST_PAUSE
                yield None
            assert broke_at is not None
            cause = cause or "the stream ended"
            if time.monotonic() - broke_at >= self._give_up:
                gone = f"broke off, and was not back within {self._give_up:g} s ({cause})"
                raise UnreadableFileError(self.name, gone)
            if count:
                log.warning("%s broke off (%s). Connecting again.", self.name, cause)
            self.stopped.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _open(self) -> InputContainer:
        address = self._address
        return av.open(
            address.target,
            "r",
            address.format,
            options=_QUICK_START | address.options,
            metadata_errors="ignore",
            timeout=None if address.kind == "pipe" else SILENCE,
        )

    def _has_finished(self, container: InputContainer) -> bool:
        """Notes whether the source has an end. A broadcast that has gained one is over."""
        was_endless = self._is_finite is False
        if self._address.kind != "http":
            self._is_finite = self._address.kind == "pipe"
        elif container.format.name in ("hls", "dash"):
            self._is_finite = bool(container.duration)
        else:
            self._is_finite = bool(container.size) and container.format.name != "mpjpeg"
        if self._address.kind != "pipe":
            self.pace = Pace(is_live=not self._is_finite)
        return was_endless and self._is_finite

    def _failure_to_start(self, cause: str | None) -> str:
        failure = f"gives no video ({cause or 'no frame decodes'})"
        if self._address.kind == "pipe":
            return f"{failure}. Send it a format that streams, as in: ffmpeg -i VIDEO -f mpegts -"
        return failure

    def _decoded(self, container: InputContainer) -> Iterator[Arrival | None]:
        video = container.streams.best("video")
        if not isinstance(video, VideoStream) or video.codec_context is None:
            raise _NoVideoError("it has no video stream that FFmpeg can decode")
        codec = video.codec_context
        codec.thread_count = 1  # Each further thread holds a frame back.
        self.period = 1 / float(video.guessed_rate or FALLBACK_RATE)
        # A camera that sends one JPEG after another gives no times, and FFmpeg makes some up.
        has_stamps = container.format.name != "mpjpeg" or self._address.kind == "pipe"
        convert = _Converters(video)
        packets = self._packets(container, video)
        for packet in packets:
            if self._is_catching_up:
                yield None
                packet = self._next_live_keyframe(packets) or packet
                codec.flush_buffers()
                self._is_catching_up = False
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:  # A stream loses packets, and mends at its next keyframe.
                continue
            for frame in frames:
                if frame.is_corrupt:
                    continue
                own = None if frame.pts is None else float(frame.pts * (video.time_base or 1))
                stamp = own if has_stamps else time.monotonic()
                waited, self._waited = self._waited, 0.0
                yield Arrival(stamp, waited, convert(frame))

    def _packets(self, container: InputContainer, video: VideoStream) -> Iterator[av.Packet]:
        """Yields packets up to the empty one that flushes the decoder, and times the waits."""
        packets = container.demux(video)
        while not self.stopped.is_set():
            asked_at = time.monotonic()
            try:
                packet = next(packets)
            except StopIteration:
                return
            except av.error.BlockingIOError:
                time.sleep(_POLL)
                packets, packet = container.demux(video), None
            self._waited += time.monotonic() - asked_at
            if packet is not None:
                yield packet

    def _next_live_keyframe(self, packets: Iterator[av.Packet]) -> av.Packet | None:
        """Passes over the packets that have piled up, and those that depend on them."""
        skipped_before, self._waited = self.skipped, 0.0
        for packet in packets:
            self.skipped += 1
            if packet.is_keyframe and self._waited > self.period / 2:
                # Without this, the clock would take a long gap for a jump, and close it.
                self._waited = (self.skipped - skipped_before) * self.period
                return packet
        return None


class _NoVideoError(Exception):
    pass


class _Converters:
    """Keeps a converter that suits the latest frames, whose size and format may change."""

    def __init__(self, video: VideoStream):
        self._video = video
        self._form: tuple[int, int, str] | None = None
        self._before: av.VideoFrame | None = None

    def __call__(self, frame: av.VideoFrame) -> functools.partial:
        form = frame.width, frame.height, frame.format.name
        if form != self._form:
            self._converter, self._form = self._made_for(frame), form
        shown = InContext(self._before, frame, None)
        self._before = frame if frame.interlaced_frame else None
        return functools.partial(self._converter, shown)

    def _made_for(self, frame: av.VideoFrame) -> picture.Converter:
        video = self._video
        stated = video.sample_aspect_ratio if self._form is None else None
        pixel_aspect = float(stated or video.codec_context.sample_aspect_ratio or 1)
        is_raw = levels.is_deep(frame.format) and frame.color_trc not in filters.HDR_TRANSFERS
        scale = levels.measure([levels.values_of(frame)]) if is_raw else None
        return picture.Converter(frame, pixel_aspect, scale)
