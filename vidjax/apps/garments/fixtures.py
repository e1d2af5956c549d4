"""Telling mannequins and racks from people: nobody looks just as they did a minute ago."""

import collections

import cv2
import numpy as np
from jaxtyping import Bool, Float

from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Boxes, View

Detail = Float[np.ndarray, "height width"]

_EVERY, _KEPT = 60.0, 6  # seconds between pictures of the room, and how many are kept
_SAME = 0.9  # the correlation of fine detail, which someone standing still stays below


class Fixtures:
    def __init__(self) -> None:
        self._rooms: collections.deque[Detail] = collections.deque(maxlen=_KEPT)
        self._due = 0.0

    def among(self, boxes: Boxes, view: View) -> Bool[np.ndarray, " boxes"]:
        """Says which boxes show what they showed at the start, or some minutes ago."""
        grey = cv2.cvtColor(view.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        detail = cv2.blur(grey, (3, 3)) - cv2.blur(grey, (9, 9))
        if view.frame.start >= self._due:
            self._rooms.append(detail)
            self._due = view.frame.start + _EVERY
        rooms = list(self._rooms)[:-1] or self._rooms  # The latest may be only moments old.
        windows = map(geometry.window, boxes)
        return np.array(
            [any(_is_same(detail[w], room[w]) for room in rooms) for w in windows], bool
        )


def _is_same(now: Detail, before: Detail) -> bool:
    return bool(np.sum(now * before) > _SAME * np.linalg.norm(now) * np.linalg.norm(before))
