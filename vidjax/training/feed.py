"""From the Grain pipeline's draws to batches on the devices."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import grain
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from vidjax.base import memory, parallel
from vidjax.data import pipeline
from vidjax.data.batches import Batch, UnlabelledDomain, collate, count_bytes, with_length
from vidjax.data.pipeline import Draw
from vidjax.training.sharding import Layout
from vidjax.training.slices import Slices

_SLICE_VALUES = 2_500_000  # of features, at which a CPU's batch is cut in two
_HOST_BYTES = 768 << 20  # of features in host memory, and at most an eighth of the job's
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
    layout: Layout = dataclasses.field(default_factory=Layout)
    usual_moments: int = 0  # of a clip, if `row_spec` is longer for the sake of a few
    taken_bytes: int = 0  # of the devices' room, by the feeds that come before this one

    @property
    def steps(self) -> int:
        """Returns the batches in an epoch."""
        return math.ceil(self.count / self.batch_size)

    @property
    def held_bytes(self) -> int:
        """Returns what this feed keeps on each device, which is nothing if it streams."""
        size = count_bytes(self.row_spec) * (self.count * (1 + self.views) + 1)
        fits = not self.layout.spans_hosts and self.taken_bytes + size <= _device_room(self.layout)
        return size if fits else 0

    def after(self, *others: "Feed") -> "Feed":
        """Returns this feed with only the room that those leave."""
        return dataclasses.replace(self, taken_bytes=sum(other.held_bytes for other in others))

    def in_order(self) -> Iterator[Slices]:
        return self._read(pipeline.in_order(self.count, self.batch_size))

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[Slices]:
        batches = pipeline.shuffled(self.count, self.views, self.batch_size, seed, epochs)
        return self._read(batches[first_step:])

    def full_batches(self, seed: int, steps: int, first_step: int) -> Iterator[Slices]:
        batches = pipeline.full_batches(self.count, self.views, self.batch_size, seed, steps)
        return self._read(batches[first_step:])

    def _read(self, batches: grain.MapDataset) -> Iterator[Slices]:
        rows = self.layout.local_rows(self._slice_size)

        def cut(batch: Sequence[Draw]) -> list[Sequence[Draw]]:
            """Returns this host's draws for each slice."""
            slices = parallel.chunks(batch, self._slice_size)
            return [draws[rows.start : rows.stop] for draws in slices]

        def load(batch: Sequence[Draw]) -> Slices:
            loaded = (list(map(self.load, draws)) for draws in cut(batch))
            return [collate(clips, len(rows), self._spec_for(clips)) for clips in loaded]

        def take(draws: Sequence[Draw]) -> Batch:
            places = [index * (1 + self.views) + view for index, view in draws]
            padded = np.array(places + [-1] * (len(rows) - len(draws)), np.int32)
            return _take(self._held, self.layout.split_rows(padded))

        if self._held is not None:
            return (list(map(take, slices)) for slices in pipeline.prefetched(cut, batches, 1))
        return map(self.layout.split_rows, pipeline.prefetched(load, batches, _READING_THREADS))

    def _spec_for(self, rows: Sequence[Batch]) -> Batch:
        """Returns a row with room for these, so that one long clip does not pad all the others.

        Lengths double, since each is compiled. Hosts cannot see each other's rows to agree on one.
        """
        if not self.usual_moments or self.layout.spans_hosts:
            return self.row_spec
        longest = max([self.usual_moments, *(len(row.features.mask) for row in rows)])
        doublings = math.ceil(math.log2(longest / self.usual_moments))
        moments = min(self.usual_moments * 2**doublings, len(self.row_spec.features.mask))
        return self.row_spec._replace(features=with_length(self.row_spec.features, moments))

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
        if not self.held_bytes:
            return None
        draws = [Draw(index, view) for index in range(self.count) for view in range(1 + self.views)]
        rows = parallel.thread_map(self.load, draws)
        if self.held_bytes <= _host_room():
            return self.layout.replicate(collate(rows, len(draws) + 1, self.row_spec))

        # A card may hold more than the job may have in host memory, so it is filled in parts.
        def zeros() -> Batch:
            shape = (len(draws) + 1,)
            return jax.tree.map(lambda x: jnp.zeros(shape + x.shape, x.dtype), self.row_spec)

        held = jax.jit(zeros, out_shardings=self.layout.replicated)()
        size = max(_host_room() // count_bytes(self.row_spec), 1)
        for start in range(0, len(draws), size):
            count = min(size, len(draws) - start)
            part = collate(itertools.islice(rows, count), count, self.row_spec)
            held = jax.block_until_ready(_put(held, self.layout.replicate(part), start))
        return held


def _host_room() -> int:
    return min(_HOST_BYTES, memory.limit() // 8)


def _device_room(layout: Layout) -> int:
    """Returns the bytes that all of a run's feeds together may hold on each device."""
    statistics = [device.memory_stats() for device in layout.local_devices]
    if not all(statistics):  # A CPU's devices all lie in host memory.
        return _host_room() // len(statistics)
    return min(device["bytes_limit"] for device in statistics) // 3


@functools.partial(jax.jit, donate_argnums=0)
def _put(held: Batch, rows: Batch, start: int) -> Batch:
    def put(whole: Array, part: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(whole, part, start, axis=0)

    return jax.tree.map(put, held, rows)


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
