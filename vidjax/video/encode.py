"""Writing frames as a video that ordinary players open."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream
from jaxtyping import UInt8

from vidjax import storage

SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")


def write_video(
    path: Path, frames: Iterable[UInt8[np.ndarray, "height width channels"]], rate: Fraction | int
) -> None:
    """Writes RGB frames of even size as H.264, ignoring a fourth channel.

    Equal frames give equal bytes.
    """
    with (
        storage.atomic(path) as scratch,
        av.open(f"file:{scratch.absolute()}", "w", options={"fflags": "+bitexact"}) as file,
    ):
        stream: VideoStream = file.add_stream(
            "libx264", rate, {"crf": "18", "preset": "ultrafast", "threads": "1"}
        )
        stream.codec_context.colorspace = Colorspace.ITU601
        stream.codec_context.color_range = ColorRange.MPEG
        for number, rgb in enumerate(frames):
            if number == 0:
                stream.height, stream.width = rgb.shape[:2]
            form = "rgb24" if rgb.shape[2] == 3 else "rgba"
            frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(rgb), form)
            file.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
        file.mux(stream.encode(None))
