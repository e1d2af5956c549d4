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
from vidjax.video.footage import Picture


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
    is_garment: bool = False
    anchor: tuple[Box, float] | None = None  # where it has stayed, and since when
    rest: Rest | None = None
    pictured: int = 0  # its pixels in the best view so far
    colours: list[str] = dataclasses.field(default_factory=list)
    cutout: Cutout | None = None

    def picture(self, view: View, relit: Picture, mask: Mask) -> None:
        """Keeps this view if it is clearly the fullest."""
        count = int(np.count_nonzero(mask))
        if count > 1.2 * self.pictured:
            self.pictured = count
            self.colours = colours.main_colours(relit[mask])
            self.cutout = Cutout.of(view, mask)


class Finding(NamedTuple):
    """What a method makes of one frame."""

    boxes: dict[Track, Box]
    foreground: Mask
    mistaken: Collection[Track] = ()  # things that have proved to be people
