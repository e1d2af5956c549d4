"""Finding moments by an example or by words."""

import itertools
import urllib.parse

import media
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_runs import Page

import vidjax
from vidjax.apps.search import index, ranking
from vidjax.apps.zeroshot import making
from vidjax.features.extractor import Extractor
from vidjax.models import text


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    media.joined(folder / "<b> #1.mp4", [("blue", 3), ("red", 9), ("green", 2)])
    media.joined(folder / "later/two.mp4", [("green", 4), ("blue", 1), ("red", 2)])
    return folder


def spans(found):
    return [(m["path"].rpartition("/")[2], m["start"], m["end"]) for m in found["moments"]]


def windows(count, cuts=()):
    starts = np.arange(count, dtype=float)
    shots = np.searchsorted(cuts, starts, "right")
    return ranking.Windows(np.column_stack([starts, starts + 2]), shots)


def test_a_long_event_is_one_moment_and_leaves_room_for_the_next():
    scores = np.zeros(60)
    scores[10:20] = [0.6, 0.9, 0.8, 1, 0.7, 0.9, 0.8, 0.6, 0.45, 0.3]
    scores[40:42] = 0.4
    first, second = ranking.best_moments([windows(60)], [scores], 2)
    assert first == (0, 10, 19, (13, 15), 1)
    assert (second.start, second.end, second.score) == (40, 43, 0.4)


def test_a_still_scene_that_fills_the_footage_is_one_moment():
    scores = np.concatenate([np.random.RandomState(0).normal(0.6, 0.005, 50), np.zeros(10)])
    moments = ranking.best_moments([windows(60)], [scores], 10)
    assert [(moment.start, moment.end) for moment in moments] == [(0, 51)]


@settings(max_examples=50)
@given(st.lists(st.lists(st.floats(-1, 1), min_size=1, max_size=30), min_size=1, max_size=3))
def test_moments_never_overlap_and_the_best_window_leads(scores):
    videos = [windows(len(own), cuts=[7]) for own in scores]
    moments = ranking.best_moments(videos, list(map(np.array, scores)), 8)
    assert moments[0].score == max(map(max, scores))
    assert [m.score for m in moments] == sorted((m.score for m in moments), reverse=True)
    for a, b in itertools.combinations(moments, 2):
        assert a.video != b.video or a.end <= b.start or b.end <= a.start


def test_an_example_finds_its_like_with_a_page(cli, trained, colours, archive, tmp_path):
    like = ["--like", colours / "red/red3.mp4"]
    status, found, _ = cli("search", trained, archive, *like, "--out", tmp_path / "out", "--top=3")
    assert status == 0 and (found["videos"], found["seconds"]) == (2, 21)
    assert sorted(spans(found)[:2]) == [("<b> #1.mp4", 3, 12), ("two.mp4", 5, 7)]
    assert len(media.table(found["files"]["table"])) == 3
    page = Page(tmp_path / "out/search.html")
    assert "<b> #1.mp4, 0:03 to 0:12" in page.text
    assert sum(tag == "img" for tag, _ in page.tags) == 4 + 3 * 4
    links = [urllib.parse.urlsplit(attrs["href"]) for tag, attrs in page.tags if tag == "a"]
    assert all((tmp_path / "out" / urllib.parse.unquote(link.path)).is_file() for link in links)
    assert "t=3.0,12.0" in [link.fragment for link in links]

    like = ["--like", archive / "later/two.mp4", "--between", "0:01", "3"]
    _, found, _ = cli("search", trained, archive, *like, "--top=2")
    assert sorted(spans(found)) == [("<b> #1.mp4", 12, 14), ("two.mp4", 0, 4)]


def test_words_are_matched_in_the_runs_own_space(worded, archive, colours):
    matcher = text.load("siglip-base", worded.spec.weights)
    (sentence,) = matcher.embed_text(["a green picture"])
    found = vidjax.search(worded, archive, text="a green picture")
    assert len(found["moments"]) == 6
    for moment in found["moments"]:
        stretch = vidjax.Example(path=moment["path"], start=moment["start"], end=moment["end"])
        cosine = worded.embed(stretch) @ sentence / np.linalg.norm(sentence)
        assert moment["score"] == pytest.approx(cosine, abs=5e-3)


def test_a_run_without_words_hands_the_text_to_the_default_model(
    cli, trained, worded, archive, tmp_path, monkeypatch
):
    recipe = tmp_path / "tiny.py"
    recipe.write_text(
        "from vidjax.config import base\n"
        "def get_config(preset):\n"
        "    config = base.extend('zeroshot')\n"
        f"    config.model.weights = {worded.spec.weights.source!r}\n"
        "    return config\n"
    )
    monkeypatch.setattr(making, "DEFAULT_CONFIG", str(recipe))
    _, found, message = cli("search", trained, archive, "--text", "a picture")
    assert "siglip-base reads the text" in message and found["backbone"] == "siglip-base"
    media.assert_close(
        found["moments"], vidjax.search(worded, archive, text="a picture")["moments"]
    )


def test_features_are_computed_once_even_if_a_search_is_stopped(
    worded, archive, tmp_path, own_cache, monkeypatch
):
    monkeypatch.setattr(index, "_WINDOWS_AN_ENTRY", 2)
    stream, jobs_seen = Extractor.stream, []

    def counted(self, jobs):
        return stream(self, (jobs_seen.append(job) or job for job in jobs))

    monkeypatch.setattr(Extractor, "stream", counted)
    first = vidjax.search(worded, archive, text="a picture")
    assert len(jobs_seen) == 8

    entries = set(own_cache.glob("features/*/*.safetensors"))
    of_features = {entry for entry in entries if b'"values"' in entry.read_bytes()}
    for entry in entries - of_features:
        entry.unlink()
    max(of_features, key=lambda entry: entry.stat().st_size).write_bytes(b"")
    jobs_seen.clear()
    media.assert_close(vidjax.search(worded, archive, text="a picture"), first)
    assert len(jobs_seen) == 2

    jobs_seen.clear()
    overrides = {"model.weights": worded.spec.weights.source}
    other = vidjax.zeroshot("red,blue", tmp_path / "run", overrides=overrides)
    media.assert_close(vidjax.search(other, archive, text="a picture"), first)
    monkeypatch.setattr(index, "Footage", None)  # It need not even open the videos.
    assert vidjax.search(worded, archive, text="green")["moments"] != first["moments"]
    assert not jobs_seen


def test_a_changed_video_is_read_again_and_a_broken_one_is_named(cli, trained, colours, tmp_path):
    command = ["search", trained, tmp_path / "in", "--like", colours / "red/red3.mp4", "--top=1"]
    media.joined(tmp_path / "in/a.mp4", [("red", 1), ("blue", 1)])
    assert spans(cli(*command)[1]) == [("a.mp4", 0, 1)]
    media.joined(tmp_path / "in/a.mp4", [("blue", 1), ("red", 1)])
    (tmp_path / "in/broken.mp4").write_text("not a video")
    status, found, message = cli(*command)
    assert (status, spans(found)) == (1, [("a.mp4", 1, 2)])
    assert "broken.mp4" in message and len(found["left_out"]) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--text", " "], "--text needs words"),
        (["--text", "red", "--top=0"], "--top must be"),
        (["--text", "red", "--window=nan"], "--window must be"),
        (["--text", "red", "--between", "1", "2"], "give that too"),
        (["--like", "absent.mp4"], "does not exist"),
    ],
)
def test_a_mistake_is_one_message(cli, worded, archive, words, message):
    status, _, printed = cli("search", worded.path, archive, *words)
    assert status == 1 and message in printed
