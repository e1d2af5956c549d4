"""Noticing a cut at its first frame, where `shots.find_shots` may look at what follows."""

import collections

import cv2

from vidjax.video.resize import Picture

_SIZE = 56  # pixels a side, at which noise no longer counts
_SUDDEN = 2.5  # times the largest of the latest changes
_LEAST_CHANGE = 1.5  # grey levels
_FEWEST_CHANGES, _MOST_CHANGES = 3, 6  # with which the next is compared


class Cuts:
    """A cut is a change far above those just before it. So a flash counts as one too."""

    def __init__(self) -> None:
        self._latest: Picture | None = None
        self._changes: collections.deque[float] = collections.deque(maxlen=_MOST_CHANGES)

    def starts_a_shot(self, picture: Picture) -> bool:
        before = self._latest
        self._latest = cv2.resize(picture, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)
        if before is None:
            return False
        change = float(cv2.absdiff(before, self._latest).mean())
        is_known = len(self._changes) >= _FEWEST_CHANGES
        is_cut = is_known and change > max(_SUDDEN * max(self._changes), _LEAST_CHANGE)
        # Cuts stay among the changes, or a video that repeats its frames would be all cuts.
        self._changes.append(change)
        return is_cut
