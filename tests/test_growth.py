"""What keeps the work in step with the data and with the cores."""

import functools
import json
import os

import media
import numpy as np
import pytest
from PIL import Image

import vidjax
from vidjax.base import parallel, workers
from vidjax.base.errors import UnreadableFileError
from vidjax.cli import streams
from vidjax.data import lookalikes, neighbours, survey, twins
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import Example, Listing
from vidjax.data.sampler import Sampler


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(workers, "CALLS_AT_ONCE", 0)
    monkeypatch.setattr(workers, "FIRST_CALLS", 0)
    yield
    workers.end_idle()


def test_a_worker_reads_as_this_process_does(tmp_path, monkeypatch, caplog, in_workers):
    assert workers.call(os.getpid) != os.getpid()
    monkeypatch.chdir(tmp_path)
    video = media.encode(tmp_path / "a.ts", media.numbered(50))
    video.write_bytes(video.read_bytes()[:-100])
    clip = Sampler(5).read("a.ts", 32)
    assert "a.ts: its end is torn off" in caplog.text
    np.testing.assert_array_equal(clip.frames, vidjax.read_video(video, 5, 32).frames)
    with pytest.raises(UnreadableFileError, match=r"b\.ts: does not exist"):
        Sampler(5).read("b.ts", 32)


def test_a_worker_that_dies_loses_no_call(in_workers):
    first = workers.call(os.getpid)
    os.kill(first, 9)
    assert workers.call(functools.partial(int, "7")) == 7
    assert workers.call(os.getpid) not in (first, os.getpid())


def test_one_read_takes_only_the_cores_that_are_idle(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 64)
    with parallel.idle_cores(40) as a, parallel.idle_cores(40) as b, parallel.idle_cores(40) as c:
        assert (a, b, c) == (40, 24, 1)
    with parallel.idle_cores(100) as everything:
        assert everything == 64


@pytest.fixture
def stills(tmp_path):
    examples = []
    for number, coarse in enumerate(np.random.RandomState(0).randint(0, 255, (60, 4, 4, 3))):
        path = tmp_path / f"{number}.png"
        Image.fromarray(np.uint8(coarse)).resize((32, 32)).save(path)
        examples.append(survey.with_digest(Example(path.name, str(path), "ab"[number % 2])))
    return examples


def test_a_shortlist_finds_the_nearest_thumbnail(stills, own_cache, monkeypatch):
    exact = lookalikes.nearest(stills[:10], stills[10:], survey.OVERVIEW)
    monkeypatch.setattr(lookalikes, "EXACT_UP_TO", 20)
    shortlisted = lookalikes.nearest(stills[:10], stills[10:], survey.OVERVIEW)
    assert list(shortlisted) == list(exact) and len(set(exact)) > 3


def test_relatives_are_sought_once_for_the_same_large_data(stills, own_cache, monkeypatch):
    searches, find = [], twins.find
    monkeypatch.setattr(twins, "find", lambda *a: searches.append(1) or find(*a))
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 20)
    data = vidjax.load_config("folder").data
    assert checked_dataset(Listing(stills), data) == checked_dataset(Listing(stills), data)
    assert len(searches) == 1
    checked_dataset(Listing(stills[1:]), data)
    assert len(searches) == 2


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_list_that_is_printed_as_it_is_made_is_the_same_json(capsys, count):
    documents = [{"path": f"a\n{n}é", "probabilities": {"a": 0.5}} for n in range(count)]
    streams.print_json(iter(documents))
    assert capsys.readouterr().out == json.dumps(documents, indent=2) + "\n"
