"""Asking SigLIP what a thing looks like: a garment of some kind, or something else."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.special import softmax

from vidjax.apps.garments import colours, geometry
from vidjax.apps.garments.geometry import Mask, View
from vidjax.models import arrays, precision, text, weights
from vidjax.video import resize
from vidjax.video.footage import Picture

Features = Float[np.ndarray, " features"]

BACKBONE = "siglip-base"
CLOTH = "cloth"  # the kind of what is folded or spread out, and shows no cut
_CLOTHS = ("piece of cloth", "piece of plain fabric", "piece of patterned fabric", "folded garment")
_SENTENCE = "a photo of a {}."
_MARGIN = 0.12  # around a thing, as a share of its size
_LIKE_THE_ROOM = 0.8  # the likeness of colours from which a thing may be the room's own
_BORDER, _BACKDROP = 128, 200  # greys


class Closeup(NamedTuple):
    """A thing and a little of its surroundings, in the video's own pixels."""

    pixels: Picture
    mask: Mask
    is_like_the_room: bool  # It has the colours that the room had there.

    @classmethod
    def of(cls, view: View, mask: Mask, relit: Picture, room: Picture) -> "Closeup":
        box = geometry.bounds(mask)
        box = np.round(geometry.grown(box, _MARGIN * (box[2:] - box[:2]).max()))
        here = geometry.window(box)
        likeness = colours.signature(relit[mask]) @ colours.signature(room[here].reshape(-1, 3))
        pixels = view.crop(box)
        return cls(pixels, geometry.fitted(mask[here], pixels), bool(likeness > _LIKE_THE_ROOM))


class Verdict(NamedTuple):
    probability: float  # of being a garment
    kind: str  # the likeliest, if it is a garment
    otherwise: str  # and if it is not


class Words(NamedTuple):
    """What the rest of the method asks of a model that knows words."""

    embed: Callable[[Picture], Features]  # as a unit vector
    judge: Callable[[Closeup], Verdict]


def load_words(config: ConfigDict) -> Words:
    """Takes the config's `words` keys."""
    matcher = text.load(BACKBONE, config.weights)
    names = [*config.kinds, *_CLOTHS, *config.others]
    # A matcher of its own frees the text tower afterwards, which is 400 MB.
    sentences = text.load(BACKBONE, config.weights).embed_text(list(map(_SENTENCE.format, names)))
    embed = _embedder(weights.resolve(BACKBONE, config.weights))

    def judge(closeup: Closeup) -> Verdict:
        # Its surroundings show a curtain or a person for what it is. Alone, it is not confused
        # with what it lies on.
        alone = np.where(closeup.mask[..., None], closeup.pixels, np.uint8(_BACKDROP))
        pictures = [_squared(closeup.pixels, _BORDER), _squared(alone, _BACKDROP)]
        stills = np.array([[embed(picture)] for picture in pictures])
        logits = matcher.logits(stills, sentences).mean(axis=0)
        return verdict(logits, config.kinds, config.others, closeup.is_like_the_room)

    return Words(embed, judge)


def verdict(
    logits: Float[np.ndarray, " sentences"],
    kinds: Sequence[str],
    others: Sequence[str],
    is_like_the_room: bool,
) -> Verdict:
    """Takes the logits of the kinds, of cloth, and of the other things, in that order."""
    of_kinds, of_cloth, of_others = np.split(softmax(logits), [len(kinds), -len(others)])
    kind, otherwise = kinds[int(of_kinds.argmax())], others[int(of_others.argmax())]
    if is_like_the_room:  # A mat or a curtain that has moved is cloth too.
        return Verdict(float(of_kinds.sum()), kind, otherwise)
    if of_cloth.sum() >= of_kinds.sum():
        kind = CLOTH
    return Verdict(float(of_kinds.sum() + of_cloth.sum()), kind, otherwise)


def _embedder(tower: weights.Weights) -> Callable[[Picture], Features]:
    """Things turn up one at a time, which the batches of `load_backbone` would pad eightfold."""
    backbone = tower.build()
    size, interpolation = backbone.input_size, backbone.interpolation
    skeleton, values = arrays.split(backbone)
    values = jax.device_put(values)
    forward = jax.jit(lambda values, picture: skeleton.fill(values)(picture[None])[0])

    def embed(picture: Picture) -> Features:
        with precision.products_in("float32"):
            features = np.asarray(forward(values, resize.scaled(picture, size, interpolation)))
        return features / np.linalg.norm(features)

    return embed


def _squared(pixels: Picture, grey: int) -> Picture:
    spare = [max(pixels.shape[:2]) - side for side in pixels.shape[:2]]
    margins = [(extra // 2, extra - extra // 2) for extra in spare]
    return np.pad(pixels, [*margins, (0, 0)], constant_values=grey)
