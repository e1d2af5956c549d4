"""What is known of one thing in the picture, which may prove to be a garment."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from vidjax.apps.garments import colours, geometry
from vidjax.apps.garments.colours import Pixels
from vidjax.apps.garments.geometry import Box, Mask, View
from vidjax.apps.garments.people import Person
from vidjax.video.footage import Picture

THUMBNAIL = 160

WarmUp = Sequence[tuple[Picture, Sequence[Person]]]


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
    velocity: Float[np.ndarray, " 2"] = dataclasses.field(default_factory=lambda: np.zeros(2))
    evidence: float = 0  # seconds for which it has looked like a garment
    sample: Pixels | None = None  # from when it was last seen whole
    confirmed: bool = False
    anchor: tuple[Box, float] | None = None  # where it has stayed, and since when
    rest: Rest | None = None
    pictured: int = 0  # its pixels in the best view so far
    colours: list[str] = dataclasses.field(default_factory=list)
    thumbnail: Picture | None = None

    def picture(self, view: View, relit: Picture, mask: Mask) -> None:
        """Keeps this view if it is clearly the fullest. Nothing but the garment is in it."""
        if (count := int(np.count_nonzero(mask))) <= 1.2 * self.pictured:
            return
        self.pictured, self.colours = count, colours.main_colours(relit[mask])
        box = geometry.bounds(mask)
        crop = view.frame.rgb(None)[geometry.window(geometry.grown(box * view.scale, 0.5))]
        size = (
            np.ceil(np.array(crop.shape[1::-1]) * THUMBNAIL / max(crop.shape[:2]))
            .astype(int)
            .tolist()
        )
        inside = cv2.resize(mask[geometry.window(box)] * np.float32(1), size)[..., None] > 0.5
        self.thumbnail = np.where(inside, cv2.resize(crop, size), 240).astype(np.uint8)


class Finding(NamedTuple):
    """What a method makes of one frame."""

    boxes: dict[Track, Box]
    foreground: Mask
