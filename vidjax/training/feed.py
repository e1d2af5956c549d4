"""The Grain pipeline from stored clips to batches on the devices."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grain
import jax
import numpy as np
from jaxtyping import Array, Int

from vidjax.base import parallel
from vidjax.data.batches import Batch, Inputs, collate
from vidjax.training import sharding

# A batch, in parts that CPU cores work on side by side, and an accelerator in turn.
Slices = list[Batch]
Choice = tuple[int, int]  # an example's place, and a view of it

_READING = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)
_SLICE_VALUES = 2_500_000
_CPU_HOLDS_BYTES = 512 << 20


@dataclasses.dataclass(frozen=True)
class Feed:
    """Clips are held on the devices if they fit there, and otherwise stream from disk."""

    examples: Sequence[Any]
    labels: Sequence[int]
    load: Callable[[Any, int], Inputs]  # an example and a view, to its clip
    whole_clip: Inputs  # the shapes and types of a clip that lacks no frame
    batch_size: int
    views: int = 0
    min_slices: int = 1
    min_rows: int = 1  # in a slice

    @property
    def steps(self) -> int:
        return -(-len(self.examples) // self.batch_size)

    def in_order(self) -> Iterator[Slices]:
        """Yields every example once, unaugmented."""
        choices = grain.MapDataset.range(len(self.examples)).map(lambda place: (place, 0))
        return self._read(choices.batch(self.batch_size, batch_fn=list))

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[Slices]:
        """Yields every example once an epoch, in a view drawn anew from the seed."""
        batches = self._choices(seed).batch(self.batch_size, batch_fn=list)
        return self._read(batches.repeat(epochs)[first_step:])

    def full_batches(self, seed: int, steps: int, first_step: int) -> Iterator[Slices]:
        """The same, in batches that run across the ends of epochs."""
        choices = self._choices(seed).repeat(-(-steps * self.batch_size // len(self.examples)))
        return self._read(choices.batch(self.batch_size, batch_fn=list)[first_step:steps])

    def _choices(self, seed: int) -> grain.MapDataset:
        return (
            grain.MapDataset.range(len(self.examples))
            .seed(seed)
            .shuffle()
            .random_map(lambda place, random: (place, int(random.integers(1 + self.views))))
        )

    def _read(self, batches: grain.MapDataset) -> Iterator[Slices]:
        rows = sharding.local_rows(self._slice_size)

        def cut(batch: list[Choice]) -> list[list[Choice]]:
            starts = range(0, len(batch), self._slice_size)
            return [batch[at : at + self._slice_size][rows.start : rows.stop] for at in starts]

        def places(part: list[Choice]) -> Int[np.ndarray, " rows"]:
            chosen = [place * (1 + self.views) + view for place, view in part]
            return np.array(chosen + [-1] * (len(rows) - len(part)), np.int32)

        if (held := self._held) is not None:
            return (
                [_take(held, sharding.split_rows(places(part))) for part in cut(batch)]
                for batch in batches
            )
        loaded = batches.map(lambda batch: [self._collate(part, len(rows)) for part in cut(batch)])
        return map(sharding.split_rows, loaded.to_iter_dataset(_READING))

    def _collate(self, choices: Sequence[Choice], rows: int, threads: int = 0) -> Batch:
        def load(choice: Choice) -> tuple[Inputs, int]:
            place, view = choice
            return self.load(self.examples[place], view), self.labels[place]

        clips = parallel.thread_map(load, choices, threads) if threads else map(load, choices)
        return collate(clips, rows, self.whole_clip)

    @functools.cached_property
    def _slice_size(self) -> int:
        """Follows from the shapes alone, so that the number of cores never changes a result."""
        values = self.batch_size * sum(part.size for part in jax.tree.leaves(self.whole_clip))
        for_cpu = 2 ** int(math.log2(max(values / _SLICE_VALUES, 1)))
        slices = max(for_cpu if jax.default_backend() == "cpu" else 1, self.min_slices)
        return max(-(-self.batch_size // slices), min(self.min_rows, self.batch_size))

    @functools.cached_property
    def _held(self) -> Batch | None:
        """Returns all the views of all the examples and a row of padding, if they fit."""
        choices = [(p, view) for p in range(len(self.examples)) for view in range(1 + self.views)]
        size = sum(part.size * part.dtype.itemsize for part in jax.tree.leaves(self.whole_clip))
        memory = jax.local_devices()[0].memory_stats()
        room = memory["bytes_limit"] // 3 if memory else _CPU_HOLDS_BYTES
        if jax.process_count() > 1 or size * len(choices) > room:
            return None
        return sharding.replicate(self._collate(choices, len(choices) + 1, threads=4))


@jax.jit
def _take(held: Batch, places: Int[Array, " rows"]) -> Batch:
    return jax.tree.map(lambda part: part[places], held)
