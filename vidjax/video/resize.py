"""The one resize, through which every frame goes on its way to a model."""

import dataclasses

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

Picture = UInt8[np.ndarray, "height width 3"]
Square = UInt8[np.ndarray, "size size 3"]

# Pillow's filters, which the makers of pretrained backbones use.
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
INTERPOLATIONS = ("area", *_FILTERS)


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
    if interpolation in _FILTERS:
        # Down to twice the size, halving changes little of what the slower filter then gives.
        image = Image.fromarray(_halved(picture, 2 * size))
        return np.asarray(image.resize((size, size), _FILTERS[interpolation]))
    if max(picture.shape[:2]) <= size:
        return cv2.resize(picture, (size, size), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(_halved(picture, size), (size, size), interpolation=cv2.INTER_AREA)


def _halved(picture: Picture, least: int) -> Picture:
    """Averaging over areas is several times as fast by a factor of exactly two."""
    height, width = picture.shape[:2]
    while min(height, width) >= 2 * least and height % 2 == width % 2 == 0:
        height, width = height // 2, width // 2
        picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return picture
