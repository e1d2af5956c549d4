"""The names of colours."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from vidjax.apps.garments.geometry import Mask
from vidjax.video.footage import Picture

Pixels = UInt8[np.ndarray, "pixels 3"]

SWATCHES = {
    "red": "#d62728",
    "orange": "#ff8c1a",
    "yellow": "#f2d118",
    "green": "#2ca02c",
    "blue": "#1f6fd4",
    "purple": "#8a4fc7",
    "pink": "#f28ac0",
    "brown": "#8c5a34",
    "black": "#1c1c1c",
    "grey": "#8f8f8f",
    "white": "#ececec",
}
NAMES = list(SWATCHES)
_HUES = [15, 42, 70, 175, 258, 305, 345]  # where red ends, and each of the next six
_LEAST_SHARE = 0.15
_SIGNATURE_LEVELS = 5  # of red, of green and of blue
_STRAY_SHARE = 0.005


def named(pixels: Picture) -> Int[np.ndarray, "height width"]:
    """Returns each pixel's place in NAMES."""
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    by_hue = np.digitize(2.0 * hue, _HUES) % len(_HUES)
    rules = {
        "black": value < 45,
        "white": (saturation < 45) & (value > 190),
        "grey": saturation < 45,
        "brown": (by_hue == NAMES.index("orange")) & (value < 150),
        "pink": (by_hue == NAMES.index("red")) & (saturation < 110) & (value > 170),
    }
    return np.select(list(rules.values()), list(map(NAMES.index, rules)), by_hue)


def main_colours(pixels: Pixels) -> list[str]:
    """Returns the commonest colour, and then the others that have a fair share."""
    shares = np.bincount(named(pixels[None])[0]) / len(pixels)
    first, *rest = np.argsort(-shares)
    return [NAMES[first], *(NAMES[n] for n in rest if shares[n] >= _LEAST_SHARE)]


def signature(pixels: Pixels) -> Float[np.ndarray, " bins"]:
    """Returns a vector whose product with another's is how alike their colours are, up to 1."""
    return signature_of(counts(pixels))


def counts(pixels: Pixels) -> Int[np.ndarray, " bins"]:
    return np.bincount(_bins(pixels, _SIGNATURE_LEVELS), minlength=_SIGNATURE_LEVELS**3)


def signature_of(histogram: Int[np.ndarray, " bins"]) -> Float[np.ndarray, " bins"]:
    return np.sqrt(histogram / max(histogram.sum(), 1))


def common(histogram: Int[np.ndarray, " bins"]) -> Bool[np.ndarray, " bins"]:
    """Says which of a histogram's colours are more than stray pixels."""
    return histogram > _STRAY_SHARE * histogram.sum()


def likelier(pixels: Picture, own: Pixels, rival: Pixels) -> Mask:
    """Returns where a picture's colour is much commoner among `own` than among `rival`."""
    ours, theirs = (_shares(some, 8) for some in (own, rival))
    return (ours > 2 * theirs + 0.001)[_bins(pixels, 8)]


def _bins(pixels: UInt8[np.ndarray, "... 3"], levels: int) -> Int[np.ndarray, "..."]:
    return (pixels // math.ceil(256 / levels)) @ [levels**2, levels, 1]


def _shares(pixels: Pixels, levels: int) -> Float[np.ndarray, " bins"]:
    return np.bincount(_bins(pixels, levels), minlength=levels**3) / max(len(pixels), 1)
