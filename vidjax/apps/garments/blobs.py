"""The things in one frame's foreground."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from vidjax.apps.garments import colours, geometry
from vidjax.apps.garments.geometry import Box, Mask
from vidjax.video.footage import Picture


class Blob(NamedTuple):
    mask: Mask
    box: Box
    signature: Float[np.ndarray, " bins"]
    solid: bool  # a thing that has arrived, and not light, shadow or a place left empty
    whole: bool  # clear of people and of the frame's edges


def find(
    free: Mask, worn: Mask, lying: Mask, relit: Picture, room: Picture, gap: float, least: float
) -> list[Blob]:
    """Takes all colours together, and closes gaps, so that stripes and prints stay one thing.

    A blob starts in the `free` foreground outside people's boxes, which are `worn`.
    """
    closed = geometry.morphed(free & ~worn, cv2.MORPH_CLOSE, gap) & ~worn & ~lying
    blobs, claimed = [], np.zeros_like(free)
    for mask in sorted(geometry.parts(closed, least / 4), key=np.count_nonzero, reverse=True):
        if (mask & claimed).any():
            continue
        touches = (geometry.morphed(mask, cv2.MORPH_DILATE, 3) & worn).any()
        if touches:
            mask = continued(mask, free & ~claimed, relit)
        claimed |= mask
        beside = geometry.morphed(worn & free & ~mask, cv2.MORPH_OPEN, 5) | lying
        solid = bool(np.count_nonzero(mask) >= least and _is_solid(mask, beside, relit, room))
        box = geometry.bounds(mask)
        whole = not touches and not geometry.touches_edge(box, mask)
        blobs.append(Blob(mask, box, colours.signature(relit[mask]), solid, whole))
    return blobs


def continued(mask: Mask, among: Mask, relit: Picture) -> Mask:
    """Returns a thing with what adjoins it in its own colours, such as its part before a person."""
    box = geometry.bounds(mask)
    here = geometry.window(geometry.grown(box, (box[2:] - box[:2]).max()))
    rest = among & ~geometry.filled([geometry.grown(box, (box[2:] - box[:2]).max() / 2)], among)
    alike = colours.likelier(relit[here], relit[mask], relit[rest]) & among[here]
    joined = np.zeros_like(mask)
    joined[here] = mask[here] | geometry.morphed(mostly(alike | mask[here]), cv2.MORPH_CLOSE, 7)
    return max(geometry.parts(joined, 1), key=lambda part: np.count_nonzero(part & mask)) | mask


def mostly(mask: Mask) -> Mask:
    return cv2.blur(mask * np.float32(1), (5, 5)) > 0.6


def _is_solid(mask: Mask, taken: Mask, now: Picture, room: Picture) -> bool:
    """Says whether the outline is sharp, and is in this frame more than in the room."""
    here = geometry.window(geometry.grown(geometry.bounds(mask), 4))
    mask, now, room = mask[here].copy(), now[here], room[here]
    rim = mask & ~geometry.morphed(mask, cv2.MORPH_ERODE, 3)
    outline = rim & ~geometry.morphed(taken[here].copy(), cv2.MORPH_DILATE, 5)
    if np.count_nonzero(outline) < max(0.4 * np.count_nonzero(rim), 1):
        return False
    change = cv2.absdiff(now, room)
    of_change, of_now, of_room = (_edges(pixels)[outline] for pixels in (change, now, room))
    sharp = np.median(of_change) > 0.6 * np.median(change[mask].max(axis=1))
    # Light stops at the room's own edges, where a thing makes new ones.
    return bool(
        sharp and of_change.mean() > 0.6 * of_room.mean() and of_now.mean() > of_room.mean()
    )


def _edges(pixels: Picture) -> UInt8[np.ndarray, "height width"]:
    return cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=2)
