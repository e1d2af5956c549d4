"""From the Grain pipeline's draws to batches on the devices."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import grain
import jax
import numpy as np
from jaxtyping import Array, Int

from vidjax.base import parallel
from vidjax.data import pipeline
from vidjax.data.batches import Batch, UnlabelledDomain, collate, count_bytes
from vidjax.data.pipeline import Draw
from vidjax.training import sharding
from vidjax.training.slices import Slices

_SLICE_VALUES = 2_500_000  # of features, at which a CPU's batch is cut in two
_CPU_HOLDS_BYTES = 512 << 20
_READING_THREADS = 2


@dataclasses.dataclass(frozen=True)
class Feed:
    """Clips are held on the devices if they fit there, and otherwise stream from their source."""

    count: int  # of examples
    load: Callable[[Draw], Batch]  # one row
    row_spec: Batch  # the shapes and types of a row that lacks no frame
    batch_size: int
    views: int = 0  # augmented ones of each example
    min_slices: int = 1
    min_rows: int = 1  # in a slice

    @property
    def steps(self) -> int:
        """Returns the batches in an epoch."""
        return math.ceil(self.count / self.batch_size)

    def in_order(self) -> Iterator[Slices]:
        return self._read(pipeline.in_order(self.count, self.batch_size))

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[Slices]:
        batches = pipeline.shuffled(self.count, self.views, self.batch_size, seed, epochs)
        return self._read(batches[first_step:])

    def full_batches(self, seed: int, steps: int, first_step: int) -> Iterator[Slices]:
        batches = pipeline.full_batches(self.count, self.views, self.batch_size, seed, steps)
        return self._read(batches[first_step:])

    def _read(self, batches: grain.MapDataset) -> Iterator[Slices]:
        rows = sharding.local_rows(self._slice_size)

        def cut(batch: Sequence[Draw]) -> list[Sequence[Draw]]:
            """Returns this host's draws for each slice."""
            slices = parallel.chunks(batch, self._slice_size)
            return [draws[rows.start : rows.stop] for draws in slices]

        def load(batch: Sequence[Draw]) -> Slices:
            return [collate(map(self.load, d), len(rows), self.row_spec) for d in cut(batch)]

        def take(draws: Sequence[Draw]) -> Batch:
            places = [index * (1 + self.views) + view for index, view in draws]
            padded = np.array(places + [-1] * (len(rows) - len(draws)), np.int32)
            return _take(self._held, sharding.split_rows(padded))

        if self._held is not None:
            return (list(map(take, cut(batch))) for batch in batches)
        return map(sharding.split_rows, pipeline.prefetched(load, batches, _READING_THREADS))

    @functools.cached_property
    def _slice_size(self) -> int:
        """Follows from the shapes alone, so that the number of cores never changes a result."""
        values = self.batch_size * self.row_spec.features.values.size
        slices = self.min_slices
        if jax.default_backend() == "cpu":
            slices = max(slices, 2 ** int(math.log2(max(values / _SLICE_VALUES, 1))))
        return max(math.ceil(self.batch_size / slices), min(self.min_rows, self.batch_size))

    @functools.cached_property
    def _held(self) -> Batch | None:
        """Returns all the views of all the examples and a row of padding, if they fit."""
        views = range(1 + self.views)
        memory = jax.local_devices()[0].memory_stats()
        room = memory["bytes_limit"] // 3 if memory else _CPU_HOLDS_BYTES
        if jax.process_count() > 1 or count_bytes(self.row_spec) * self.count * len(views) > room:
            return None
        draws = [Draw(index, view) for index in range(self.count) for view in views]
        rows = parallel.thread_map(self.load, draws)
        return sharding.replicate(collate(rows, len(draws) + 1, self.row_spec))


@jax.jit
def _take(held: Batch, places: Int[Array, " rows"]) -> Batch:
    return jax.tree.map(lambda part: part[places], held)


@dataclasses.dataclass(frozen=True)
class PairedFeed:
    """The labelled batches as they would be alone, each beside one of an unlabelled domain."""

    labelled: Feed
    unlabelled: Feed
    weight: float  # of the gap between the domains, in the loss

    @property
    def steps(self) -> int:
        return self.labelled.steps

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[Slices]:
        labelled = self.labelled.shuffled(seed, epochs, first_step)
        unlabelled = self.unlabelled.full_batches(seed + 1, epochs * self.steps, first_step)
        for slices, other_slices in zip(labelled, unlabelled, strict=True):
            yield [
                batch._replace(unlabelled_domain=UnlabelledDomain(other.features, self.weight))
                for batch, other in zip(slices, other_slices, strict=False)
            ]
