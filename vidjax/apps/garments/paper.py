"""The paper's method, frame by frame. Only its numbering of garments looks at other frames."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from ml_collections import ConfigDict
from scipy.cluster.hierarchy import DisjointSet

from vidjax.apps.garments import background, colours, geometry
from vidjax.apps.garments.geometry import SIDE, Box, Mask, View
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.tracks import Finding, Track, WarmUp
from vidjax.video.footage import Picture

_SMALL_CONTOUR = 0.2  # of a garment's least area


class PaperMethod:
    def __init__(self, warm_up: WarmUp, counter: Mask, config: ConfigDict, words: None):
        self.background = background.Plain([frame.pixels for frame in warm_up], config.background)
        self._counter, self._config = counter, config.garment
        self._tracks: list[Track] = []

    def step(self, view: View, people: Sequence[Person]) -> Finding:
        now = view.frame.start
        foreground = self.background.subtract(view.pixels, view.frame.end - now)
        free = foreground & self._counter & ~geometry.filled([p.box for p in people], foreground)
        self._tracks = [track for track in self._tracks if now - track.seen < self._config.forget]
        found: dict[Track, Box] = {}
        for box in self._clustered(self._contours(view.pixels, free)):
            mask = free & geometry.filled([box], free)
            if not mask.any():
                continue
            overlapping = (t for t in self._tracks if geometry.iou(t.box, box).item() > 0.2)
            track = next((t for t in overlapping if t not in found), None)
            if track is None:
                track = Track(box, now, np.zeros(0), confirmed=True, is_garment=True)
                self._tracks.append(track)
            track.box, track.seen, found[track] = box, now, box
            track.score = np.count_nonzero(mask) / float(geometry.area(box))
            track.picture(view, view.pixels, mask)
        return Finding(found, foreground)

    def _contours(self, pixels: Picture, foreground: Mask) -> list[Box]:
        """Returns the boxes of each colour's contours, but for the small ones."""
        names, grey, boxes = colours.named(pixels), cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), []
        for name in np.unique(names[foreground]):
            own = np.where(foreground & (names == name), np.maximum(grey, 64), 0).astype(np.uint8)
            edges = cv2.Canny(cv2.morphologyEx(own, cv2.MORPH_CLOSE, np.ones((3, 3))), 50, 150)
            for contour in cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                if cv2.contourArea(contour) >= _SMALL_CONTOUR * self._config.min_area * SIDE**2:
                    left, top, width, height = cv2.boundingRect(contour)
                    boxes.append(np.array([left, top, left + width, top + height], float))
        return boxes

    def _clustered(self, boxes: Sequence[Box]) -> list[Box]:
        sets = DisjointSet(range(len(boxes)))
        for first, second in itertools.combinations(range(len(boxes)), 2):
            if geometry.gap(boxes[first], boxes[second]) <= self._config.gap * SIDE:
                sets.merge(first, second)
        members = [np.array([boxes[n] for n in cluster]) for cluster in sets.subsets()]
        joined = [np.append(m[:, :2].min(axis=0), m[:, 2:].max(axis=0)) for m in members]
        return [box for box in joined if geometry.area(box) >= self._config.min_area * SIDE**2]
