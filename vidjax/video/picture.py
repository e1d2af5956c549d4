"""Turning a decoded frame into upright RGB of the size asked for."""

import contextlib
import threading
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from jaxtyping import UInt8
from PIL import Image

from vidjax.base import storage
from vidjax.video import filters, levels, resize
from vidjax.video.filters import InContext
from vidjax.video.resize import CENTRE, Framing, Picture, Square
from vidjax.video.source import Source, unreadable

MAX_FRAME_PIXELS = 16384 * 8192
MAX_STILL_PIXELS = 16384 * 16384

_ACCURATE = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_SCALING, _AVERAGING = Interpolation.BILINEAR | _ACCURATE, Interpolation.AREA | _ACCURATE
# A frame or photo of so many pixels is halved before it becomes RGB, and not after.
LARGE_PIXELS = 1920 * 1080
# Scaling directly makes the whole picture before it is cropped, which a thin one makes huge.
_MOST_SCALED_PIXELS = 4096 * 4096
_NEARLY_WHITE = 240
# A pixel's colour depends on its neighbours, so a crop keeps at least so many of them.
_MARGIN = 16
_WORTH_CROPPING = 100_000  # pixels that are then not converted

_scalers = threading.local()  # FFmpeg's scaler takes time to set up, and serves one thread.


def check_size(source: Source, width: int, height: int, limit: int = MAX_FRAME_PIXELS) -> None:
    if width * height > limit:
        raise unreadable(source, f"is {width}x{height}, over the limit of {limit:,} pixels")


class Converter:
    """Converts the frames of one video, all to the shape that suits the first."""

    def __init__(
        self, first: av.VideoFrame, pixel_aspect: float = 1, scale: levels.Levels | None = None
    ) -> None:
        self._scale = scale
        self._transpose, self._row_step, self._column_step = _orientation(first)
        self._width, self._height = max(1, round(first.width * pixel_aspect)), first.height
        self.upright_size = (
            (self._height, self._width) if self._transpose else (self._width, self._height)
        )

    def __call__(
        self, shown: InContext, size: int | None = None, framing: Framing = CENTRE
    ) -> Picture:
        """Returns upright RGB, at its own size or as a square of `size`."""
        frame = filters.deinterlaced(shown)
        if size is not None and framing.direct_scaling:
            zoom = size / min(self._width, self._height)
            width, height = round(self._width * zoom), round(self._height * zoom)
            if framing.whole:
                width = height = size
            if width * height <= _MOST_SCALED_PIXELS:
                with contextlib.suppress(av.FFmpegError):  # FFmpeg refuses extreme ratios.
                    scaled = self._turned(self._rgb(frame, width, height))
                    left, top, _, _ = framing.box(*scaled.shape[1::-1])
                    return scaled[top : top + size, left : left + size]
        if size is not None and self._is_plain(frame):
            kept = self._turned(self._stored_part(frame, size, framing))
            return resize.scaled(kept, size, framing.interpolation)
        whole = self._turned(self._rgb(frame, self._width, self._height))
        return whole if size is None else resize.square(whole, size, framing)

    def _rgb(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        if self._scale is not None:
            stretched = self._scale.apply(levels.values_of(frame))
            return _reformatted(av.VideoFrame.from_ndarray(stretched), width, height, "rgb24")
        rgb = _reformatted(frame, width, height, "rgb24")
        if frame.color_trc in filters.HDR_TRANSFERS:
            rgb = filters.tone_mapped(rgb, frame.color_trc, frame.color_primaries)
        if any(component.is_alpha for component in frame.format.components):
            rgb = on_background(rgb, _reformatted(frame, width, height, "rgba")[..., 3])
        return rgb

    def _is_plain(self, frame: av.VideoFrame) -> bool:
        """Returns whether a part of the frame converts to the same pixels as in the whole."""
        return (
            frame.format.name in ("yuv420p", "yuvj420p")
            and frame.color_trc not in filters.HDR_TRANSFERS
            and (frame.width, frame.height) == (self._width, self._height)
            and frame.width % 2 == frame.height % 2 == 0
        )

    def _stored_part(self, frame: av.VideoFrame, size: int, framing: Framing) -> Picture:
        """Returns the part that `framing` keeps, not yet upright, and converts little else.

        This is for speed alone: converting a whole large frame takes several times as long.
        """
        left, top, width, height = framing.box(*self.upright_size)
        if self._column_step < 0:
            left = self.upright_size[0] - width - left
        if self._row_step < 0:
            top = self.upright_size[1] - height - top
        if self._transpose:
            left, top, width, height = top, left, height, width
        factor = resize.shrinkage(width, height, 2 * size)
        if frame.width * frame.height >= LARGE_PIXELS and factor > 1 and left % 2 == top % 2 == 0:
            part = frame if framing.whole else filters.cropped(frame, left, top, width, height)
            return _planar_rgb(part, width // factor, height // factor, _AVERAGING)
        x, y = (max(edge // _MARGIN - 1, 0) * _MARGIN for edge in (left, top))
        across, down = (side // _MARGIN * _MARGIN + 4 * _MARGIN for side in (width, height))
        across, down = min(across, frame.width - x), min(down, frame.height - y)
        if frame.width * frame.height - across * down > _WORTH_CROPPING:
            frame, left, top = filters.cropped(frame, x, y, across, down), left - x, top - y
        rgb = _planar_rgb(frame, frame.width, frame.height, _SCALING)
        return rgb[top : top + height, left : left + width]

    def _turned(self, rgb: Picture) -> Picture:
        if self._transpose:
            rgb = cv2.transpose(rgb)
        if self._row_step < 0:
            rgb = cv2.flip(rgb, 0)
        if self._column_step < 0:
            rgb = cv2.flip(rgb, 1)
        return rgb


def _reformatted(frame: av.VideoFrame, width: int, height: int, form: str) -> Picture:
    return np.asarray(_converted(frame, width, height, form, _SCALING).to_ndarray(), np.uint8)


def _planar_rgb(frame: av.VideoFrame, width: int, height: int, how: Interpolation) -> Picture:
    """FFmpeg has vector code for planar RGB, and none for packed."""
    green, blue, red = (
        np.frombuffer(memoryview(plane), np.uint8).reshape(height, -1)[:, :width]
        for plane in _converted(frame, width, height, "gbrp", how).planes
    )
    return np.asarray(cv2.merge([red, green, blue]), np.uint8)


def _converted(
    frame: av.VideoFrame, width: int, height: int, form: str, how: Interpolation
) -> av.VideoFrame:
    scaler: VideoReformatter = vars(_scalers).setdefault(form, VideoReformatter())
    return scaler.reformat(frame, width, height, form, interpolation=how, threads=1)


def resized(pixels: Picture, size: int, framing: Framing) -> Square:
    """Returns upright RGB as a square of `size`."""
    is_huge = pixels.size > 3 * MAX_FRAME_PIXELS or max(pixels.shape) > 1 << 16
    if is_huge or not framing.direct_scaling:
        return resize.square(pixels, size, framing)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    return Converter(frame)(InContext(None, frame, None), size, framing)


def on_background(rgb: Picture, alpha: UInt8[np.ndarray, "height width"]) -> Picture:
    """Returns a partly transparent picture on white; or on black, if it is white itself."""
    # Some screen recorders fill an unused alpha channel with zeros.
    if alpha.min() == 255 or alpha.max() == 0:
        return rgb
    is_white = rgb[alpha > alpha.max() // 2].min() >= _NEARLY_WHITE
    flat = Image.new("RGB", alpha.shape[::-1], "black" if is_white else "white")
    flat.paste(Image.fromarray(rgb), mask=Image.fromarray(alpha))
    return np.array(flat)


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Returns the display matrix as: swap the axes?, then the step along rows and columns."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # A stored point (x, y) is shown at (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    transpose = abs(b) > abs(a)
    down, across = (b, c) if transpose else (d, a)
    return transpose, -1 if down < 0 else 1, -1 if across < 0 else 1


def write_still(path: Path, pixels: UInt8[np.ndarray, "height width 3"]) -> None:
    with storage.atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
