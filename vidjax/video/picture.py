"""Turning a decoded frame or a still into upright RGB of the size asked for."""

from pathlib import Path

import av
import cv2
import numpy as np
import pillow_heif
from av.video.reformatter import Interpolation
from jaxtyping import UInt8
from PIL import Image, ImageOps

from vidjax.base import storage
from vidjax.video import resize
from vidjax.video.resize import Picture
from vidjax.video.source import Source, open_bytes, unreadable

MAX_FRAME_PIXELS = 16384 * 8192
MAX_STILL_PIXELS = 16384 * 16384

_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

pillow_heif.register_heif_opener()
# Pillow's own limit is below what a 200-megapixel phone takes.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_STILL_PIXELS)


def check_size(source: Source, width: int, height: int, limit: int = MAX_FRAME_PIXELS) -> None:
    if width * height > limit:
        raise unreadable(source, f"is {width}x{height}, over the limit of {limit:,} pixels")


class Converter:
    """Converts the frames of one video, all to the shape that suits the first."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float = 1) -> None:
        self._transpose, self._row_step, self._column_step = _orientation(first)
        self._width, self._height = max(1, round(first.width * pixel_aspect)), first.height
        self.upright_size = (
            (self._height, self._width) if self._transpose else (self._width, self._height)
        )

    def __call__(
        self,
        frame: av.VideoFrame,
        size: int | None = None,
        crop: float = 0.5,
        direct_scaling: bool = False,
    ) -> Picture:
        """Returns upright RGB. The arguments are those of `read_video`."""
        if size is not None and direct_scaling:
            scale = size / min(self._width, self._height)
            scaled = self._upright(frame, round(self._width * scale), round(self._height * scale))
            top, left = (int((extent - size) * crop) for extent in scaled.shape[:2])
            return scaled[top : top + size, left : left + size]
        whole = self._upright(frame, self._width, self._height)
        return whole if size is None else resize.square(whole, size, crop)

    def _upright(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        rgb = frame.reformat(width, height, "rgb24", interpolation=_SCALING, threads=1).to_ndarray()
        if self._transpose:
            rgb = cv2.transpose(rgb)
        if self._row_step < 0:
            rgb = cv2.flip(rgb, 0)
        if self._column_step < 0:
            rgb = cv2.flip(rgb, 1)
        return rgb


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


def read_still(source: Source) -> av.VideoFrame:
    """Returns a still as one upright frame."""
    try:
        with open_bytes(source) as content, Image.open(content) as file:
            check_size(source, *file.size, limit=MAX_STILL_PIXELS)
            image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError as error:
        raise unreadable(source, f"is over the limit of {MAX_STILL_PIXELS:,} pixels") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise unreadable(source, f"is damaged or not a picture ({error})") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), format="rgb24")


def write_still(path: Path, pixels: UInt8[np.ndarray, "height width 3"]) -> None:
    with storage.atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
