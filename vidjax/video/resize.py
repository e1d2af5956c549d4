"""The one resize, through which every frame goes on its way to a model."""

import cv2
import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width 3"]
Square = UInt8[np.ndarray, "size size 3"]


def square(picture: Picture, size: int, crop: float = 0.5) -> Square:
    """Returns the largest square, `crop` of the way along the longer side, scaled to `size`."""
    height, width = picture.shape[:2]
    side = min(height, width)
    top, left = int((height - side) * crop), int((width - side) * crop)
    picture = picture[top : top + side, left : left + side]
    if side <= size:
        return cv2.resize(picture, (size, size), interpolation=cv2.INTER_LINEAR)
    # Averaging over areas is several times as fast by a factor of exactly two.
    while side >= 2 * size and side % 2 == 0:
        side //= 2
        picture = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
