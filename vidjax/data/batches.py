"""Padded, masked batches of clips."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8


class Frames(NamedTuple):
    pixels: UInt8[Any, "... frames height width 3"]
    times: Float[Any, "... frames"]  # in seconds


# What a model takes for one clip: a backbone's features [frames, features], or Frames.
Inputs = Any


class Batch(NamedTuple):
    inputs: Inputs  # with clips on a new first axis
    mask: Bool[np.ndarray, "clips frames"]  # False on padding; a row of padding is False throughout
    labels: Int[np.ndarray, " clips"]


def collate(clips: Iterable[tuple[Inputs, int]], rows: int, whole_clip: Inputs) -> Batch:
    """Returns (clip, label) pairs as a batch of one fixed shape, which so compiles only once.

    `whole_clip` has the shapes and types of a clip that lacks no frame.
    """
    inputs = jax.tree.map(lambda part: np.zeros((rows, *part.shape), part.dtype), whole_clip)
    parts = jax.tree.leaves(inputs)
    batch = Batch(inputs, np.zeros(parts[0].shape[:2], bool), np.zeros(rows, np.int32))
    for row, (clip, label) in enumerate(clips):
        for part, values in zip(parts, jax.tree.leaves(clip), strict=True):
            part[row, : len(values)] = values
        batch.mask[row, : len(values)] = True
        batch.labels[row] = label
    return batch
