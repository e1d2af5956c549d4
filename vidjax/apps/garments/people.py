"""Following people: the detector looks now and then, and their boxes glide in between."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict
from scipy.optimize import linear_sum_assignment

from vidjax.apps.garments import geometry
from vidjax.apps.garments.detector import Detector, people_in
from vidjax.apps.garments.fixtures import Fixtures
from vidjax.apps.garments.geometry import Box, Boxes, View
from vidjax.base import parallel

_LONGEST_WAIT, _HELD, _REMEMBERED = 4.0, 1.0, 3.0  # seconds
# The detector looks again once this share of the frame has changed by so many levels.
_CHANGED_SHARE, _CHANGED_LEVELS = 0.001, 25
_VOTES = 3  # how many looks it takes to change one's mind about a person

_Look = tuple[Boxes, Bool[np.ndarray, " boxes"]]  # people, and which of them are sure


class Person(NamedTuple):
    id: int  # tells people apart while they are in view, and nothing more
    box: Box
    staff: bool
    sure: bool  # or else perhaps a mannequin or clothes on a rack, which pay no attention
    probable: bool  # The detector was sure at its latest sight of them, moving or not.
    detected: bool  # at the latest look, or else the box is where they were before it
    looked_at: bool  # detected in this very frame, so that the box is not interpolated


@dataclasses.dataclass
class _Track:
    id: int
    before: Box  # at the look before the latest
    box: Box
    seen: float
    sure_votes: int
    probable: bool
    staff_votes: int = 0

    def person(self, progress: float, look: float) -> Person:
        """Returns them at a share of the way to the look at that time."""
        return Person(
            self.id,
            box=self.before + progress * (self.box - self.before),
            staff=self.staff_votes > 0,
            sure=self.sure_votes > 0,
            probable=self.probable,
            detected=self.seen == look,
            looked_at=self.seen == look and progress == 1,
        )


def follow(
    views: Iterable[View], detect: Detector, config: ConfigDict
) -> Iterator[tuple[View, list[Person]]]:
    def look(job: tuple[list[View], bool]) -> tuple[list[View], _Look | None]:
        stretch, needed = job
        if not needed:
            return stretch, None
        boxes, probabilities = np.split(people_in(stretch[-1].frame.rgb(None), detect), [4], axis=1)
        return stretch, (boxes / stretch[-1].scale, probabilities[:, 0] >= config.people.sure)

    tracks: list[_Track] = []
    ids, fixtures = itertools.count(1), Fixtures()
    latest: _Look = np.empty((0, 4)), np.empty(0, bool)
    for stretch, found in parallel.thread_map(look, _stretches(views, config.people.interval), 1):
        now, latest = stretch[-1].frame.start, found or latest
        is_fixture = fixtures.among(latest[0], stretch[-1])
        recent = [track for track in tracks if now - track.seen <= _REMEMBERED]
        tracks = _matched(recent, latest, is_fixture, now, ids)
        for track in tracks:
            in_staff_area = _stands_in(track.box * stretch[-1].scale, config.areas.staff)
            track.staff_votes += 1 if in_staff_area else -1
        # Someone whom the detector has just missed is most likely still there.
        present = [
            track for track in tracks if now - track.seen <= max(_HELD, config.people.interval)
        ]
        for place, view in enumerate(stretch, 1):
            yield view, [track.person(place / len(stretch), now) for track in present]


def _stretches(views: Iterable[View], interval: float) -> Iterator[tuple[list[View], bool]]:
    """Yields the views of each interval, and whether the last needs looking at."""
    looked = -np.inf
    reference: np.ndarray = np.zeros(1)
    for _, group in itertools.groupby(views, lambda view: np.ceil(view.frame.start / interval)):
        stretch = list(group)
        last = stretch[-1]
        grey = cv2.blur(cv2.cvtColor(last.pixels, cv2.COLOR_RGB2GRAY), (3, 3))
        grey = grey * (128 / max(float(np.median(grey)), 1))
        changed = np.mean(np.abs(grey - reference) > _CHANGED_LEVELS) > _CHANGED_SHARE
        needed = bool(changed or last.frame.start - looked >= _LONGEST_WAIT)
        if needed:
            looked, reference = last.frame.start, grey
        yield stretch, needed


def _matched(
    tracks: list[_Track],
    look: _Look,
    is_fixture: Bool[np.ndarray, " boxes"],
    now: float,
    ids: Iterator[int],
) -> list[_Track]:
    """Gives each box to the nearest track within a person's height, or to a new one."""
    boxes, probable = look[0], look[1].tolist()
    votes = np.where(look[1] & ~is_fixture, 1, -1).tolist()
    apart = np.array(
        [
            [np.abs(track.box - box).mean() / max(box[3] - box[1], 1) for box in boxes]
            for track in tracks
        ]
    ).reshape(len(tracks), len(boxes))
    owners = {
        b: tracks[t] for t, b in zip(*linear_sum_assignment(apart), strict=True) if apart[t, b] < 1
    }
    for track in tracks:
        track.before = track.box
    for place, track in owners.items():
        track.box, track.seen, track.probable = boxes[place], now, probable[place]
        track.sure_votes = min(max(track.sure_votes + votes[place], -_VOTES), _VOTES)
    return tracks + [
        _Track(next(ids), box, box, now, votes[n], probable[n])
        for n, box in enumerate(boxes)
        if n not in owners
    ]


def _stands_in(box: Box, area: tuple[float, ...]) -> bool:
    feet = np.array([geometry.centre(box)[0], box[3]] * 2)
    return bool(area) and geometry.gap(feet, np.array(area)) < 1
