"""Pictures of single things, cut out: what is not a garment, and garments of known kinds."""

import colorsys
import gzip
import random
import zlib
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image
from scipy import ndimage

from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Mask
from vidjax.video.footage import Frame, Picture
from vidjax.video.resize import CENTRE

Sprite = UInt8[np.ndarray, "size size 4"]  # The fourth byte is 0 on the thing.

# Classes of Office-Caltech10. Keyboards and bicycles are too thin to cut out of their pictures.
BAGS = ("backpack",)
OTHERS = ("calculator", "headphones", "laptop_computer", "monitor", "mug", "projector")
# Fashion-MNIST's classes, each with its kind, unless it is no garment.
ARTICLES = {
    "T-shirt/top": "shirt",
    "Trouser": "trousers",
    "Pullover": "sweater",
    "Dress": "dress",
    "Coat": "jacket",
    "Sandal": "",
    "Shirt": "shirt",
    "Sneaker": "",
    "Bag": "",
    "Ankle boot": "",
}
_WHITE = 235


def photographed(office: Path, classes: tuple[str, ...], test: bool, dice: random.Random) -> Sprite:
    """Returns a product from Office's `amazon` pictures, without its white background.

    A picture's bytes decide whether it is for tuning or testing, since some are there twice.
    """
    files = sorted((office / "amazon" / dice.choice(classes)).iterdir())
    file = dice.choice([file for file in files if zlib.crc32(file.read_bytes()) % 2 == test])
    pixels = np.asarray(Image.open(file).convert("RGB"))
    return _sprite(pixels, _largest_filled(pixels.min(axis=2) < _WHITE))


def box(dice: random.Random) -> Sprite:
    """Draws a taped box with a label, from above one corner. Half are of brown cardboard."""
    size = 256
    left, right, rise = dice.uniform(70, 120), dice.uniform(70, 120), dice.uniform(0.3, 0.5)
    corner, down = np.array([size / 2, 125]), np.array([0, dice.uniform(60, 125)])
    to_left, to_right = left * np.array([-1, -rise]), right * np.array([1, -rise])
    cardboard = (0.09, dice.uniform(0.35, 0.55), dice.uniform(0.65, 0.85))
    painted = (dice.random(), dice.uniform(0, 0.8), dice.uniform(0.6, 1))
    colour = 255 * np.array(colorsys.hsv_to_rgb(*dice.choice([cardboard, painted])))
    pixels, mask = np.zeros((size, size, 3), np.uint8), np.zeros((size, size), np.uint8)

    def face(start: np.ndarray, across: np.ndarray, along: np.ndarray, tone: np.ndarray) -> None:
        corners = np.array([start, start + across, start + across + along, start + along], np.int32)
        cv2.fillConvexPoly(pixels, corners, tone.tolist())
        cv2.fillConvexPoly(mask, corners, 1)

    face(corner, to_left, to_right, colour)
    face(corner, to_left, down, 0.8 * colour)
    face(corner, to_right, down, 0.6 * colour)
    face(corner + 0.42 * to_left, 0.16 * to_left, to_right, 0.85 * colour)
    face(corner + 0.42 * to_left, 0.16 * to_left, 0.3 * down, 0.68 * colour)
    face(corner + 0.3 * to_right + 0.3 * down, 0.45 * to_right, 0.35 * down, np.full(3, 200))
    return _sprite(pixels, mask.view(bool))


def article(folder: Path, name: str, test: bool, dice: random.Random) -> Sprite:
    """Returns one of Fashion-MNIST's grey photographs, of 28 pixels a side, enlarged and dyed."""
    prefix = "t10k" if test else "train"
    labels = _idx(folder / f"{prefix}-labels-idx1-ubyte.gz", header=8, count=2000)
    images = _idx(folder / f"{prefix}-images-idx3-ubyte.gz", header=16, count=2000 * 28 * 28)
    number = dice.choice(np.flatnonzero(labels == list(ARTICLES).index(name)).tolist())
    negative = np.pad(images.reshape(-1, 28, 28)[number], 1)
    negative = cv2.resize(negative, (240, 240), interpolation=cv2.INTER_CUBIC)
    mask = _largest_filled(negative > 0.4 * np.median(negative[negative > 20]))
    dye = np.array(colorsys.hsv_to_rgb(dice.random(), dice.uniform(0.2, 1), dice.uniform(0.5, 1)))
    pixels = (255 - 0.7 * negative[..., None]) * dye
    return _sprite(pixels.astype(np.uint8), mask)


def frame_of(pixels: Picture, start: float, end: float) -> Frame:
    """Returns a picture as a video's frame, which is only ever asked for at its own size."""
    return Frame(start, end, lambda size=None, framing=CENTRE: pixels)


def _idx(path: Path, header: int, count: int) -> UInt8[np.ndarray, " count"]:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(header + count), np.uint8, offset=header)


def _largest_filled(mask: Mask) -> Mask:
    largest = max(geometry.parts(mask, 1), key=np.count_nonzero)
    return geometry.morphed(ndimage.binary_fill_holes(largest), cv2.MORPH_ERODE, 3)


def _sprite(pixels: Picture, mask: Mask) -> Sprite:
    """Returns the thing in the middle of the smallest square that holds it."""
    cut = np.dstack([pixels, np.uint8(255) * ~mask])[geometry.window(geometry.bounds(mask))]
    spare = [max(cut.shape[:2]) - side for side in cut.shape[:2]]
    margins = [(extra // 2, extra - extra // 2) for extra in spare]
    return np.pad(cut, [*margins, (0, 0)], constant_values=255)


def resized(sprite: Sprite, size: int) -> Sprite:
    colours = cv2.resize(sprite[..., :3], (size, size), interpolation=cv2.INTER_AREA)
    hidden = cv2.resize(sprite[..., 3], (size, size), interpolation=cv2.INTER_AREA) > 0
    return np.dstack([colours, np.uint8(255) * hidden])
