"""From a video to a record of each of its frames, in constant memory."""

import collections
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

import cv2
import numpy as np
from ml_collections import ConfigDict

from vidjax.apps.garments import geometry, people, steadiness
from vidjax.apps.garments.detector import Detector
from vidjax.apps.garments.geometry import Box, Mask, View
from vidjax.apps.garments.paper import PaperMethod
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.tracked import TrackedMethod
from vidjax.apps.garments.tracks import Finding, Track
from vidjax.video.footage import Footage

METHODS: dict[str, Any] = {"tracked": TrackedMethod, "paper": PaperMethod}
_WARM_UP_FRAMES, _SPECK = 25, 12
_HINDSIGHT = 4.0  # seconds beyond `garment.confirm` for which a frame's record stays open


class Record(TypedDict):
    """One frame. Boxes are in the video's pixels."""

    frame: int
    time: float
    end: float
    garments: list[dict[str, Any]]  # id, box, and the customers and staff near it, by number
    people: list[dict[str, Any]]  # box, staff, sure
    moving: list[list[float]]  # the boxes of whatever else is not the room


class _Open(NamedTuple):
    record: Record
    boxes: dict[Track, Box]
    people: Sequence[Person]
    scale: Box


def findings(
    footage: Footage, detect: Detector, config: ConfigDict
) -> Iterator[tuple[View, list[Person], Finding]]:
    """Yields every frame with its people and garments. The warm-up has none of the latter."""
    views = steadiness.checked(map(View.of, footage.frames()), footage.path)
    warm_up: list[Any] = []
    method = None
    for view, present in people.follow(views, detect, config):
        progress = view.frame.start / config.background.warm_up
        if progress < 1:
            warm_up += [(view.pixels, present)] * (len(warm_up) <= progress * _WARM_UP_FRAMES)
            yield view, present, Finding({}, np.zeros(view.pixels.shape[:2], bool))
            continue
        method = method or METHODS[config.method](warm_up, _counter(view, config), config)
        yield view, present, method.step(view, present)


def records(
    footage: Footage,
    detect: Detector,
    config: ConfigDict,
    keep: Callable[[Record, dict[int, Track]], None],
) -> None:
    """Hands `keep` each frame's record and its garments, in order, even if it is interrupted.

    A record waits, so that a garment also has boxes from before it was known to be one.
    """
    waiting: collections.deque[_Open] = collections.deque()
    ids: weakref.WeakKeyDictionary[Track, int] = weakref.WeakKeyDictionary()
    numbers = itertools.count(1)

    def close(one: _Open) -> None:
        confirmed = [track for track in one.boxes if track.confirmed]
        ids.update({track: next(numbers) for track in confirmed if track not in ids})
        for track in confirmed:
            box, reach = one.boxes[track], config.people.near
            near = [
                p
                for p in one.people
                if p.sure and geometry.gap(p.box, box) <= reach * (p.box[3] - p.box[1])
            ]
            one.record["garments"].append(
                {
                    "id": ids[track],
                    "box": _listed(box * one.scale),
                    "customers": [person.id for person in near if not person.staff],
                    "staff": [person.id for person in near if person.staff],
                }
            )
        keep(one.record, {ids[track]: track for track in confirmed})

    try:
        for number, (view, present, finding) in enumerate(findings(footage, detect, config)):
            garments = [box for track, box in finding.boxes.items() if track.confirmed]
            others = finding.foreground & ~geometry.filled(
                [geometry.grown(b, 2) for b in garments], view.pixels
            )
            record = Record(
                frame=number,
                time=round(view.frame.start, 4),
                end=round(view.frame.end, 4),
                garments=[],
                people=[
                    {"box": _listed(p.box * view.scale), "staff": p.staff, "sure": p.sure}
                    for p in present
                ],
                moving=[_listed(box * view.scale) for box in _boxes(others)],
            )
            waiting.append(_Open(record, finding.boxes, present, view.scale))
            while record["time"] - waiting[0].record["time"] > config.garment.confirm + _HINDSIGHT:
                close(waiting.popleft())
    finally:
        while waiting:
            close(waiting.popleft())


def _counter(view: View, config: ConfigDict) -> Mask:
    area = np.array(config.areas.counter or (0, 0, 1e6, 1e6))
    return geometry.filled([area / view.scale], view.pixels)


def _boxes(mask: Mask) -> list[Box]:
    joined = geometry.morphed(mask, cv2.MORPH_CLOSE, 9).view(np.uint8)
    stats = cv2.connectedComponentsWithStats(joined)[2][1:].tolist()
    return [np.array([x, y, x + w, y + h]) for x, y, w, h, count in stats if count >= _SPECK]


def _listed(box: Box) -> list[float]:
    return box.round(1).tolist()
