"""The one resize, through which every frame goes on its way to a model."""

import cv2
import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width 3"]
Square = UInt8[np.ndarray, "size size 3"]


def place_of_square(width: int, height: int, crop: float) -> tuple[int, int, int]:
    """Returns the left, top and side of the largest square, `crop` along the longer side."""
    side = min(height, width)
    return int((width - side) * crop), int((height - side) * crop), side


def square(picture: Picture, size: int, crop: float = 0.5) -> Square:
    """Returns the square that `crop` picks, scaled to `size`."""
    height, width = picture.shape[:2]
    left, top, side = place_of_square(width, height, crop)
    picture = picture[top : top + side, left : left + side]
    if side <= size:
        return cv2.resize(picture, (size, size), interpolation=cv2.INTER_LINEAR)
    # Averaging over areas is several times as fast by a factor of exactly two.
    while side >= 2 * size and side % 2 == 0:
        side //= 2
        picture = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
