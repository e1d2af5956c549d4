"""Counting each person once, though they are hidden for a while, or leave and come back.

A visit is one unbroken track of the detector's boxes. A new visit is an earlier visitor's if the
two were never in view together and look alike. What they look like is kept only in memory.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage

from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Box, View
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.words import Features
from vidjax.video.footage import Picture

Outfit = Float[np.ndarray, "bands colours"]  # a histogram for each band, from head to foot

_LOOKS = 6  # from which a visit's appearance is taken
_CANDIDATES = 3  # the earlier visits, nearest in colours, that a new one is compared with
_UPRIGHT = 1.5  # the height over the width from which a box shows a whole figure
_SAME_BOX = 0.5  # the IoU from which the detector has given one person two boxes
_BANDS, _ROWS, _COLUMNS = 6, 48, 16
_LAB_BINS, _LAB_RANGES = (20, 20, 20), ((0, 100), (-40, 40), (-40, 40))
_MIDDLE, _EXPOSURE = 0.45, 110  # the figure's half-width in its box, and the frame's median level
# The likenesses from which two visits are one person's. Colours alone confuse two people in black.
_SAME_COLOURS, _SAME_FEATURES, _SAME_COLOURS_ALONE = 0.8, 0.92, 0.88
_DETAILED = 160  # pixels of height. In a smaller figure, SigLIP sees the pose and not the person.


@dataclasses.dataclass
class _Look:
    pixels: Picture
    gain: float  # which undoes a change of light
    embed: Callable[[Picture], Features] | None

    @functools.cached_property
    def features(self) -> Features:
        assert self.embed is not None
        return self.embed(self.pixels)


@dataclasses.dataclass
class _Visit:
    seen: float = 0
    whole: list[_Look] = dataclasses.field(default_factory=list)
    partial: list[_Look] = dataclasses.field(default_factory=list)
    beside: set[int] = dataclasses.field(default_factory=set)  # the visits in view with it
    visitor: int | None = None
    known_outfit: Outfit | None = None

    @property
    def looks(self) -> list[_Look]:
        return self.whole or self.partial

    def add(self, look: _Look, is_whole: bool) -> None:
        if is_whole:
            self.whole, self.partial = [*self.whole, look], []
        elif not self.whole:  # The latest are the least cut off by the door or the frame's edge.
            self.partial = [*self.partial, look][-_LOOKS:]
        self.known_outfit = None

    def outfit(self) -> Outfit:
        if self.known_outfit is None:
            histograms = [_outfit(look.pixels, look.gain) for look in self.looks]
            self.known_outfit = np.sqrt(np.mean(histograms, axis=0, dtype=np.float32))
        return self.known_outfit

    def features(self) -> Features:
        total = self.looks[(len(self.looks) - 1) // 2].features + self.looks[-1].features
        return total / np.linalg.norm(total)


class Visitors:
    """`remember` is the seconds for which someone out of view can still be recognised."""

    def __init__(self, remember: float, embed: Callable[[Picture], Features] | None):
        self._remember, self._embed = remember, embed
        self._visits: dict[int, _Visit] = {}  # by `Person.id`
        self._numbers = itertools.count(1)

    def see(self, view: View, people: Sequence[Person]) -> None:
        """Takes in a frame."""
        for person in people:
            if not person.sure and person.id not in self._visits:
                continue
            visit = self._visits.setdefault(person.id, _Visit())
            visit.seen = view.frame.start
            if person.looked_at:
                visit.beside.update(_beside(person, people))
            is_good_look = person.looked_at and person.probable
            if not visit.looks or (is_good_look and len(visit.whole) < _LOOKS):
                gain = _EXPOSURE / max(float(np.median(view.pixels[::4, ::4])), 1)
                look = _Look(view.crop(person.box), gain, self._embed)
                visit.add(look, is_whole=is_good_look and _is_upright(person.box))

    def number(self, person: Person) -> int:
        """Returns a sure person's number, from 1. The later it is first asked, the better."""
        visit = self._visits[person.id]
        if visit.visitor is None:
            visit.visitor = self._recognised(visit) or next(self._numbers)
        return visit.visitor

    def forget(self, time: float) -> None:
        """Drops the visits that no frame from this time on can need."""
        self._visits = {
            number: visit
            for number, visit in self._visits.items()
            if time - visit.seen <= self._remember
        }

    def _recognised(self, visit: _Visit) -> int | None:
        if not self._remember:
            return None
        known = {n: other for n, other in self._visits.items() if other.visitor is not None}
        barred = {other.visitor for n, other in known.items() if n in visit.beside}
        offers = [
            (float(np.sum(visit.outfit() * other.outfit())) / _BANDS, other)
            for other in known.values()
            if other.visitor not in barred
        ]
        for colours, other in sorted(offers, key=lambda offer: -offer[0])[:_CANDIDATES]:
            if self._are_alike(visit, other, colours):
                return other.visitor
        return None

    def _are_alike(self, visit: _Visit, other: _Visit, colours: float) -> bool:
        height = min(len(one.looks[-1].pixels) for one in (visit, other))
        if self._embed is None or height < _DETAILED:
            return colours >= _SAME_COLOURS_ALONE
        return colours >= _SAME_COLOURS and visit.features() @ other.features() >= _SAME_FEATURES


def _beside(person: Person, people: Sequence[Person]) -> list[int]:
    return [
        other.id
        for other in people
        if other.looked_at and geometry.iou(person.box, other.box).item() < _SAME_BOX
    ]


def _is_upright(box: Box) -> bool:
    width, height = box[2:] - box[:2]
    return bool(height > _UPRIGHT * width)


def _outfit(pixels: Picture, gain: float) -> Outfit:
    """Returns smoothed histograms in CIELAB, in which the sides of the box count for little."""
    small = cv2.resize(pixels, (_COLUMNS, _ROWS), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(np.minimum(small * np.float32(gain / 255), 1), cv2.COLOR_RGB2Lab)
    by_column = np.exp(-0.5 * (np.linspace(-1, 1, _COLUMNS) / _MIDDLE) ** 2)
    weights = np.tile(by_column, _ROWS // _BANDS)
    histograms = []
    for band in lab.reshape(_BANDS, -1, 3):
        in_range = band.clip(*np.transpose(_LAB_RANGES))
        counts, _ = np.histogramdd(in_range, _LAB_BINS, _LAB_RANGES, weights=weights)
        histograms.append(ndimage.gaussian_filter(counts, (1, 0.7, 0.7)).ravel() / weights.sum())
    return np.array(histograms)
