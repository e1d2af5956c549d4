"""Grouping stills that are nearly the same, such as neighbouring frames of one shot."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.fft
from jaxtyping import UInt8
from scipy.cluster.hierarchy import DisjointSet

from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.data.survey import thumbnails


def perceptual_hash(thumbnail: UInt8[np.ndarray, "32 32 3"]) -> np.uint64:
    """Returns which of the 64 lowest frequencies lie above their median (Zauner, 2010)."""
    low = scipy.fft.dctn(thumbnail.mean(axis=2))[:8, :8].ravel()
    return np.packbits(low > np.median(low)).view(np.uint64)[0]


def grouped(examples: Sequence[Example], sampler: Sampler, bits: int) -> list[Example]:
    """Gives one group to the stills without one whose hashes differ in at most so many bits.

    A twin's twin is in the group too. It is named after its content.
    """
    stills = {e.digest: e for e in examples if e.is_still and not e.group}
    digests = list(stills)
    hashes = np.array([perceptual_hash(thumbnails(e, sampler)[0]) for e in stills.values()])
    sets = DisjointSet(digests)
    for place, digest in enumerate(digests):
        for other in np.flatnonzero(np.bitwise_count(hashes[:place] ^ hashes[place]) <= bits):
            sets.merge(digest, digests[other])
    names = {d: f"like {min(s)[:12]}" for s in sets.subsets() if len(s) > 1 for d in s}
    return [dataclasses.replace(e, group=e.group or names.get(e.digest, "")) for e in examples]
