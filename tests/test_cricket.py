"""Key frames and summaries."""

import csv

import media
import numpy as np
import pytest
from media import document
from test_cricket_data import MATCH, SCENES, listing
from test_runs import Page

import vidjax
from vidjax.apps import highlights
from vidjax.apps.zeroshot import classes
from vidjax.config import loading
from vidjax.data import layouts
from vidjax.video.footage import Footage
from vidjax.video.shots import find_shots


def test_key_frames_once_labelled_are_a_data_set_and_are_never_overwritten(cli, tmp_path):
    command = ["keyframes", media.joined(tmp_path / "m.mp4", MATCH), "--out", tmp_path / "out"]
    assert [frame["time"] for frame in cli(*command)[1]["frames"]] == [1, 2.75, 4, 5, 7, 9.1]
    rows = media.table(table := tmp_path / "out/labels.csv")
    with table.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(row | {"label": number % 5} for number, row in enumerate(rows))
    found, _ = listing(tmp_path / "out")
    assert found.classes == SCENES and len({example.group for example in found.examples}) == 6
    assert "labels.csv has been changed since" in cli(*command)[2]


def test_a_run_fills_in_the_table_for_correction(trained, cli, tmp_path):
    video = media.joined(tmp_path / "m.mp4", MATCH)
    assert cli("keyframes", video, "--run", trained, "--out", tmp_path / "out")[0] == 0
    rows = media.table(table := tmp_path / "out/labels.csv")
    assert [row["label"] for row in rows] == [colour for colour, _ in MATCH]
    assert all(1 / 3 < float(row["confidence"]) <= 1 for row in rows)
    table.write_text(table.read_text().replace(",green,", ",blue,"))
    assert layouts.discover(tmp_path / "out").classes == ["blue", "red"]


def test_the_zero_shot_recipe_has_the_papers_scenes_and_labels_stills(worded, tmp_path):
    overrides = {"model.weights": worded.spec.weights.source}
    described = classes.read(loading.load("cricket_zeroshot", kind="words").words.classes)
    assert list(described) == SCENES and all(described.values())
    named = dict(zip(SCENES, ["red", "green", "blue", "a", "picture"], strict=True))
    run = vidjax.zeroshot(named, tmp_path / "run", config="cricket_zeroshot", overrides=overrides)
    media.still(tmp_path / "data/3/a.png", 0)
    media.still(tmp_path / "data/4/b.png", 1)
    assert run.span == 0 and vidjax.evaluate(run, tmp_path / "data")["count"] == 2


def test_summarize_gives_a_segment_a_shot_and_a_reel_with_sound(trained, cli, tmp_path):
    video = media.joined(tmp_path / "<i>.mp4", MATCH, tone=4.5)
    command = ["summarize", trained, video, "--out", out := tmp_path / "out"]
    _, found, _ = cli(*command, "--sequence", "Red, blue")
    assert [s["label"] for s in found["segments"]] == [colour for colour, _ in MATCH]
    assert [s["end"] for s in found["segments"]] == pytest.approx(np.cumsum([s for _, s in MATCH]))
    assert document(out / "segments.json")["highlights"] == found["highlights"]
    reel = vidjax.read_video(out / "highlights.mp4")
    assert reel.frames[:, 9, 9].argmax(axis=1).tolist() == [0] * 20 + [2] * 15 + [0] * 10 + [2] * 30
    times, loud = media.loudness(out / "highlights.mp4")
    assert times[loud > 0.1][0] == pytest.approx(3.5, abs=0.06)
    page = Page(out / "storyboard.html")
    pictures = [attrs["src"] for tag, attrs in page.tags if tag == "img"]
    assert len(pictures) == 7 and all((out / name).exists() for name in pictures)
    assert "<i>.mp4" in page.text

    assert "no highlight reel" in cli(*command, "--sequence=green,blue,green")[2]
    assert not (out / "highlights.mp4").exists()
    assert "--classes: there is no class 'pink'" in cli(*command, "--classes=pink")[2]


def test_motion_at_a_low_frame_rate_is_not_a_cut(tmp_path):
    texture = (
        np.random.RandomState(0).randint(0, 255, (12, 40, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    frames = [texture[:, 3 * (n // 3) :][:, :96] for n in range(75)]
    assert find_shots(Footage(media.encode(tmp_path / "a.mp4", frames))) == [pytest.approx((0, 3))]


def test_a_reel_takes_the_surest_whole_plays_that_fit():
    labels = "a a x b a b a x x x b".split()
    shots = [
        dict(start=4 * n, end=4 * n + 4, label=c, confidence=n / 20) for n, c in enumerate(labels)
    ]
    plays = highlights.of_sequence(shots, "ab")
    assert [[shot["start"] for shot in play] for play in plays] == [[0, 4, 12], [16, 20]]
    assert highlights.within(plays, 15) == [(16, 20), (20, 24)]
    assert highlights.within(plays, 5) == [(16, 20), (20, 21)]
    assert highlights.within(highlights.of_classes(shots, "b"), 9) == [(20, 24), (40, 44)]
