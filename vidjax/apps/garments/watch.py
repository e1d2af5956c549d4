"""From a video to a record of each of its frames, in constant memory."""

import collections
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from ml_collections import ConfigDict

from vidjax.apps.garments import geometry, people, steadiness
from vidjax.apps.garments.detector import Detector
from vidjax.apps.garments.geometry import Box, Mask, View
from vidjax.apps.garments.paper import PaperMethod
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.tracked import TrackedMethod
from vidjax.apps.garments.tracks import Finding, Track, WarmUpFrame
from vidjax.video.footage import Footage

METHODS: dict[str, Any] = {"tracked": TrackedMethod, "paper": PaperMethod}
_WARM_UP_FRAMES = 25
_HINDSIGHT = 4.0  # seconds beyond `garment.confirm` for which a frame's record stays open
_LONGEST_DOUBT = 300.0  # and for which it may wait on a thing that could be part of a person
_LEAST_SCORE = 0.01  # of a box from before its thing looked like a garment


class Record(TypedDict):
    """One frame. Boxes are in the video's pixels."""

    frame: int
    time: float
    end: float
    garments: list[dict[str, Any]]  # id, box, score, and the customers and staff near it, by number
    people: list[dict[str, Any]]  # box, staff, sure


class _Open(NamedTuple):
    record: Record
    things: dict[Track, tuple[Box, float]]  # each with its score
    people: Sequence[Person]
    scale: Box


def findings(
    footage: Footage, detect: Detector, config: ConfigDict
) -> Iterator[tuple[View, list[Person], Finding]]:
    """Yields every frame with its people and garments. The warm-up has none of the latter."""
    views = steadiness.checked(map(View.of, footage.frames()), footage.path)
    warm_up: list[WarmUpFrame] = []
    method = None
    for view, present in people.follow(views, detect, config):
        progress = view.frame.start / config.background.warm_up
        if progress < 1:
            if len(warm_up) <= progress * _WARM_UP_FRAMES:
                warm_up.append(WarmUpFrame(view.frame.start, view.pixels, present))
            yield view, present, Finding({}, np.zeros(view.pixels.shape[:2], bool))
            continue
        method = method or METHODS[config.method](warm_up, _counter(view, config), config)
        yield view, present, method.step(view, present)


def records(
    footage: Footage,
    detect: Detector,
    config: ConfigDict,
    keep: Callable[[Record, dict[int, Track]], None],
    retract: Callable[[int], None],
) -> None:
    """Hands `keep` each frame's record and its garments, in order, even if it is interrupted.

    A record waits, so that a garment also has boxes from before it was known to be one.
    `retract` gets the number of a garment that was handed over, and then proved to be a person.
    """
    waiting: collections.deque[_Open] = collections.deque()
    ids: weakref.WeakKeyDictionary[Track, int] = weakref.WeakKeyDictionary()
    numbers = itertools.count(1)

    def close(frame: _Open) -> None:
        garments = [track for track in frame.things if track.is_garment]
        ids.update({track: next(numbers) for track in garments if track not in ids})
        for track in garments:
            sighting = _sighting(frame, *frame.things[track], config.people.near)
            frame.record["garments"].append({"id": ids[track], **sighting})
        keep(frame.record, {ids[track]: track for track in garments})

    try:
        for number, (view, present, finding) in enumerate(findings(footage, detect, config)):
            for track in finding.mistaken:
                track.is_garment = track.confirmed = False
                if track in ids:
                    retract(ids[track])
            things = {track: (box, track.score) for track, box in finding.boxes.items()}
            waiting.append(_Open(_record(number, view, present), things, present, view.scale))
            while _is_settled(waiting[0], view.frame.start, config):
                close(waiting.popleft())
    finally:
        while waiting:
            close(waiting.popleft())


def _record(number: int, view: View, present: Sequence[Person]) -> Record:
    return Record(
        frame=number,
        time=round(view.frame.start, 4),
        end=round(view.frame.end, 4),
        garments=[],
        people=[
            {"box": _listed(person.box * view.scale), "staff": person.staff, "sure": person.sure}
            for person in present
        ],
    )


def _is_settled(frame: _Open, now: float, config: ConfigDict) -> bool:
    """Says whether no more of a frame's things can become garments."""
    in_doubt = any(
        track.confirmed and not track.is_garment and now - track.seen <= config.garment.forget
        for track in frame.things
    )
    wait = _LONGEST_DOUBT if in_doubt else config.garment.confirm + _HINDSIGHT
    return now - frame.record["time"] > wait


def _sighting(frame: _Open, box: Box, score: float, reach: float) -> dict[str, Any]:
    near = [
        person
        for person in frame.people
        if person.sure and geometry.gap(person.box, box) <= reach * (person.box[3] - person.box[1])
    ]
    return {
        "box": _listed(box * frame.scale),
        "score": round(max(float(score), _LEAST_SCORE), 3),
        "customers": [person.id for person in near if not person.staff],
        "staff": [person.id for person in near if person.staff],
    }


def _counter(view: View, config: ConfigDict) -> Mask:
    area = np.array(config.areas.counter or (0, 0, 1e6, 1e6))
    return geometry.filled([area / view.scale], view.pixels)


def _listed(box: Box) -> list[float]:
    return box.round(1).tolist()
