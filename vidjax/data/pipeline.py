"""The Grain pipeline. It is handed its source: files, records, arrays or cached features."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import grain
import numpy as np

A = TypeVar("A")
B = TypeVar("B")


class Draw(NamedTuple):
    """One row of a batch."""

    index: int  # type: ignore[assignment]  # of the example
    view: int = 0  # 0 is the clean one, and the others are augmented


def in_order(count: int, batch_size: int) -> grain.MapDataset:
    """Returns batches of draws that hold every example once, unaugmented."""
    return grain.MapDataset.range(count).map(Draw).batch(batch_size, batch_fn=list)


def shuffled(count: int, views: int, batch_size: int, seed: int, epochs: int) -> grain.MapDataset:
    """Returns batches of draws that hold every example once an epoch, in a view drawn anew."""
    return _epoch(count, views, seed).batch(batch_size, batch_fn=list).repeat(epochs)


def full_batches(
    count: int, views: int, batch_size: int, seed: int, steps: int
) -> grain.MapDataset:
    """Returns so many shuffled batches, which run across the ends of epochs."""
    epochs = math.ceil(steps * batch_size / count)
    return _epoch(count, views, seed).repeat(epochs).batch(batch_size, batch_fn=list)[:steps]


def _epoch(count: int, views: int, seed: int) -> grain.MapDataset:
    def draw(index: int, random: np.random.Generator) -> Draw:
        return Draw(index, int(random.integers(1 + views)))

    return grain.MapDataset.range(count).seed(seed).shuffle().random_map(draw)


def lazily(read: Callable[[A], B], source: Sequence[A]) -> Sequence[B]:
    """Returns a sequence that reads each item of `source` when it is asked for."""
    return grain.MapDataset.source(source).map(read)


def prefetched(read: Callable[[A], B], source: Sequence[A], threads: int) -> Iterator[B]:
    """Yields the items of `source` in order, read on threads that work only a few items ahead."""
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(grain.MapDataset.source(source).map(read).to_iter_dataset(options))
