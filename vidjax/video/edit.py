"""Writing a new video from the frames and the sound of another."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vidjax.video import encode, sound
from vidjax.video.footage import Footage, Frame, Picture

_TICK = Fraction(1, 90_000)


def write_edit(
    path: Path, footage: Footage, frames: Iterable[tuple[Frame, Picture]], silent: bool = False
) -> None:
    """Writes each picture for as long as its frame lasts, with its sound, as H.264 and AAC.

    The frames must be in order, and may leave gaps, which are cut.
    """
    track = None if silent else sound.Soundtrack.of(footage)
    rate = Fraction(1 / footage.period).limit_denominator(1001)
    with encode.h264(path, rate, crf="21", preset="superfast") as (file, video):
        video.codec_context.time_base = video.time_base = _TICK
        audio = track and file.add_stream("aac", sound.RATE, layout="stereo")
        clock, last_tick, samples = 0.0, -1, 0
        for frame, pixels in frames:
            # H.264 in 4:2:0 needs even sides.
            even = np.pad(pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge")
            shown = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(even), "rgb24")
            if last_tick < 0:
                video.height, video.width = shown.height, shown.width
            shown = shown.reformat(format="yuv420p", threads=1)
            shown.pts = last_tick = max(round(clock / _TICK), last_tick + 1)
            shown.time_base = _TICK
            file.mux(video.encode(shown))
            clock += frame.end - frame.start
            count = round(clock * sound.RATE) - samples
            if track and audio and count > 0:
                heard = np.ascontiguousarray(track.take(frame.start, count))
                block = av.AudioFrame.from_ndarray(heard, "fltp", "stereo")
                block.rate, block.pts, samples = sound.RATE, samples, samples + count
                file.mux(audio.encode(block))
        if audio:
            file.mux(audio.encode(None))
