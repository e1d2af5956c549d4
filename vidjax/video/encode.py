"""Writing frames as a video that ordinary players open."""

import contextlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream
from jaxtyping import UInt8

from vidjax.base import storage

SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
_FORMS = {(): "yuv420p", (3,): "rgb24", (4,): "rgba"}


def write_video(
    path: Path,
    frames: Iterable[UInt8[np.ndarray, "height width ..."]],
    rate: Fraction | int,
    compression: int = 18,
) -> None:
    """Writes frames of even size as H.264, with `compression` as its constant rate factor.

    A frame is RGB, perhaps with a fourth byte to ignore; or with two axes, the planes of YUV 4:2:0.
    Equal frames give equal bytes.
    """
    with h264(path, rate, crf=str(compression), preset="ultrafast") as (file, stream):
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_numpy_buffer(
                np.ascontiguousarray(pixels), _FORMS[pixels.shape[2:]]
            )
            if number == 0:
                stream.height, stream.width = frame.height, frame.width
            if pixels.ndim == 3:
                frame = frame.reformat(format="yuv420p", threads=1)
            file.mux(stream.encode(frame))


@contextlib.contextmanager
def h264(
    path: Path, rate: Fraction | int, **options: str
) -> Iterator[tuple[OutputContainer, VideoStream]]:
    """Yields a file and its video stream. The file appears at `path` once it is whole."""
    with (
        storage.atomic(path) as scratch,
        av.open(f"file:{scratch.absolute()}", "w", options={"fflags": "+bitexact"}) as file,
    ):
        stream: VideoStream = file.add_stream("libx264", rate, {**options, "threads": "1"})
        stream.codec_context.colorspace = Colorspace.ITU601
        stream.codec_context.color_range = ColorRange.MPEG
        yield file, stream
        file.mux(stream.encode(None))
