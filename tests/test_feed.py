import jax
import numpy as np
import pytest

from vidjax.base import memory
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


def test_a_long_clip_pads_only_its_own_slice(monkeypatch):
    monkeypatch.setattr(feed, "_HOST_BYTES", 0)
    lengths = [3, 4, 40, 2, 9, 4, 1, 1]

    def load(draw):
        return row(*draw, frames=lengths[draw.index])

    source = feed.Feed(8, load, spec_of(row(0, 0, 40)), 4, min_slices=2, usual_moments=4)
    masks = [part.features.mask for step in source.in_order() for part in step]
    assert [mask.shape[1] for mask in masks] == [4, 40, 16, 4]
    assert np.concatenate([mask.sum(axis=1) for mask in masks]).tolist() == lengths


def test_a_card_is_filled_in_parts_and_feeds_share_its_room(monkeypatch):
    whole, _ = batches(monkeypatch, 10_000, 1000)
    sizes, collate = [], feed.collate
    monkeypatch.setattr(feed, "collate", lambda *args: sizes.append(args[1]) or collate(*args))
    monkeypatch.setattr(feed, "_device_room", lambda layout: 2500)
    in_parts, _ = batches(monkeypatch, 250, 1000)  # A row takes 47 bytes.
    assert sizes == [5, 5, 5, 5, 2]
    jax.tree.map(np.testing.assert_array_equal, whole, in_parts)

    first = feed.Feed(22, None, spec_of(row(0, 0, 3)), batch_size=8)
    second = first.after(first)
    assert [f.held_bytes for f in (first, second, first.after(first, second))] == [1081, 1081, 0]


@pytest.mark.parametrize(
    ("own_groups", "files", "slurm", "megabytes"),
    [
        ("0::/job/step", {"job/memory.max": 64 << 20, "job/step/memory.max": "max"}, {}, 64),
        ("4:memory:/job\n3:cpu:/", {"memory/job/memory.limit_in_bytes": 32 << 20}, {}, 32),
        ("0::/", {"memory.max": 64 << 20}, {"MEM_PER_NODE": "48"}, 48),
        ("", {}, {"MEM_PER_CPU": "4", "CPUS_ON_NODE": "2"}, 8),
    ],
)
def test_the_jobs_memory_limit_bounds_what_is_held(
    tmp_path, monkeypatch, own_groups, files, slurm, megabytes
):
    for name, content in {"own": own_groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.limit() == megabytes << 20
    assert feed.Feed(200_000, None, spec_of(row(0, 0, 3)), batch_size=8).held_bytes == 0
