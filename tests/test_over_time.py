"""Scores over time: their definitions, `annotate --truth`, and `evaluate` on recordings."""

import shutil

import media
import numpy as np
import pytest

import vidjax
from vidjax.evaluation.timelines import scores
from vidjax.evaluation.timelines.tracks import Track
from vidjax.evaluation.timelines.truth import Stretch, Truth


def score(true, predicted, *, task="class", background="", duration=60):
    """Takes (start, end, labels) and (start, end, label, confidence). A label is a letter."""
    keys = ("start", "end", "label", "confidence")
    segments = [dict(zip(keys, one, strict=True)) for one in predicted]
    track = Track(task, ["a", "b", "o"], 1, 1, 0.5, np.array([0, duration]), {}, None, segments)
    rows = [Stretch(start, end, tuple(labels)) for start, end, labels in true]
    return scores.score([scores.Recording("", track, Truth(duration, rows, background))])


def test_events_are_found_missed_or_false_alarms():
    true = [(0, 10, "a"), (10, 30, "o"), (30, 40, "a"), (40, 50, "b"), (50, 60, "o")]
    predicted = [
        (0, 10, "a", 0.9),
        (10, 20, "o", 0.9),
        (20, 22, "a", 0.8),
        (22, 34.5, "o", 0.9),
        (34.5, 40, "a", 0.7),  # with an IoU of 0.55
        (40, 45, "unknown", 0.4),
        (45, 60, "o", 0.9),
    ]
    found = score(true, predicted, background="o")
    assert found["accuracy"] == pytest.approx(43.5 / 60) and found["baseline_accuracy"] == 0.5
    assert [found[key] for key in ("events", "found", "missed", "false_alarms")] == [3, 2, 1, 1]
    assert found["false_alarms_per_hour"] == 60 and found["unknown"] == pytest.approx(5 / 60)
    # Class a has the precisions 1 and 2/3 at its two hits, or 1 alone. Class b has no hit.
    at_iou = found["mean_average_precision_at_iou"]
    assert list(at_iou.values()) == pytest.approx([5 / 12] * 3 + [1 / 4] * 2)
    assert found["mean_average_precision"] == pytest.approx(0.35)
    assert found["classes"]["a"]["recall"] == pytest.approx(15.5 / 20)
    assert found["classes"]["a"]["precision"] == pytest.approx(15.5 / 17.5)


def test_an_event_is_found_once_and_touching_rows_are_one_event():
    found = score([(0, 30, "a"), (30.04, 60, "a")], [(0, 29, "a", 0.9), (31, 60, "a", 0.8)])
    assert (found["events"], found["found"], found["false_alarms"]) == (1, 1, 1)


def test_time_without_a_label_counts_neither_way():
    found = score([(0, 5, "a")], [(0, 4.9, "a", 0.5), (4.9, 40, "b", 0.9), (40, 60, "a", 0.9)])
    assert found["accuracy"] == pytest.approx(0.98) and found["unscored_seconds"] == 55
    assert (found["false_alarms"], found["mean_average_precision"]) == (0, 1)


def test_tags_must_all_be_right_but_one_class_need_only_be_among_them():
    true, predicted = [(0, 60, "a"), (0, 15, "b")], [(0, 60, "a", 1)]
    assert score(true, predicted, task="tags")["accuracy"] == 0.75
    assert score(true, predicted)["accuracy"] == 1


def test_a_label_that_the_run_lacks_is_missed_and_rightly_unknown():
    found = score([(0, 30, "a"), (30, 60, "z")], [(0, 45, "a", 1), (45, 60, "unknown", 1)])
    assert (found["accuracy"], found["missed"], found["unknown_labels"]) == (0.75, 1, ["z"])
    assert found["mean_average_precision"] == 0.4 and "z" in found["qualifications"][0]


def test_a_recording_without_events_has_no_average_precision():
    found = score([(0, 60, "o")], [(0, 59, "o", 1), (59, 60, "a", 1)], background="o")
    assert (found["mean_average_precision"], found["false_alarms"]) == (None, 1)


EVENTS = [("blue", 2), ("red", 2), ("blue", 2), ("green", 2), ("red", 2)]


def write_table(path, names, rows):
    lines = [f"{name},{row}" for name in names for row in rows]
    path.write_text("\n".join(["path,start,end,label", *lines]))
    return path


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("over-time")
    colours = np.repeat([media.COLOURS[name] for name, _ in EVENTS], 20, axis=0)
    for seed in range(8):
        noise = (
            np.random.RandomState(seed).randint(-35, 35, (100, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
        )
        media.encode(folder / f"{seed}.mp4", np.uint8(colours[:, None, None] + noise), rate=10)
    return folder


def train(folder, name, rows, **keys):
    table = write_table(folder / f"{name}.csv", [f"{seed}.mp4" for seed in range(8)], rows)
    config = media.config(table, train__epochs=30, data__near_duplicates=0, **keys)
    run = vidjax.train(config, folder.parent / f"over-time-{name}")
    return run, table, run.folder.read_dataset().split("test")[0].path


@pytest.fixture(scope="module")
def events(recordings):
    rows = ["2,4,stop", "6,8,go", "8,10,halt"]
    return train(recordings, "events", rows, data__background="sky", data__rename="halt=stop")


def test_annotate_scores_against_a_table(events, cli, tmp_path):
    run, table, video = events
    status, found, _ = cli("annotate", run.path, video, "--truth", table, "--out", tmp_path / "out")
    assert status == 0 and [s["label"] for s in found["segments"]] == "sky stop sky go stop".split()
    own = found["score"]
    assert (own["accuracy"], own["events"], own["found"], own["false_alarms"]) == (1, 3, 3, 0)
    assert (own["mean_average_precision"], own["qualifications"]) == (1, [])
    assert media.document(tmp_path / "out/segments.json")["score"] == own

    (tmp_path / "one.csv").write_text("Start;End;Label\n0:02;0:04;STOP\n")
    own = vidjax.annotate(run, video, truth=tmp_path / "one.csv")["score"]
    assert (own["accuracy"], own["false_alarms"], own["false_alarms_per_hour"]) == (0.6, 2, 720)
    own = vidjax.annotate(run, video, truth=tmp_path / "one.csv", background="")["score"]
    assert (own["accuracy"], own["false_alarms"], own["unscored_seconds"]) == (1, 0, 8)


def test_the_columns_of_the_truth_can_be_named(events, cli, tmp_path):
    run, _, video = events
    (tmp_path / "truth.csv").write_text("first,last,label\n20,39,stop\n60,79,go\n80,99,stop\n")
    flags = ["--truth", tmp_path / "truth.csv", "--columns", "start_frame=first,end_frame=last"]
    _, found, _ = cli("annotate", run.path, video, "--out", tmp_path / "out", *flags)
    assert found["score"]["accuracy"] > 0.95 and found["score"]["found"] == 3


def test_a_score_on_a_training_video_says_so(events):
    run, table, _ = events
    seen = run.folder.read_dataset().split("train")[0].path
    (note,) = vidjax.annotate(run, seen, truth=table)["score"]["qualifications"]
    assert "has learnt from this video" in note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,label\n0,2,go\n9,14,go\n", r"line 3.*ends at 14 s"),
        ("start,end,label\n0,2,pink\n", "no label that the run knows"),
        ("path,start,end,label\nother.mp4,0,2,go\n", "no row"),
    ],
)
def test_a_faulty_table_of_the_truth_is_named(events, tmp_path, text, message):
    run, _, video = events
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(vidjax.UserError, match=message):
        vidjax.annotate(run, video, truth=tmp_path / "truth.csv")


def test_evaluate_scores_the_test_recordings_as_annotate_does(events, cli, tmp_path):
    run, table, _ = events
    _, found, _ = cli("evaluate", run.path, "--out", tmp_path / "test.csv")
    tested = {example.path for example in run.folder.read_dataset().split("test")}
    own = found["score"]
    assert {one["path"] for one in own["recordings"]} == tested
    assert (own["accuracy"], own["found"], own["seconds"]) == (1, 3 * len(tested), 10 * len(tested))
    assert own.pop("timeline") == str(tmp_path / "test-timeline.png")
    assert (tmp_path / "test-timeline.png").exists()
    assert vidjax.evaluate(run, table)["score"] == own


def test_another_recording_with_a_known_name_is_scored(events, tmp_path):
    run, _, video = events
    name = run.folder.read_dataset().split("train")[0].group
    shutil.copy(video, tmp_path / name)
    table = write_table(tmp_path / "new.csv", [name], ["2,4,halt", "6,10,away"])
    own = vidjax.evaluate(run, table, drop=["away"])["score"]
    assert (own["accuracy"], own["events"], own["unscored_seconds"]) == (1, 1, 4)


def test_records_keep_the_truth_of_their_recordings(events, cli, tmp_path):
    run, *_ = events
    assert cli("build", "--config", run.folder.config, "--out", tmp_path / "records")[0] == 0
    own = vidjax.evaluate(run, tmp_path / "records")["score"]
    assert own["classes"] == vidjax.evaluate(run)["score"]["classes"]


def test_overlapping_rows_train_tags_that_are_found_over_time(recordings, tmp_path):
    rows = ["0,2,cold", "2,4,warm", "4,8,cold", "6,10,late", "2,4,late", "8,10,warm"]
    run, table, video = train(recordings, "tags", rows)
    found = vidjax.annotate(run, video, tmp_path / "out", truth=table)
    assert set(found["threshold"]) == {"cold", "late", "warm"}
    assert (found["score"]["accuracy"], found["score"]["found"], len(found["segments"])) == (
        1,
        6,
        6,
    )


def test_a_number_is_followed_over_time(recordings, tmp_path):
    rows = ["0,2,470 nm", "2,4,650 nm", "4,6,470 nm", "6,8,530 nm", "8,10,650 nm"]
    run, table, video = train(recordings, "number", rows, data__task="number")
    found = vidjax.annotate(run, video, tmp_path / "out", truth=table)
    own = found["score"]
    assert own["rank_correlation"] > 0.9 and own["mean_absolute_error"] < own["baseline_error"] / 3
    assert {"estimate", "low", "high"} < set(media.table(tmp_path / "out/probabilities.csv")[0])
    with pytest.raises(vidjax.UserError, match="--threshold would have no effect"):
        vidjax.annotate(run, video, threshold=0.5)
