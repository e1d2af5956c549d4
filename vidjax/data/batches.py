"""Clips and their features, alone or in padded, masked batches."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8

Tree = TypeVar("Tree")


class Clips(NamedTuple):
    """Frames at a model's size. A still is a clip of one frame."""

    frames: UInt8[Any, "*clips frames height width 3"]
    mask: Bool[Any, "*clips frames"]  # True on real frames, which come before the padding
    times: Float[Any, "*clips frames"]  # in seconds since the clip's start


class Features(NamedTuple):
    """What a backbone makes of clips. One that reads whole clips may merge frames into moments."""

    values: Shaped[Any, "..."]  # [*clips, moments, ...]
    mask: Bool[Any, "*clips moments"]
    times: Float[Any, "*clips moments"]


class UnlabelledDomain(NamedTuple):
    features: Features
    weight: float  # of the gap between the domains, in the loss


class Batch(NamedTuple):
    """What one step of training reads. A row of padding has a mask that is False throughout."""

    features: Features
    targets: Shaped[Any, "..."]  # as the task encodes them
    weights: Float[Any, " *clips"]  # of each clip's loss
    unlabelled_domain: UnlabelledDomain | None = None


jax.export.register_namedtuple_serialization(Clips, serialized_name="vidjax.Clips")


def collate(rows: Iterable[Tree], count: int, row_spec: Tree) -> Tree:
    """Stacks rows into a batch of one fixed shape, so that a model compiles only once.

    `row_spec` has the shapes and types of a row that lacks no frame. Zeros fill what is missing,
    which also sets the masks to False there.
    """
    batch = jax.tree.map(lambda spec: np.zeros((count, *spec.shape), spec.dtype), row_spec)
    batch_arrays = jax.tree.leaves(batch)
    for number, row in enumerate(rows):
        for stacked, array in zip(batch_arrays, jax.tree.leaves(row), strict=True):
            stacked[number, *map(slice, np.shape(array))] = array
    return batch


def spec_of(tree: Tree) -> Tree:
    """Returns the shapes and types of a tree's arrays."""
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), tree)


def with_length(clip_spec: Tree, length: int) -> Tree:
    """Returns the shapes and types of one clip's arrays, with so many frames or moments."""
    return jax.tree.map(lambda part: part.update(shape=(length, *part.shape[1:])), clip_spec)


def count_bytes(tree: Any) -> int:
    return sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(tree))
