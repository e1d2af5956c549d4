"""The one resize, through which every frame goes on its way to a model."""

import dataclasses
import functools
import math
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width 3"]
Square = UInt8[np.ndarray, "size size 3"]

# Pillow's filters, which the makers of pretrained backbones use.
_FILTERS = ("bilinear", "bicubic")
INTERPOLATIONS = ("area", *_FILTERS)

_VALUES_AT_ONCE = 120_000  # as floats, so that they stay in a core's cache
_HALVES_UP = 1e-4  # OpenCV rounds a half to the even number, and Pillow rounds it up.


@dataclasses.dataclass(frozen=True)
class Framing:
    """Which part of a picture becomes a square, and how. The fields are as in `read_video`."""

    crop: float = 0.5
    whole: bool = False
    interpolation: str = "area"
    direct_scaling: bool = False

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Returns the left, top, width and height of the part that is kept."""
        if self.whole:
            return 0, 0, width, height
        side = min(height, width)
        return int((width - side) * self.crop), int((height - side) * self.crop), side, side


CENTRE = Framing()


def square(picture: Picture, size: int, framing: Framing = CENTRE) -> Square:
    """Returns the part that `framing` keeps, scaled to `size` by `size`."""
    left, top, width, height = framing.box(*picture.shape[1::-1])
    return scaled(picture[top : top + height, left : left + width], size, framing.interpolation)


def scaled(picture: Picture, size: int, interpolation: str) -> Square:
    if picture.shape[:2] == (size, size):
        return picture.copy()
    if interpolation in _FILTERS:
        # Down to twice the size, halving changes little of what the slower filter then gives.
        halved = _halved(picture, 2 * size)
        narrowed = _scaled_rows(cv2.transpose(halved), size, interpolation)
        return _scaled_rows(cv2.transpose(narrowed), size, interpolation)
    if max(picture.shape[:2]) <= size:
        return cv2.resize(picture, (size, size), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(_halved(picture, size), (size, size), interpolation=cv2.INTER_AREA)


def shrinkage(width: int, height: int, least: int) -> int:
    """Returns the factor by which halving can shrink a picture, and keep `least` pixels a side."""
    factor = 1
    while min(width, height) >= 2 * factor * least and math.gcd(width, height) % (2 * factor) == 0:
        factor *= 2
    return factor


def _halved(picture: Picture, least: int) -> Picture:
    """Averaging over areas is several times as fast by a factor of exactly two."""
    while shrinkage(picture.shape[1], picture.shape[0], least) > 1:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return picture


def _scaled_rows(picture: Picture, rows: int, interpolation: str) -> Picture:
    """Returns a picture of so many rows. It is Pillow's but for rounding, and faster."""
    weights = _weights(len(picture), rows, interpolation)
    values = picture.reshape(len(picture), -1)
    result = np.empty((rows, values.shape[1]), np.uint8)
    columns = math.ceil(values.shape[1] / math.ceil(values.size / _VALUES_AT_ONCE))
    for first in range(0, values.shape[1], columns):
        strip = slice(first, first + columns)
        sums = weights @ values[:, strip].astype(np.float32)
        cv2.threshold(sums, 0, 0, cv2.THRESH_TOZERO, sums)
        result[:, strip] = cv2.convertScaleAbs(sums, beta=_HALVES_UP)
    return result.reshape(rows, -1, 3)


@functools.lru_cache(maxsize=1024)
def _weights(before: int, after: int, interpolation: str) -> Any:
    """Returns the sparse matrix that takes rows of pixels to fewer or more."""
    from scipy import sparse  # Late, since it takes a tenth of a second.

    step = before / after
    stretch = max(step, 1)
    reach = stretch * (2 if interpolation == "bicubic" else 1)
    centres = (np.arange(after)[:, None] + 0.5) * step
    rows = np.floor(centres - reach + 0.5).astype(int) + np.arange(2 * math.ceil(reach) + 1)
    x = np.abs(rows + 0.5 - centres) / stretch
    if interpolation == "bicubic":  # Keys (1981), with a = -0.5
        taps = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    else:
        taps = 1 - x
    taps[(x * stretch >= reach) | (rows < 0) | (rows >= before)] = 0
    taps /= taps.sum(axis=1, keepdims=True)
    used = taps != 0
    starts = np.append(0, used.sum(axis=1).cumsum())
    return sparse.csr_array((taps[used].astype(np.float32), rows[used], starts), (after, before))
