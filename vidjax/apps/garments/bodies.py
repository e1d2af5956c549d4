"""Telling things from parts of people, which the detector's boxes alone cannot do.

A box may leave out a head or the legs, and someone who lies down may get no box at all. So each
person's colours are learnt, and someone whom the detector loses is followed through the
foreground. A thing is a garment only once it has been seen where it can be nobody's part.

The detector also takes garments for people, though seldom surely. Words may overrule it about
those, but never about someone certain, since what a person wears looks like a garment too.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from vidjax.apps.garments import colours, geometry
from vidjax.apps.garments.colours import Pixels
from vidjax.apps.garments.geometry import Box, Mask
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.tracks import Track
from vidjax.video.footage import Picture

_JOIN = 7  # pixels of a gap in the foreground that does not part a body
_REACH = 0.6  # how far beyond their box a person's parts may be, as a share of their size
_MARGIN = 0.05  # likewise, of what touches their box
# Of the area of a person's box: the largest part of them, and the largest that has their colours.
_LARGEST_PART, _LARGEST_ALIKE = 1.5, 4.0
# The share of a part that is in its owner's colours. To the side of a box that can be trusted,
# there is at most a limb, whose colours the box has shown.
_OWN, _OWN_ASIDE = 0.5, 0.8
_SHRINKS = 0.9  # how much of their size and area a person keeps at a look with a smaller box
_LEAST_FOREGROUND = 0.15  # of a person's box, or else they have been learnt as part of the room
_REAL_AFTER = 4  # doubtful detections in the foreground that make a real person
_CERTAIN = 0.25  # the share of their looks in which someone certain was surely detected
_QUESTIONED_AFTER = 0.5  # seconds for which a doubtful person has been lost
_FIRST_LOOKS = 3  # in which all that adjoins a person is taken for their own
_LEAST_PART = 30  # pixels
_ALIKE = 0.5  # the likeness of colours from which a part of the foreground may be a lost person
# Seconds for which someone who has left no foreground is awaited: in view, and at the edge.
_AWAITED, _AWAITED_AT_EDGE = 30.0, 2.0
# Things are a newly detected person if they lie within this share of the person's size, have
# this likeness of colours each, and together account for this share of the person's pixels.
_STRIDE, _SOMEWHAT_ALIKE, _ACCOUNTED = 0.5, 0.3, 0.6


def _no_colours() -> Int[np.ndarray, " bins"]:
    return colours.counts(np.empty((0, 3), np.uint8))


@dataclasses.dataclass
class _Body:
    box: Box
    mask: Mask
    seen: float = 0  # when they were last detected, or found in the foreground
    size: float = 0  # the longer side of their largest recent box
    area: float = 0  # of that box
    lost: bool = False
    well_seen: bool = False  # upright and surely detected, so that their box can be trusted
    is_real: bool = False  # Racks of clothes are often detected, but doubtfully and in the room.
    detected: float = 0  # when they last were
    questioned: bool = False  # by words, since then
    looks: int = 0
    sure_looks: int = 0
    looks_in_foreground: int = 0
    # For each colour: their pixels over all looks, the looks that had it, and if the first did.
    histogram: Int[np.ndarray, " bins"] = dataclasses.field(default_factory=_no_colours)
    looks_with: Int[np.ndarray, " bins"] = dataclasses.field(default_factory=_no_colours)
    first_looks_with: Int[np.ndarray, " bins"] = dataclasses.field(default_factory=_no_colours)
    # The things in whose place they were first detected, while these account for their pixels.
    suspects: list[Track] = dataclasses.field(default_factory=list)

    @property
    def is_certain(self) -> bool:
        return self.sure_looks > max(_CERTAIN * self.looks, 1)

    def share_in_own_colours(self, pixels: Pixels) -> float:
        """A colour that they have had only for a while is that of something they held."""
        is_own = (self.first_looks_with > 0) | (self.looks_with > self.looks / 2)
        return float(colours.counts(pixels)[is_own].sum() / max(len(pixels), 1))

    def may_own(self, box: Box, extent: Box, pixels: Pixels, now: float) -> bool:
        if not (self.is_real or self.looks_in_foreground):
            return False
        # A box may hold little of someone in view. One who has vanished owns nothing that large.
        largest = _LARGEST_ALIKE if self.seen == now else _LARGEST_PART
        if len(pixels) > largest * self.area:
            return False
        gap = geometry.gap(extent, self.box) - _MARGIN * self.size
        is_there = self.is_real and self.seen == now
        could_fit = len(pixels) <= _LARGEST_PART * self.area
        if is_there and could_fit and not self.well_seen and gap < _JOIN:
            return True
        is_beside = box[2] < self.box[0] or box[0] > self.box[2]
        if self.well_seen and is_beside and gap > 1:
            return False
        is_aside = not self.box[0] <= geometry.centre(box)[0] <= self.box[2]
        least = _OWN_ASIDE if self.well_seen and is_aside else _OWN
        is_in_reach = geometry.gap(box, self.box) < _REACH * self.size
        return is_in_reach and self.share_in_own_colours(pixels) > least


class _Part(NamedTuple):
    """A connected part of the foreground."""

    mask: Mask
    signature: Float[np.ndarray, " bins"]
    like_garment: float  # the likeness of its colours to those of the nearest known garment

    @classmethod
    def of(cls, mask: Mask, relit: Picture, garments: Sequence[Track]) -> "_Part":
        signature = colours.signature(relit[mask])
        likenesses = [float(signature @ garment.signature) for garment in garments]
        return cls(mask, signature, max(likenesses, default=0))


class Bodies:
    def __init__(self) -> None:
        self._bodies: dict[int, _Body] = {}  # by the person's number
        self._spare_numbers = itertools.count(-1, -1)

    def lost_pixels(self, time: float, like: Mask) -> Mask:
        """Returns where those whom the detector has lost were, in the frame at that time."""
        mask = np.zeros_like(like)
        for body in self._bodies.values():
            if body.lost and body.seen == time:
                mask |= body.mask
        return mask

    def dismiss(self, time: float, is_garment: Callable[[Mask], bool]) -> None:
        """Stops following doubtful people, lost at that time, whose pixels are a garment."""
        doubtful = {
            number: body
            for number, body in self._bodies.items()
            if body.lost and body.seen == time and not body.is_certain
        }
        for body in doubtful.values():
            if body.questioned or time - body.detected < _QUESTIONED_AFTER:
                continue
            # One garment often gets several boxes, all of which then follow the same pixels.
            same = [n for n, other in doubtful.items() if np.array_equal(other.mask, body.mask)]
            is_mistake = is_garment(body.mask)
            for number in same:
                doubtful[number].questioned = True
                if is_mistake:
                    self._bodies.pop(number, None)

    def update(
        self,
        people: Sequence[Person],
        spare: Mask,
        relit: Picture,
        now: float,
        garments: Sequence[Track] = (),
    ) -> None:
        """Takes in a frame. `spare` is its foreground without what shows of the `garments`."""
        detected = {person.id: person for person in people if person.detected}
        unboxed = spare & ~geometry.filled([person.box for person in detected.values()], spare)
        for number, person in detected.items():
            if number not in self._bodies:
                self._bodies[number] = _Body(person.box, geometry.filled([person.box], spare))
            body = self._bodies[number]
            if _is_left_behind(body, unboxed, relit):  # Their number has passed to someone else.
                self._bodies[next(self._spare_numbers)] = dataclasses.replace(
                    body, histogram=body.histogram.copy(), looks_with=body.looks_with.copy()
                )
                body.mask = np.zeros_like(spare)
            _observe(body, person, spare, relit, now)

        present = {person.id for person in people}
        self._bodies = {
            number: body
            for number, body in self._bodies.items()
            if number in present or _is_awaited(body, now)
        }
        lost = [
            body for number, body in self._bodies.items() if body.is_real and number not in detected
        ]
        if lost:
            joined = geometry.morphed(unboxed, cv2.MORPH_CLOSE, _JOIN)
            parts = [
                _Part.of(mask, relit, garments) for mask in geometry.parts(joined, _LEAST_PART)
            ]
            for body in lost:
                _follow(body, parts, now)

    def may_own(
        self, thing: Mask, extent: Box, relit: Picture, now: float, certain: bool = False
    ) -> bool:
        """Says whether a thing may be the part of someone, or of someone who is `certain`.

        `extent` bounds all that it adjoins.
        """
        if geometry.touches_edge(extent, thing):
            return True  # The rest of the person may be out of view.
        box, pixels = geometry.bounds(thing), relit[thing]
        owners = [body for body in self._bodies.values() if body.is_certain or not certain]
        return any(body.may_own(box, extent, pixels, now) for body in owners)

    def mistaken(
        self,
        people: Sequence[Person],
        tracks: Sequence[Track],
        foreground: Mask,
        relit: Picture,
        is_garment: Callable[[Track], bool],
    ) -> set[Track]:
        """Returns the things that prove to be someone whom the detector had not yet found."""
        mistaken: set[Track] = set()
        for person in people:
            if not person.looked_at:
                continue
            body = self._bodies[person.id]
            if body.looks == 1:
                near = geometry.grown(person.box, _STRIDE * body.size)
                body.suspects = [t for t in tracks if geometry.share_inside(t.box, near) > 0.5]
            here = geometry.window(person.box)
            body.suspects = _accounting_for(relit[here][foreground[here]], body.suspects)
            # A dress is now and then taken for a person, so one look is not enough.
            if body.is_real and body.looks > 1:
                spared = [] if body.is_certain else list(filter(is_garment, body.suspects))
                mistaken.update(set(body.suspects) - set(spared))
                body.suspects = spared
        return mistaken


def _accounting_for(pixels: Pixels, things: Sequence[Track]) -> list[Track]:
    """Returns the things that share these pixels' colours, if together they make up most."""
    histogram = colours.counts(pixels)
    signature = colours.signature_of(histogram)
    alike = [thing for thing in things if thing.signature @ signature > _SOMEWHAT_ALIKE]
    of_things = sum(thing.area * thing.signature**2 for thing in alike)
    return alike if np.minimum(histogram, of_things).sum() > _ACCOUNTED * len(pixels) else []


def _is_left_behind(body: _Body, unboxed: Mask, relit: Picture) -> bool:
    """Says whether most of a person is still where they were, and in nobody's box."""
    if not body.is_real:
        return False
    remaining = body.mask & unboxed
    if np.count_nonzero(remaining) <= np.count_nonzero(body.mask) / 2:
        return False
    return bool(colours.signature(relit[remaining]) @ colours.signature_of(body.histogram) > _ALIKE)


def _is_awaited(body: _Body, now: float) -> bool:
    at_edge = geometry.touches_edge(geometry.grown(body.box, _JOIN), body.mask)
    return body.is_real and now - body.seen <= (_AWAITED_AT_EDGE if at_edge else _AWAITED)


def _observe(body: _Body, person: Person, spare: Mask, relit: Picture, now: float) -> None:
    width, height = person.box[2:] - person.box[:2]
    body.box, body.seen, body.lost = person.box, now, False
    body.detected, body.questioned = now, False
    kept = _SHRINKS if person.looked_at else 1
    body.size = max(kept * body.size, width, height)
    body.area = max(kept * body.area, width * height)
    body.well_seen = person.probable and height > width
    if not person.looked_at:
        return
    boxed = geometry.filled([person.box], spare)
    # The sides of an upright person's box hold the room, and whatever they carry.
    middle = np.zeros_like(spare)
    middle[:, geometry.window(person.box + np.array([width, 0, -width, 0]) / 4)[1]] = True
    body.mask = spare & boxed
    if np.count_nonzero(body.mask) < _LEAST_FOREGROUND * np.count_nonzero(boxed):
        body.mask = boxed & middle
    else:
        body.looks_in_foreground += 1
    body.is_real |= person.probable or body.looks_in_foreground >= _REAL_AFTER
    own = body.mask.copy()
    if body.looks < _FIRST_LOOKS:
        own |= spare & geometry.joined_to(boxed, geometry.morphed(spare, cv2.MORPH_CLOSE, _JOIN))
    if body.well_seen:
        own &= middle
    histogram = colours.counts(relit[own])
    body.histogram += histogram
    body.looks_with += colours.common(histogram)
    body.looks += 1
    body.sure_looks += person.probable
    if body.looks <= _FIRST_LOOKS:
        body.first_looks_with = body.looks_with.copy()


def _follow(body: _Body, parts: Sequence[_Part], now: float) -> None:
    """Moves a lost person on to the foreground of their colours that adjoins where they were."""
    body.lost, body.well_seen = True, False
    own_colours = colours.signature_of(body.histogram)
    alike = [
        part.mask for part in parts if part.signature @ own_colours > max(_ALIKE, part.like_garment)
    ]
    if not alike:
        return
    around = geometry.morphed(body.mask, cv2.MORPH_DILATE, 2 * _JOIN)
    own = [part for part in alike if np.any(part & around)]
    if not own:
        return
    mask = np.logical_or.reduce(own)
    if np.count_nonzero(mask) > _LARGEST_PART * body.area:  # They have merged with something.
        mask &= body.mask
    if mask.any():
        body.mask, body.box, body.seen = mask, geometry.bounds(mask), now
