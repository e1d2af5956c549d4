import jax
import numpy as np
import pytest

from vidjax.data.batches import Batch, Features, spec_of
from vidjax.training import feed


def row(index, view, frames):
    values = np.full((frames, 2), index + view / 10, np.float32)
    features = Features(values, np.ones(frames, bool), np.zeros(frames, np.float32))
    return Batch(features, np.int32(index), np.float32(1))


def batches(monkeypatch, room, slice_values):
    monkeypatch.setattr(feed, "_HOST_BYTES", room)
    monkeypatch.setattr(feed, "_SLICE_VALUES", slice_values)
    loads = []

    def load(draw):
        loads.append(draw)
        return row(*draw, frames=1 + draw.index % 3)

    source = feed.Feed(11, load, spec_of(row(0, 0, 3)), batch_size=8, views=1)
    return jax.device_get(list(source.shuffled(seed=0, epochs=5, first_step=1))), len(loads)


@pytest.mark.parametrize(("slice_values", "slices"), [(1000, 1), (12, 4)])
def test_held_and_streamed_clips_give_the_same_batches(monkeypatch, slice_values, slices):
    held, held_loads = batches(monkeypatch, 10_000, slice_values)
    streamed, streamed_loads = batches(monkeypatch, 100, slice_values)
    assert (held_loads, streamed_loads) == (2 * 11, 5 * 11 - 8)
    jax.tree.map(np.testing.assert_array_equal, held, streamed)
    assert len(held[1]) == slices
    parts = [part for step in held[1:3] for part in step]
    epoch = np.concatenate([part.targets[part.features.mask[:, 0]] for part in parts])
    assert sorted(epoch) == list(range(11))
