"""Reading many stretches of a recording with one decoder."""

import collections

import media
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vidjax
from vidjax import Example
from vidjax.data import survey
from vidjax.data.sampler import Sampler
from vidjax.video import packets, passes


@pytest.fixture(scope="module", params=["a.mp4", "a.avi"])
def counting(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("passes") / request.param
    return media.encode(
        path, media.numbered(200), rate=10, options={"g": "50", "sc_threshold": "0"}
    )


@pytest.fixture
def decoded(monkeypatch):
    """Counts how often each packet of each file is decoded."""
    counts, decode_run = collections.Counter(), packets._decode_run

    def counted(source, index, stream, run):
        for number, frame in decode_run(source, index, stream, run):
            counts[str(source), number] += 1
            yield number, frame

    monkeypatch.setattr(packets, "_decode_run", counted)
    return counts


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(0, 19.8), st.floats(0.01, 6)), min_size=2, max_size=6))
def test_a_pass_gives_the_frames_that_separate_reads_do(counting, stretches):
    spans = [(start, start + length) for start, length in stretches]

    def read():
        clips = [vidjax.read_video(counting, 4, start=start, end=end) for start, end in spans]
        return [(media.numbers(clip.frames), clip.times.tolist()) for clip in clips]

    with passes.over(spans):
        shared = read()
    assert shared == read()


def test_checking_and_features_each_decode_a_recording_once(trained, tmp_path, decoded, own_cache):
    video = media.encode(tmp_path / "a.mp4", media.numbered(200), rate=10)
    starts = [n * 7 % 20 for n in range(20)]
    examples = [Example(str(n), str(video), "red", start=n, end=n + 1) for n in starts]
    readable, _ = survey.read_all(examples, Sampler(3))
    assert [example.start for example in readable] == starts
    assert len(decoded) == 200 and set(decoded.values()) == {1}
    decoded.clear()
    vidjax.load_run(trained).score(readable)
    assert len(decoded) == 200 and set(decoded.values()) == {1}
