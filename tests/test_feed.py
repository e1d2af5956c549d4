import ast
import threading
import time

import jax
import numpy as np
import pytest

from vidjax.base import parallel
from vidjax.data import arrays
from vidjax.data.examples import Example
from vidjax.training import feed


def batches(monkeypatch, room, slice_values):
    monkeypatch.setattr(feed, "_CPU_HOLDS_BYTES", room)
    monkeypatch.setattr(feed, "_SLICE_VALUES", slice_values)
    loads = []

    def load(example, view):
        loads.append(example.id)
        return np.full((1 + int(example.id) % 3, 2), int(example.id) + view / 10, np.float32)

    examples = [Example(str(number), "", "") for number in range(11)]
    source = feed.Feed(examples, range(11), load, jax.ShapeDtypeStruct((3, 2), np.float32), 8, 1)
    return jax.device_get(list(source.shuffled(seed=0, epochs=5, first_step=1))), len(loads)


@pytest.mark.parametrize(("slice_values", "slices"), [(1000, 1), (12, 4)])
def test_held_and_streamed_clips_give_the_same_batches(monkeypatch, slice_values, slices):
    held, held_loads = batches(monkeypatch, 10_000, slice_values)
    streamed, streamed_loads = batches(monkeypatch, 100, slice_values)
    assert (held_loads, streamed_loads) == (2 * 11, 5 * 11 - 8)
    jax.tree.map(np.testing.assert_array_equal, held, streamed)
    assert len(held[1]) == slices
    epoch = [int(n) for parts in held[1:3] for part in parts for n in part.labels[part.mask[:, 0]]]
    assert sorted(epoch) == list(range(11))


def test_threads_never_parse_array_headers_at_once(monkeypatch, tmp_path):
    arrays.save(tmp_path / "a", np.arange(3), np.eye(2))
    inside, parse = threading.Lock(), ast.literal_eval

    def alone(text):
        assert inside.acquire(blocking=False)
        time.sleep(0.005)
        inside.release()
        return parse(text)

    monkeypatch.setattr(ast, "literal_eval", alone)
    for first, second in parallel.thread_map(arrays.load, [tmp_path / "a"] * 8, threads=4):
        assert (first.tolist(), second.trace()) == ([0, 1, 2], 2)
