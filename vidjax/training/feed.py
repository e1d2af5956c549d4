"""The Grain pipeline from stored features to batches. Memory holds only the next few."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import grain
import numpy as np

from vidjax.data.batches import Batch, collate
from vidjax.data.examples import Example
from vidjax.training import sharding

_READING = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)


@dataclasses.dataclass(frozen=True)
class Feed:
    examples: Sequence[Example]
    classes: list[str]
    load: Callable[[Example, int], np.ndarray]  # an example and a view, to [frames, ...]
    clip_shape: tuple[int, ...]
    batch_size: int
    views: int = 0

    @property
    def steps(self) -> int:
        return -(-len(self.examples) // self.batch_size)

    def in_order(self) -> Iterator[Batch]:
        """Yields every example once, unaugmented."""
        return self._read(
            self._batched(grain.MapDataset.source(self.examples).map(lambda e: (e, 0)))
        )

    def shuffled(self, seed: int, epochs: int, first_step: int) -> Iterator[Batch]:
        """Yields every example once an epoch, in a view drawn anew from the seed."""
        drawn = (
            grain.MapDataset.source(self.examples)
            .seed(seed)
            .shuffle()
            .random_map(lambda example, random: (example, int(random.integers(1 + self.views))))
        )
        return self._read(self._batched(drawn).repeat(epochs)[first_step:])

    def _batched(self, pairs: grain.MapDataset) -> grain.MapDataset:
        rows = sharding.local_rows(self.batch_size)

        def load(batch: Sequence[tuple[Example, int]]) -> Batch:
            clips = [
                (self.load(example, view), self.classes.index(example.label))
                for example, view in batch[rows.start : rows.stop]
            ]
            return collate(clips, len(rows), self.clip_shape[0], self.clip_shape[1:])

        return pairs.batch(self.batch_size, batch_fn=load)

    def _read(self, batches: grain.MapDataset) -> Iterator[Batch]:
        return map(sharding.split_rows, batches.to_iter_dataset(_READING))
