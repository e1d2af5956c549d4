"""Turning a decoded frame or a still into upright RGB of the size asked for."""

from pathlib import Path

import av
import numpy as np
import pillow_heif
from av.video.reformatter import Interpolation
from jaxtyping import UInt8
from PIL import Image, ImageOps

from vidjax.base import storage
from vidjax.base.errors import UnreadableFileError

MAX_FRAME_PIXELS = 16384 * 8192
MAX_STILL_PIXELS = 16384 * 16384

_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

pillow_heif.register_heif_opener()
# Pillow's own limit is below what a 200-megapixel phone takes.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_STILL_PIXELS)


def check_size(path: Path, width: int, height: int, limit: int = MAX_FRAME_PIXELS) -> None:
    if width * height > limit:
        raise UnreadableFileError(path, f"is {width}x{height}, over the limit of {limit:,} pixels")


class Converter:
    """Converts the frames of one video, all to the shape that suits the first."""

    def __init__(
        self, first: av.VideoFrame, pixel_aspect: float, size: int | None, crop: float = 0.5
    ) -> None:
        self._transpose, self._row_step, self._column_step = _orientation(first)
        self._width, self._height = max(1, round(first.width * pixel_aspect)), first.height
        self.upright_size = (
            (self._height, self._width) if self._transpose else (self._width, self._height)
        )
        self._size, self._crop = size, crop
        if size is not None:
            scale = size / min(self._width, self._height)
            self._width, self._height = round(self._width * scale), round(self._height * scale)
        self.frame_bytes = 3 * (size * size if size else self._width * self._height)

    def __call__(self, frame: av.VideoFrame) -> UInt8[np.ndarray, "height width 3"]:
        rgb = frame.reformat(
            self._width, self._height, "rgb24", interpolation=_SCALING, threads=1
        ).to_ndarray()
        rgb = rgb.swapaxes(0, 1) if self._transpose else rgb
        rgb = rgb[:: self._row_step, :: self._column_step]
        if self._size is None:
            return rgb
        top, left = (int((extent - self._size) * self._crop) for extent in rgb.shape[:2])
        return rgb[top : top + self._size, left : left + self._size]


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


def read_still(path: Path) -> av.VideoFrame:
    """Returns a still as one upright frame."""
    try:
        with Image.open(path) as file:
            check_size(path, *file.size, limit=MAX_STILL_PIXELS)
            image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError as error:
        raise UnreadableFileError(
            path, f"is over the limit of {MAX_STILL_PIXELS:,} pixels"
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableFileError(path, f"is damaged or not a picture ({error})") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), format="rgb24")


def write_still(path: Path, pixels: UInt8[np.ndarray, "height width 3"]) -> None:
    with storage.atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
