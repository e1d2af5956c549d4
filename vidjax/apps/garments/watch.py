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
from vidjax.apps.garments.visitors import Visitors
from vidjax.apps.garments.words import Words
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
    others: list[dict[str, Any]]  # things that words have passed over: box, looks_like
    people: list[dict[str, Any]]  # id, box, staff, sure


class _Open(NamedTuple):
    record: Record
    things: dict[Track, tuple[Box, float]]  # each with its score
    people: Sequence[Person]
    scale: Box


def findings(
    footage: Footage, detect: Detector, config: ConfigDict, words: Words | None = None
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
        method = method or METHODS[config.method](warm_up, _counter(view, config), config, words)
        yield view, present, method.step(view, present)


def records(
    footage: Footage,
    detect: Detector,
    config: ConfigDict,
    keep: Callable[[Record, dict[int, Track]], None],
    retract: Callable[[int], None],
    words: Words | None = None,
) -> None:
    """Hands `keep` each frame's record and its garments, in order, even if it is interrupted.

    A record waits, so that a garment also has boxes from before it was known to be one.
    `retract` gets the number of a garment that was handed over, and then proved to be a person.
    Without `words`, every new thing that is nobody's part is a garment.
    """
    waiting: collections.deque[_Open] = collections.deque()
    ids: weakref.WeakKeyDictionary[Track, int] = weakref.WeakKeyDictionary()
    numbers = itertools.count(1)
    visitors = Visitors(config.people.remember, words.embed if words else None)

    def close(frame: _Open) -> None:
        record = frame.record
        visitors.forget(record["time"])
        numbered = [(visitors.number(one) if one.sure else None, one) for one in frame.people]
        record["people"] = [_person(*pair, frame.scale) for pair in numbered]
        garments = {}
        for track, (box, score) in frame.things.items():
            if not track.is_garment:
                continue
            listed = _listed(box * frame.scale)
            verdict = track.judged(words) if words else None
            if verdict and verdict.probability < config.words.threshold:
                record["others"].append({"box": listed, "looks_like": verdict.otherwise})
                continue
            if track not in ids:
                ids[track] = next(numbers)
            garments[ids[track]] = track
            score = round(max(float(score), _LEAST_SCORE), 3)
            near = _near(box, numbered, config.people.near)
            record["garments"].append({"id": ids[track], "box": listed, "score": score, **near})
        keep(record, garments)

    try:
        for number, (view, present, finding) in enumerate(findings(footage, detect, config, words)):
            visitors.see(view, present)
            for track in finding.mistaken:
                track.is_garment = track.confirmed = False
                if track in ids:
                    retract(ids[track])
            things = {track: (box, track.score) for track, box in finding.boxes.items()}
            waiting.append(_Open(_record(number, view), things, present, view.scale))
            while _is_settled(waiting[0], view.frame.start, config):
                close(waiting.popleft())
    finally:
        while waiting:
            close(waiting.popleft())


def _record(number: int, view: View) -> Record:
    return Record(
        frame=number,
        time=round(view.frame.start, 4),
        end=round(view.frame.end, 4),
        garments=[],
        others=[],
        people=[],
    )


def _person(number: int | None, person: Person, scale: Box) -> dict[str, Any]:
    box = _listed(person.box * scale)
    return {"id": number, "box": box, "staff": person.staff, "sure": person.sure}


def _is_settled(frame: _Open, now: float, config: ConfigDict) -> bool:
    """Says whether no more of a frame's things can become garments."""
    in_doubt = any(
        track.confirmed and not track.is_garment and now - track.seen <= config.garment.forget
        for track in frame.things
    )
    wait = _LONGEST_DOUBT if in_doubt else config.garment.confirm + _HINDSIGHT
    return now - frame.record["time"] > wait


def _near(
    box: Box, numbered: Sequence[tuple[int | None, Person]], reach: float
) -> dict[str, list[int]]:
    near = {
        number: person
        for number, person in numbered
        if number and geometry.gap(person.box, box) <= reach * (person.box[3] - person.box[1])
    }
    return {
        "customers": [number for number, person in near.items() if not person.staff],
        "staff": [number for number, person in near.items() if person.staff],
    }


def _counter(view: View, config: ConfigDict) -> Mask:
    area = np.array(config.areas.counter or (0, 0, 1e6, 1e6))
    return geometry.filled([area / view.scale], view.pixels)


def _listed(box: Box) -> list[float]:
    return box.round(1).tolist()
