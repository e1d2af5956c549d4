"""Padded, masked batches of clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Batch(NamedTuple):
    inputs: Float[np.ndarray, "clips frames ..."]
    mask: Bool[np.ndarray, "clips frames"]  # False on padding; a row of padding is False throughout
    labels: Int[np.ndarray, " clips"]


def collate(
    clips: Sequence[tuple[np.ndarray, int]],
    rows: int,
    num_frames: int,
    frame_shape: tuple[int, ...],
) -> Batch:
    """Returns (clip, label) pairs as a batch of one fixed shape, which so compiles only once."""
    batch = Batch(
        np.zeros((rows, num_frames, *frame_shape), np.float32),
        np.zeros((rows, num_frames), bool),
        np.zeros(rows, np.int32),
    )
    for row, (clip, label) in enumerate(clips):
        batch.inputs[row, : len(clip)] = clip
        batch.mask[row, : len(clip)] = True
        batch.labels[row] = label
    return batch
