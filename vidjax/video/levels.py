"""Bringing pictures of 12 bits, 16 bits or floats to 8 bits, when they use part of their range.

A thermal or scientific camera may fill a hundredth of its range, which would be two grey levels.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import av
import cv2
import numpy as np
from jaxtyping import Num

from vidjax.video.resize import Picture

Deep = Num[np.ndarray, "height width *channels"]

# A picture that spans this share of a range has enough contrast when that range is shown.
_ENOUGH = 0.25
INTEGER_RANGE, FLOAT_RANGE = 65536.0, 1.0


class Levels(NamedTuple):
    """The values that become black and white."""

    black: float
    white: float

    def apply(self, values: Deep) -> Picture:
        """Returns 8-bit RGB. Values that are not numbers become black."""
        scaled = values.astype(np.float32) - self.black
        scaled *= 256 / (self.white - self.black)
        np.nan_to_num(scaled, copy=False)
        pixels = scaled.clip(0, 255, out=scaled).astype(np.uint8)
        return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def measure(pictures: Iterable[Deep]) -> Levels | None:
    """Returns one scale for all the pictures, or None if their format's own range will do."""
    low, high, has_detail = math.inf, -math.inf, False
    for values in pictures:
        nominal = _nominal_range(values)
        darkest, brightest = _extremes(values)
        has_detail |= bool((brightest > darkest).any())
        low, high = min(low, float(darkest.min())), max(high, float(brightest.max()))
        if values.dtype == np.uint16 and high - low >= _ENOUGH * nominal:
            return None
    if low > high:
        return None
    # Floats from 0 to 1 overshoot a little after filtering.
    fits = low >= -0.1 * nominal and high <= 1.1 * nominal
    if fits and (high - low >= _ENOUGH * nominal or not has_detail):
        return None
    # Fewer bits than the format has room for keep their brightness, as between two such files.
    used = 2.0 ** math.ceil(math.log2(max(high + 1, 256)))
    if low >= 0 and (high - low >= _ENOUGH * used or high == low):
        return Levels(0, used)
    return Levels(low, high if high > low else low + 1)


def whole_range(values: Deep) -> Levels:
    return Levels(0, _nominal_range(values))


def _nominal_range(values: Deep) -> float:
    return FLOAT_RANGE if values.dtype.kind == "f" else INTEGER_RANGE


def _extremes(values: Deep) -> tuple[Num[np.ndarray, " channels"], Num[np.ndarray, " channels"]]:
    """Returns each channel's lowest and highest value, passing over dead and hot pixels."""
    if values.dtype != np.uint16:
        values = values.astype(np.float32)
        is_number = np.isfinite(values)
        if not is_number.all():
            values[~is_number] = np.median(values[is_number]) if is_number.any() else 0
    for candidate in (cv2.medianBlur(values, 3), values):
        channels = cv2.split(candidate)
        darkest, brightest = np.array([cv2.minMaxLoc(channel)[:2] for channel in channels]).T
        if (brightest > darkest).any():
            break
    return darkest, brightest


def is_deep(form: av.VideoFormat) -> bool:
    """Returns whether a video may come from a sensor, and not be made for a screen."""
    colours = [component for component in form.components if not component.is_alpha]
    return colours[0].bits > (8 if len(colours) == 1 else 10)


def values_of(frame: av.VideoFrame) -> Deep:
    """Returns a deep frame as grey or RGB, in floats or over the range of 16 bits."""
    name = frame.format.name
    if name.startswith(("grayf32", "gbrpf32", "gbrapf32", "rgbf32", "rgbaf")):
        values = frame.to_ndarray()  # Converting would clip them to the range from 0 to 1.
        return np.ascontiguousarray(values[..., :3] if values.ndim == 3 else values, np.float32)
    form = "gray16le" if name.startswith(("gray", "ya")) else "rgb48le"
    return frame.reformat(format=form, threads=1).to_ndarray()
