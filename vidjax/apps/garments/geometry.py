"""Boxes and masks, on a frame reduced to one size so that all thresholds are relative to it."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float

from vidjax.video.footage import Frame, Picture

Box = Float[np.ndarray, " 4"]  # left, top, right, bottom
Boxes = Float[np.ndarray, "boxes 4"]
Mask = Bool[np.ndarray, "height width"]

SIDE = 256  # A reduced frame has as many pixels as a square of this side.
_CROP_SIDE = 256  # the most that is kept of a crop's longer side


class View(NamedTuple):
    frame: Frame
    pixels: Picture  # reduced
    scale: Box  # from reduced pixels to the video's

    @classmethod
    def of(cls, frame: Frame) -> "View":
        whole = frame.rgb(None)
        height, width, _ = whole.shape
        size = [max(round(side * SIDE / (height * width) ** 0.5), 1) for side in (width, height)]
        pixels = cv2.resize(whole, size, interpolation=cv2.INTER_AREA)
        return cls(frame, pixels, np.tile(np.divide((width, height), size), 2))

    def crop(self, box: Box) -> Picture:
        """Takes a box of the reduced frame, and returns it from the video, at a modest size."""
        whole = self.frame.rgb(None)
        sides = np.array(whole.shape[1::-1])
        start = np.clip(box[:2] * self.scale[:2], 0, sides - 1)
        end = np.maximum(box[2:] * self.scale[2:], np.round(start) + 1)
        pixels = whole[window(np.append(start, end))]
        shrink = min(_CROP_SIDE / max(pixels.shape[:2]), 1)
        size = np.ceil(shrink * np.array(pixels.shape[1::-1])).astype(int).tolist()
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def iou(first: Boxes, second: Boxes) -> Float[np.ndarray, "first second"]:
    a, b = np.reshape(first, (-1, 1, 4)), np.reshape(second, (-1, 4))
    shared = _shared_area(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def share_inside(
    inner: Float[np.ndarray, "... 4"], outer: Float[np.ndarray, "... 4"]
) -> Float[np.ndarray, "..."]:
    return _shared_area(inner, outer) / np.maximum(area(inner), 1e-9)


def _shared_area(
    first: Float[np.ndarray, "... 4"], second: Float[np.ndarray, "... 4"]
) -> Float[np.ndarray, "..."]:
    top_left = np.maximum(first, second)[..., :2]
    bottom_right = np.minimum(first, second)[..., 2:]
    return area(np.concatenate([top_left, bottom_right], axis=-1))


def area(boxes: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "..."]:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def centre(box: Box) -> Float[np.ndarray, " 2"]:
    return (box[:2] + box[2:]) / 2


def gap(first: Box, second: Box) -> float:
    """Returns the distance between the nearest points of two boxes."""
    return float(
        np.hypot(*np.maximum.reduce([first[:2] - second[2:], second[:2] - first[2:], [0, 0]]))
    )


def touches_edge(box: Box, frame: Mask) -> bool:
    height, width = frame.shape
    return bool(min(box[0], box[1], width - box[2], height - box[3]) <= 0)


def grown(box: Box, by: float) -> Box:
    return box + by * np.array([-1, -1, 1, 1])


def window(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = np.maximum(np.round(box), 0).astype(int)
    return slice(top, bottom), slice(left, right)


def bounds(mask: Mask) -> Box:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([left, top, left + width, top + height], float)


def filled(boxes: Iterable[Box], like: Mask | Picture) -> Mask:
    mask = np.zeros(like.shape[:2], bool)
    for box in boxes:
        mask[window(box)] = True
    return mask


def fitted(mask: Mask, like: Picture) -> Mask:
    return cv2.resize(mask.astype(np.float32), like.shape[1::-1]) >= 0.5


def morphed(mask: Mask, operation: int, size: float) -> Mask:
    """Applies one of OpenCV's MORPH_ operations with a square of about that side."""
    square = np.ones((2 * int(size / 2) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), operation, square).view(bool)


def joined_to(seed: Mask, mask: Mask) -> Mask:
    """Returns the connected parts of `mask` that share a pixel with `seed`."""
    _, labels = cv2.connectedComponents(mask.view(np.uint8))
    return np.isin(labels, np.unique(labels[seed & mask]))


def parts(mask: Mask, least: float) -> list[Mask]:
    """Returns the connected parts that have at least so many pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return [labels == n for n in np.flatnonzero(stats[:, cv2.CC_STAT_AREA] >= least) if n]
