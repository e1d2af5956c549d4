"""The default method: things are followed over time, and must earn the name of garment."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from ml_collections import ConfigDict

from vidjax.apps.garments import background, blobs, colours, geometry
from vidjax.apps.garments.blobs import Blob
from vidjax.apps.garments.bodies import Bodies
from vidjax.apps.garments.geometry import SIDE, Mask, View
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.tracks import Finding, Rest, Track, WarmUp
from vidjax.apps.garments.words import Closeup, Words
from vidjax.video.footage import Picture

_PERSON_MARGIN = 0.04  # of their height
_TO_ABSORB = 0.25  # of the background's memory
_SETTLES, _DOUBTED = 0.5, 0.4  # seconds: still, to be at rest; unseen, to be dropped unconfirmed
_APART = 0.2  # seconds for which a garment must be seen to be nobody's part
_PLAINLY = 0.9  # the probability of a garment at which words overrule a doubtful detection
_LEAST_VISIBLE, _MOST_BARE = 0.25, 0.12
_ALIKE, _SAME = 0.6, 0.9  # likenesses of colours


class TrackedMethod:
    def __init__(self, warm_up: WarmUp, counter: Mask, config: ConfigDict, words: Words | None):
        self.background = background.Steady([frame.pixels for frame in warm_up], config.background)
        # Where someone stood during the warm-up, the room has yet to be seen for so long.
        hidden = np.mean([_worn(frame.people, counter) for frame in warm_up], axis=0) > 0.4
        self._unseen = hidden * (_TO_ABSORB * config.background.memory)
        self._counter, self._config = counter, config.garment
        self._words = words
        self._least = config.garment.min_area * SIDE**2
        self._tracks: list[Track] = []
        self._before = warm_up[-1].time  # the previous frame's, which at a low rate is long ago
        self._bodies = Bodies()
        for time, pixels, people in warm_up:
            relit = self.background.relit(pixels)
            # So few frames are kept that each has to stand for a look.
            looked_at = [person._replace(looked_at=person.detected) for person in people]
            self._bodies.update(looked_at, self.background.foreground(relit), relit, time)

    def step(self, view: View, people: Sequence[Person]) -> Finding:
        now, seconds = view.frame.start, view.frame.end - view.frame.start
        relit = self.background.relit(view.pixels)
        foreground = self.background.foreground(relit)
        self._bodies.dismiss(self._before, lambda mask: self._hides_a_garment(mask, view, relit))
        lost = self._bodies.lost_pixels(self._before, foreground)
        lost &= self._unseen <= 0  # There the foreground may be the place that they have left.
        worn = _worn(people, foreground) | geometry.morphed(lost, cv2.MORPH_DILATE, 5)

        at_rest, lying = self._at_rest(relit, foreground, now)
        found = {track: geometry.bounds(visible) for track, visible in at_rest.items()}
        free = foreground & self._counter & ~lying
        for track in found:
            free &= ~_uncover(track, relit, free & ~lost)
        barred, gap = worn | (self._unseen > 0), self._config.gap * SIDE
        things = blobs.find(free, barred, lying, relit, self.background.room, gap, self._least)
        pairs = self._assigned(things, now)
        free &= ~np.any([blob.mask for blob in pairs.values()], axis=0)
        for track in self._tracks:
            blob = None if track in pairs else self._among_people(track, free, people, relit, now)
            if blob:
                pairs[track] = blob
        kept = lying.copy()
        for track, blob in pairs.items():
            if track.is_garment and np.count_nonzero(blob.mask) >= self._least:
                # Its own colours make up for an outline that is faint where it lies.
                blob = blob._replace(solid=blob.solid or _like_whole(track, blob) > _SAME)
            self._update(track, blob, view, relit, foreground)
            if track.evidence or not track.confirmed:
                found[track] = blob.box
            kept |= blob.mask & (blob.solid or (track.confirmed and track.evidence > 0))
        for track in self._tracks:
            if track.rest:
                kept |= track.rest.mask

        shown = {track: blob.mask for track, blob in pairs.items()} | at_rest
        mistaken = self._tell_from_people(shown, people, view, relit, foreground, worn)

        kept = worn | geometry.morphed(kept, cv2.MORPH_DILATE, 5)
        self._unseen -= seconds * ~kept
        self.background.learn(relit, foreground, kept, seconds)
        self._before = now
        return Finding(found, foreground, mistaken)

    def _tell_from_people(
        self,
        shown: Mapping[Track, Mask],
        people: Sequence[Person],
        view: View,
        relit: Picture,
        foreground: Mask,
        worn: Mask,
    ) -> set[Track]:
        """Promotes things that are nobody's part, and drops and returns those that are people."""
        now, seconds = view.frame.start, view.frame.end - view.frame.start
        spare = foreground.copy()
        for track, mask in shown.items():
            if track.apart >= _APART:
                spare &= ~geometry.morphed(mask, cv2.MORPH_DILATE, 7)
        garments = [track for track in self._tracks if track.is_garment]
        self._bodies.update(people, spare, relit, now, garments)

        for track, mask in shown.items():
            if track.is_garment or not track.evidence:
                continue
            if track.apart < _APART:
                loose = geometry.morphed((spare & ~worn) | mask, cv2.MORPH_CLOSE, 3)
                extent = geometry.bounds(geometry.joined_to(mask, loose))
                may_be_part = self._bodies.may_own(mask, extent, relit, now)
                if may_be_part and not self._bodies.may_own(mask, extent, relit, now, certain=True):
                    may_be_part = not self._is_plainly_a_garment(track)
                track.apart = max(track.apart + (-seconds if may_be_part else seconds), 0)
            track.is_garment = track.confirmed and track.apart >= _APART

        mistaken = self._bodies.mistaken(
            people, self._tracks, foreground, relit, self._is_plainly_a_garment
        )
        self._tracks = [track for track in self._tracks if track not in mistaken]
        return mistaken

    def _is_plainly_a_garment(self, track: Track) -> bool:
        if self._words is None or not track.pictured:
            return False
        return track.judged(self._words).probability >= _PLAINLY

    def _hides_a_garment(self, mask: Mask, view: View, relit: Picture) -> bool:
        if self._words is None or np.count_nonzero(mask) < self._least:
            return False
        closeup = Closeup.of(view, mask, relit, self.background.room)
        return self._words.judge(closeup).probability >= _PLAINLY

    def _at_rest(
        self, relit: Picture, foreground: Mask, now: float
    ) -> tuple[dict[Track, Mask], Mask]:
        """Returns what shows of the things at rest, and wakes those where the room shows."""
        found, lying = {}, np.zeros_like(foreground)
        for track in self._tracks:
            rest = track.rest
            if rest is None:
                continue
            whole = np.count_nonzero(rest.mask)
            if np.count_nonzero(rest.mask & ~foreground) > _MOST_BARE * whole:
                track.rest = track.anchor = None
                continue
            visible, track.seen = rest.visible(relit), now
            lying |= geometry.morphed(visible, cv2.MORPH_DILATE, 5)
            if np.count_nonzero(visible) >= max(_LEAST_VISIBLE * whole, 1):
                found[track] = visible
                track.score = track.evidence / self._config.confirm * visible.sum() / whole
        return found, lying

    def _assigned(self, things: Sequence[Blob], now: float) -> dict[Track, Blob]:
        """Pairs blobs with moving tracks, likeliest first. One left over starts a track."""
        self._tracks = [
            track
            for track in self._tracks
            if track.seen == self._before
            or now - track.seen <= (self._config.forget if track.confirmed else _DOUBTED)
        ]
        offers = [
            (_affinity(track, blob, now), track, place)
            for track in self._tracks
            for place, blob in enumerate(things)
            if not track.rest
        ]
        pairs: dict[int, Track] = {}
        for affinity, track, place in sorted(offers, key=lambda offer: -offer[0]):
            if affinity > 0 and place not in pairs and track not in pairs.values():
                pairs[place] = track
        for place, blob in enumerate(things):
            if place not in pairs:
                pairs[place] = Track(blob.box, now, blob.signature)
                self._tracks.append(pairs[place])
        return {track: things[place] for place, track in pairs.items()}

    def _among_people(
        self, track: Track, free: Mask, people: Sequence[Person], relit: Picture, now: float
    ) -> Blob | None:
        """Finds by its colours a thing that was seen whole, and has gone into someone's box."""
        if track.rest or track.sample is None or track.evidence < _DOUBTED / 2:
            return None
        reach = geometry.grown(track.box, SIDE * _reach(now - track.seen) + 10)
        near = geometry.filled([reach], free)
        alike = colours.likelier(relit, track.sample, relit[free & ~near]) & free & near
        closed = geometry.morphed(blobs.mostly(alike), cv2.MORPH_CLOSE, 5)
        parts = geometry.parts(closed, self._least / 2)
        if not parts:
            return None
        mask = max(parts, key=np.count_nonzero)
        box = geometry.bounds(mask)
        hosts = [geometry.area(p.box) for p in people if geometry.gap(p.box, box) == 0]
        signature = colours.signature(relit[mask])
        # What fills much of a person's box is the person.
        if geometry.area(box) < 0.35 * max(hosts, default=0) and signature @ track.signature > 0.8:
            return Blob(mask, box, signature, solid=True, whole=False)
        return None

    def _update(
        self, track: Track, blob: Blob, view: View, relit: Picture, foreground: Mask
    ) -> None:
        now, seconds = view.frame.start, view.frame.end - view.frame.start
        if now > track.seen:
            moved = (geometry.centre(blob.box) - geometry.centre(track.box)) / (now - track.seen)
            track.velocity += min(4 * seconds, 1) * (moved - track.velocity)
        track.box, track.seen = blob.box, now
        evidence = track.evidence + min(seconds, _DOUBTED) * (1 if blob.solid else -1)
        track.evidence = min(max(evidence, 0), self._config.confirm)
        track.confirmed |= blob.solid and track.evidence >= self._config.confirm
        track.score = track.evidence / self._config.confirm
        if blob.solid:
            track.signature, track.area = blob.signature, int(np.count_nonzero(blob.mask))
            track.sample = relit[blob.mask] if blob.whole else track.sample
        if track.anchor is None or np.abs(track.anchor[0] - blob.box).max() > 2:
            track.anchor = blob.box, now
        if track.confirmed:
            if now - track.anchor[1] >= _SETTLES and blob.solid:
                track.rest, track.velocity = Rest(blob.mask & foreground, relit.copy()), np.zeros(2)
            track.picture(view, relit, blob.mask, self.background.room)


def _worn(people: Sequence[Person], like: Mask) -> Mask:
    margins = [1 + _PERSON_MARGIN * (person.box[3] - person.box[1]) for person in people]
    return geometry.filled(map(geometry.grown, [person.box for person in people], margins), like)


def _reach(seconds: float) -> float:
    """Returns how far a garment may go in that time, as a share of the frame."""
    return 0.02 + 0.4 * seconds


def _uncover(track: Track, relit: Picture, free: Mask) -> Mask:
    """Adds to a garment at rest what was hidden when it was laid down, and returns that."""
    rest = track.rest
    assert rest is not None
    if not (geometry.morphed(rest.mask, cv2.MORPH_DILATE, 9) & free).any():
        return np.zeros_like(free)
    seam = geometry.morphed(rest.mask, cv2.MORPH_DILATE, 5)
    pixels = np.where(rest.mask[..., None], rest.pixels, relit)
    more = blobs.continued(rest.mask, free | seam, pixels) & ~rest.mask
    if np.count_nonzero(more & free) < 0.1 * np.count_nonzero(rest.mask):
        return np.zeros_like(free)
    rest.mask[more], rest.pixels[more] = True, relit[more]
    track.box = geometry.bounds(rest.mask)
    return more


def _like_whole(track: Track, blob: Blob) -> float:
    """Compares a blob's colours with a thing's from before anyone passed in front of it."""
    return 0 if track.sample is None else float(colours.signature(track.sample) @ blob.signature)


def _affinity(track: Track, blob: Blob, now: float) -> float:
    """Is above 0 if the blob can be the track: where it should be, or near and of its colours."""
    away = now - track.seen
    expected = track.box + np.tile(track.velocity * min(away, 0.5), 2)
    overlap = geometry.iou(expected, blob.box).item()
    likeness = max(float(track.signature @ blob.signature), _like_whole(track, blob))
    reachable = geometry.gap(track.box, blob.box) < SIDE * _reach(away)
    if overlap > 0.5 or (reachable and likeness > (_ALIKE if away < _DOUBTED else 0.8)):
        return overlap + likeness + track.confirmed
    return 0
