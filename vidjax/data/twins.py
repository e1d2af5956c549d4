"""Keeping the frames of one shot together, among stills that come without groups.

Likeness alone misses much of a shot in which anything moves. But frames are saved in order, so
their names tell the rest.
"""

import collections
import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import scipy.fft
from jaxtyping import Float, Int, UInt8, UInt64

from vidjax.data.examples import SPLITS, Example, natural
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnails

log = logging.getLogger(__name__)

_NEIGHBOURS, _TONES = 2, 9  # places apart by name, and levels apart in tone, within one shot
_TOLERANCES = (1, 0.5, 0.25, 0)
_LARGEST_GROUP, _MOST_DROPPED = 2 / 3, 1 / 4  # shares of a class


def perceptual_hash(thumbnail: UInt8[np.ndarray, "32 32 3"]) -> np.uint64:
    """Returns which of the 64 lowest frequencies lie above their median (Zauner, 2010)."""
    low = scipy.fft.dctn(thumbnail.mean(axis=2))[:8, :8].ravel()
    return np.packbits(low > np.median(low)).view(np.uint64)[0]


def tones(thumbnail: UInt8[np.ndarray, "32 32 3"]) -> Float[np.ndarray, "32 3"]:
    """Returns quantiles of each colour, which stay as they are when things move about."""
    return np.sort(thumbnail.reshape(-1, 3), axis=0)[16::32].astype(np.float32)


def near_copies(
    examples: Sequence[Example], others: Sequence[Example], sampler: Sampler, bits: int
) -> dict[str, Example]:
    """Returns, by id, a nearly identical still of its class among `others` for each that has one.

    Where that is true of much of a class, a fixed camera may be the cause, and none is returned.
    """
    twins: dict[str, Example] = {}
    for stills in _by_class(examples):
        known = [other for other in others if other.is_still and other.label == stills[0].label]
        if not known:
            continue
        hashes = _hashes(known, sampler)
        found = {
            still.id: known[place]
            for still, own in zip(stills, _hashes(stills, sampler), strict=True)
            for place in np.flatnonzero(_apart(hashes, own) <= bits / 2)[:1]
        }
        if len(found) <= max(_MOST_DROPPED * len(stills), 1):
            twins |= found
        else:
            log.warning(
                "%d stills of %s look just like ones on the other side of the split, and are kept. "
                "If they are frames of the same shots, the score is inflated.",
                len(found),
                stills[0].label,
            )
    return twins


def grouped(examples: Sequence[Example], sampler: Sampler, bits: int) -> list[Example]:
    """Gives one group, named after its content, to the stills of each shot."""
    names: dict[str, str] = {}
    for split in {example.split for example in examples}:
        for stills in _by_class([example for example in examples if example.split == split]):
            members = collections.defaultdict(list)
            for still, shot in zip(stills, _shots(stills, sampler, bits), strict=True):
                members[shot].append(still)
            for alike in (alike for alike in members.values() if len(alike) > 1):
                name = f"like {min(still.digest for still in alike)[:12]}"
                names |= {still.id: name for still in alike}
    return [dataclasses.replace(e, group=names.get(e.id, e.group)) for e in examples]


def turns(examples: Sequence[Example], seed: int) -> dict[str, float]:
    """Returns an order in which to hold stills out, by id: by name, from a random place on."""
    start = np.random.RandomState(seed).uniform()
    return {
        still.id: (place / len(stills) - start) % 1
        for stills in _by_class(examples)
        for place, still in enumerate(stills)
    }


def _by_class(examples: Sequence[Example]) -> list[list[Example]]:
    """Returns each class's stills without a group, in the order of their names."""
    classes = collections.defaultdict(list)
    for example in examples:
        if example.is_still and not example.group:
            classes[example.label].append(example)
    return [sorted(stills, key=lambda still: natural(still.id)) for stills in classes.values()]


def _shots(stills: Sequence[Example], sampler: Sampler, bits: int) -> Int[np.ndarray, " stills"]:
    """Numbers the shots of one class, as tolerantly as leaves it fit to be split.

    From a fixed camera all stills are alike. Those are then split by their names alone.
    """
    hashes = _hashes(stills, sampler)
    colours = np.array([tones(thumbnails(still, sampler)[0]) for still in stills])
    for tolerance in _TOLERANCES:
        shots = _linked(hashes, colours, tolerance * bits, tolerance * _TONES)
        sizes = np.unique(shots, return_counts=True)[1]
        if stills[0].split in SPLITS[1:] or (
            len(sizes) >= len(SPLITS) and sizes.max() <= _LARGEST_GROUP * len(stills)
        ):
            return shots
    return np.arange(len(stills))


def _linked(
    hashes: UInt64[np.ndarray, " stills"],
    colours: Float[np.ndarray, "stills 32 3"],
    bits: float,
    levels: float,
) -> Int[np.ndarray, " stills"]:
    """Joins stills with like hashes, and neighbours with like tones. A twin's twin joins too."""
    # Not a DisjointSet: from a fixed camera, every pair would have to be merged in Python.
    shots = np.arange(len(hashes))
    for place in range(1, len(hashes)):
        alike, near = _apart(hashes[:place], hashes[place]) <= bits, max(place - _NEIGHBOURS, 0)
        alike[near:] |= np.abs(colours[near:place] - colours[place]).mean(axis=(1, 2)) <= levels
        if len(joined := np.unique(shots[:place][alike])):
            shots[place] = joined[0]
            shots[np.isin(shots, joined[1:])] = joined[0]
    return shots


def _hashes(stills: Sequence[Example], sampler: Sampler) -> UInt64[np.ndarray, " stills"]:
    return np.array([perceptual_hash(thumbnails(still, sampler)[0]) for still in stills])


def _apart(hashes: UInt64[np.ndarray, " stills"], one: np.uint64) -> UInt8[np.ndarray, " stills"]:
    return np.bitwise_count(hashes ^ one)
