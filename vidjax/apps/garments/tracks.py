"""What is known of one thing in the picture, which may prove to be a garment."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from vidjax.apps.garments import colours, geometry
from vidjax.apps.garments.colours import Pixels
from vidjax.apps.garments.geometry import Box, Mask, View
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.pictures import Cutout
from vidjax.apps.garments.words import Closeup, Verdict, Words
from vidjax.video.footage import Picture

# A view at rest is worth so many in motion: it is sharp, and things merge as they pass each other.
_AT_REST = 3


class WarmUpFrame(NamedTuple):
    time: float
    pixels: Picture  # reduced
    people: Sequence[Person]


WarmUp = Sequence[WarmUpFrame]


class Rest(NamedTuple):
    """How a garment looks where it lies."""

    mask: Mask
    pixels: Picture

    def visible(self, relit: Picture) -> Mask:
        """Returns where a frame still shows it, if perhaps in shadow."""
        here, visible = geometry.window(geometry.bounds(self.mask)), np.zeros_like(self.mask)
        close = cv2.absdiff(relit[here], self.pixels[here]) < 18 + self.pixels[here] // 4
        visible[here] = close.all(axis=2) & self.mask[here]
        return geometry.morphed(visible, cv2.MORPH_OPEN, 3)


@dataclasses.dataclass(eq=False)
class Track:
    box: Box
    seen: float
    signature: Float[np.ndarray, " bins"]
    area: int = 0  # its pixels when the signature was taken
    velocity: Float[np.ndarray, " 2"] = dataclasses.field(default_factory=lambda: np.zeros(2))
    evidence: float = 0  # seconds for which it has looked like a garment
    sample: Pixels | None = None  # from when it was last seen whole
    score: float = 0  # how much it looks like a garment in the latest frame, from 0 to 1
    confirmed: bool = False  # It is a thing, and not light or shadow.
    apart: float = 0  # seconds for which it has been seen to be nobody's part
    is_garment: bool = False  # as far as can be told without words
    anchor: tuple[Box, float] | None = None  # where it has stayed, and since when
    rest: Rest | None = None
    pictured: int = 0  # the worth of the best view so far, in pixels
    colours: list[str] = dataclasses.field(default_factory=list)
    cutout: Cutout | None = None
    closeup: Closeup | None = None  # the best view, until it has been judged
    verdict: Verdict | None = None

    def picture(self, view: View, relit: Picture, mask: Mask, room: Picture | None = None) -> None:
        """Keeps this view if it is clearly the best. Words can judge it only against a `room`."""
        worth = int(np.count_nonzero(mask)) * (_AT_REST if self.rest else 1)
        if worth > 1.2 * self.pictured:
            self.pictured = worth
            self.colours = colours.main_colours(relit[mask])
            self.cutout = Cutout.of(view, mask)
            self.closeup = None if room is None else Closeup.of(view, mask, relit, room)

    def judged(self, words: Words) -> Verdict:
        """Returns the verdict on the view that has looked most like a garment."""
        if self.closeup is not None:
            latest, self.closeup = words.judge(self.closeup), None
            self.verdict = max(latest, self.verdict or latest)
        assert self.verdict is not None, "Only a confirmed thing has been pictured."
        return self.verdict


class Finding(NamedTuple):
    """What a method makes of one frame."""

    boxes: dict[Track, Box]
    foreground: Mask
    mistaken: Collection[Track] = ()  # things that have proved to be people
