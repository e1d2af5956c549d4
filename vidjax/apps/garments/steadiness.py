"""Noticing a camera that moves, which background subtraction cannot bear."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from vidjax.apps.garments.geometry import View
from vidjax.base.errors import UserError

Grey = UInt8[np.ndarray, "height width"]

_EVERY, _ANCHOR_LASTS = 0.5, 30.0  # seconds
_SHIFT = 2.0  # pixels of the reduced frame
# Of the cells, so many a side, so many must fit a motion better than rest, and by so much.
_CELLS, _LEAST_CELLS, _CLEAR_GAIN = 5, 6, 0.15


def checked(views: Iterable[View], path: Path) -> Iterator[View]:
    """Yields the views, and raises once most of the picture has shifted, twice in a row."""
    earlier: list[Grey] = []  # an anchor, which shows a slow drift, and the latest
    due, renew, strikes = 0.0, 0.0, 0
    for view in views:
        now = view.frame.start
        if now >= due:
            grey = cv2.equalizeHist(cv2.cvtColor(view.pixels, cv2.COLOR_RGB2GRAY))
            strikes = strikes + 1 if any(_has_shifted(one, grey) for one in earlier) else 0
            if strikes == 2:
                raise UserError(
                    f"{path}: the camera moves at about {max(now - 2 * _EVERY, 0):.0f} s. "
                    "Garments can be found only with a fixed camera."
                )
            if now >= renew and not strikes:
                earlier, renew = [grey], now + _ANCHOR_LASTS
            earlier, due = [earlier[0], grey], now + _EVERY
        yield view


def _has_shifted(before: Grey, after: Grey) -> bool:
    """Corners propose a motion, and the picture's cells vote, so that no one person decides."""
    corners = cv2.goodFeaturesToTrack(before, 300, 0.01, 6)
    if corners is None or len(corners) < _LEAST_CELLS:
        return False
    flow: Any = cv2.calcOpticalFlowPyrLK
    motion, _ = cv2.estimateAffinePartial2D(corners, flow(before, after, corners, None)[0])
    height, width = before.shape
    frame = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    if motion is None or np.abs(motion @ frame - frame[:2]).max() < _SHIFT:
        return False
    moved = cv2.warpAffine(before, motion, (width, height), borderMode=cv2.BORDER_REPLICATE)
    gain = _likeness(moved, after) - _likeness(before, after)
    ayes, noes = np.argwhere(gain > _CLEAR_GAIN), np.argwhere(gain < -_CLEAR_GAIN)
    if len(ayes) < max(_LEAST_CELLS, 3 * len(noes)):
        return False
    rows, columns = np.ptp(ayes, axis=0) + 1
    return bool(rows >= 2 and columns >= _CELLS - 1)  # wider than any one thing on a bare wall


def _likeness(first: Any, second: Any) -> Float[np.ndarray, "cells cells"]:
    """Returns the correlation of two pictures' fine detail in each cell."""
    a, b = (np.float32(grey) - cv2.blur(grey, (7, 7)) for grey in (first, second))
    shared, of_a, of_b = (
        cv2.resize(product, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        for product in (a * b, a * a, b * b)
    )
    return shared / np.sqrt(of_a * of_b + 1)
