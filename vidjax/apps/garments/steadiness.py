"""Noticing a camera that moves, which background subtraction cannot bear."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from vidjax.apps.garments.geometry import View
from vidjax.errors import UserError

Grey = UInt8[np.ndarray, "height width"]

_EVERY, _ANCHOR_LASTS = 0.5, 30.0  # seconds
_CELLS, _LEAST_CELLS, _SHIFT = 5, 9, 2.0  # cells a side; how many must move; by how many pixels


def checked(views: Iterable[View], path: Path) -> Iterator[View]:
    """Yields the views, and raises once most of the picture has shifted, twice in a row."""
    earlier: list[Grey] = []  # an anchor, which shows a slow drift, and the latest
    due, renew, strikes = 0.0, 0.0, 0
    for view in views:
        if (now := view.frame.start) >= due:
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
    """Corners vote by where they lie, so that one large moving thing cannot outvote the room."""
    corners = cv2.goodFeaturesToTrack(before, 300, 0.02, 6)
    if corners is None:
        return False
    flow: Any = cv2.calcOpticalFlowPyrLK
    there, found, _ = flow(before, after, corners, None)
    back, found_back, _ = flow(after, before, there, None)
    sure = ((found & found_back)[:, 0] == 1) & (np.abs(back - corners).max(axis=(1, 2)) < 0.5)
    cells = (corners[sure, 0] / before.shape[::-1] * _CELLS).astype(int) @ [1, _CELLS]
    shifts = np.linalg.norm(there - corners, axis=2)[sure, 0]
    moved = np.array([np.median(shifts[cells == cell]) > _SHIFT for cell in np.unique(cells)])
    return bool(moved.sum() >= _LEAST_CELLS and moved.mean() > 0.7)
