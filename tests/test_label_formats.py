"""The readers of data sets' files and of annotation tools, on made files and at random."""

import csv
import io
import json

import media
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled import discover, make, offered, read, summary

import vidjax
from vidjax.base.errors import UserError
from vidjax.data import layouts
from vidjax.data.examples import normalize_label

RATE = 10  # of the videos that `make` writes


def table(*rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


# Each of these writes segments of a.mp4, given as a label, a first frame and the frame after them.


def activitynet(segments):
    annotations = [{"label": label, "segment": [a / RATE, b / RATE]} for label, a, b in segments]
    return "all.json", {"database": {"a": {"duration": 10, "annotations": annotations}}}


def charades(segments):
    cell = ";".join(f"{label} {a / RATE:.2f} {b / RATE:.2f}" for label, a, b in segments)
    return "all.csv", table(["id", "actions", "length"], ["a", cell, 10])


def boris_aggregated(segments):
    header = "Observation id,Media file name,Behavior,Behavior type,Start (s),Stop (s)".split(",")
    rows = [["o", r"D:\a.mp4", label, "STATE", a / RATE, b / RATE] for label, a, b in segments]
    return "events.tsv", table(header, *rows, separator="\t")


def boris_tabular(segments):
    rows = [
        [frame / RATE + 5, "a.mp4", label, status]
        for label, *frames in segments
        for frame, status in zip(frames, ["START", "STOP"], strict=True)
    ]
    header = ["Time", "Media file path", "Behavior", "Status"]
    return "events.csv", table(["Player #1", "a.mp4"], ["Time offset (s)", 5], header, *rows)


def boris_project(segments, videos=("a.mp4",)):
    events = [[frame / RATE, "", label, "", ""] for label, *frames in segments for frame in frames]
    states = {n: {"code": label, "type": "State event"} for n, (label, *_) in enumerate(segments)}
    observation = {"file": {"1": videos, "2": []}, "events": [*events, [1, "", "peck", "", ""]]}
    return "study.boris", {"behaviors_conf": states, "observations": {"o": observation}}


def elan_document(segments, more=""):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}00"/>' for n in range(101))
    annotations = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{a}" TIME_SLOT_REF1="t{a}" '
        f'TIME_SLOT_REF2="t{b}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        for label, a, b in segments
    )
    return "session.eaf", (
        '<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><HEADER>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/My%20study/a.wav"/>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/My%20study/a.mp4"/></HEADER>'
        f'<TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="gesture">{annotations}</TIER>{more}'
        "</ANNOTATION_DOCUMENT>"
    )


def elan_rows(segments):
    def forms(*frames):
        return "\t".join(f"00:00:{frame / RATE:06.3f}\t{frame / RATE}" for frame in frames)

    return "a.txt", "".join(f"main\t\t{forms(a, b, b - a)}\t{label}\n" for label, a, b in segments)


def elan_columns(segments):
    rows = [f"{a * 100}\t{b * 100}\t{label}\ta.eaf\n" for label, a, b in segments]
    return "export.txt", "Begin Time - msec\tEnd Time - msec\tmain\tFile\n" + "".join(rows)


def deepethogram(segments):
    names = sorted({label for label, *_ in segments})
    marked = {(label, frame) for label, a, b in segments for frame in range(a, b)}
    rows = [[n, *(int((name, n) in marked) for name in names)] for n in range(100)]
    return "a_labels.csv", table(["", *names], *rows)


def frame_by_frame(segments):
    names = {frame: label for label, a, b in segments for frame in range(a, b)}
    return "a.csv", table(["frame", "label"], *([n + 1, names.get(n, "")] for n in range(100)))


def fiftyone_labels(segments):
    classes = [label for label, *_ in segments]
    detections = [{"label": n, "support": [a + 1, b]} for n, (_, a, b) in enumerate(segments)]
    return "labels.json", {"classes": classes, "labels": {"a": detections}}


def fiftyone_samples(segments):
    detections = [{"label": label, "support": [a + 1, b]} for label, a, b in segments]
    events = {"_cls": "TemporalDetections", "detections": detections}
    return "samples.json", {"samples": [{"filepath": "/home/ann/a.mp4", "events": events}]}


def ranges(segments):
    return [
        {"ranges": [{"start": a + 1, "end": b}], "timelinelabels": [label]}
        for label, a, b in segments
    ]


def task(*annotations, video="/data/upload/3/0a1b2c3d-a.mp4", **data):
    """Each annotation has the values of its results, by the name of their control."""
    listed = [
        {
            "completed_by": number,
            "result": [{"from_name": name, "value": v} for name in own for v in own[name]],
        }
        for number, own in enumerate(annotations, 1)
    ]
    return {"id": 1, "data": {"video": video, **data}, "annotations": listed}


def label_studio_json(segments):
    return "project-3.json", [task({"moves": ranges(segments)})]


def label_studio_seconds(segments):
    values = [{"start": a / RATE, "end": b / RATE, "labels": [name]} for name, a, b in segments]
    return "project-3.json", [task({"moves": values}, video="/data/local-files/?d=set/a.mp4")]


def label_studio_min(segments):
    record = {"video": "s3://b/a.mp4", "moves": ranges(segments), "annotator": 1}
    return "project-3.json", [record | {"annotation_id": 1}]


def label_studio_csv(segments):
    header = ["annotation_id", "annotator", "video", "moves"]
    return "project-3.csv", table(header, [1, 1, "a.mp4", json.dumps(ranges(segments))])


def corrected(segments):
    rows = [[a / RATE, b / RATE, label, 0.9, 1] for label, a, b in segments]
    header = ["start", "end", "label", "confidence", "track"]
    return "a/segments.csv", table(header, [0, 10, "unknown", 0.2, 1], *rows)


def minutes_and_seconds(segments):
    rows = [["a", label, f"0:{a / RATE:04.1f}", f"0:{b / RATE:04.1f}"] for label, a, b in segments]
    return "labels.csv", table(["clip", "label", "from", "to"], *rows, separator=";")


WRITERS = [
    *(activitynet, charades, boris_aggregated, boris_tabular, boris_project, elan_document),
    *(elan_rows, elan_columns, deepethogram, frame_by_frame, fiftyone_labels, fiftyone_samples),
    *(label_studio_json, label_studio_seconds, label_studio_min, label_studio_csv, corrected),
    minutes_and_seconds,
]


@st.composite
def timelines(draw):
    words = st.from_regex(r"[aZé猫][aZ7é猫(),]{0,4}( [aZ猫]{2})?", fullmatch=True)
    labels = draw(st.lists(words, min_size=1, max_size=3, unique_by=normalize_label))
    count = 2 * len(labels)
    edges = sorted(draw(st.sets(st.integers(0, 100), min_size=count, max_size=count)))
    return list(zip(labels, edges[::2], edges[1::2], strict=True))


@pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
@settings(max_examples=15)
@given(timelines())
def test_any_timeline_reads_back_from_every_format(tmp_path_factory, write, segments):
    name, content = write(segments)
    root = make(tmp_path_factory.mktemp("set"), "a.mp4 b.mp4", {name: content})
    expected = sorted(f"a.mp4 {label} {a / RATE:g}-{b / RATE:g}" for label, a, b in segments)
    assert read(root, task="class") == expected
    truth = layouts.segments_of(root / name, [root / "a.mp4"], layouts.Options(task="class"))
    assert summary(truth) == expected


@pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
@settings(max_examples=25)
@given(st.data())
def test_a_damaged_file_reads_or_gets_a_message(tmp_path_factory, write, data):
    name, content = write([("walk", 10, 30), ("run", 50, 70)])
    text = content if isinstance(content, str) else json.dumps(content)
    start = data.draw(st.integers(0, len(text) - 1))
    stop = start + data.draw(st.sampled_from([0, 1, 3, 12, len(text)]))
    insert = data.draw(st.sampled_from(["", "\n", '"', ",", "\t", "-", "9", "null", "[]", "e999"]))
    root = tmp_path_factory.mktemp("set")
    make(root, "a.mp4", {name: text[:start] + insert + text[stop:]})
    try:
        examples = discover(root / name).examples
    except UserError as error:
        assert name.rpartition("/")[2] in str(error)
    else:
        assert all(e.labels and 0 <= e.start < (e.end or 10.1) for e in examples)


def test_kinetics_with_missing_cut_and_whole_videos(tmp_path):
    rows = "label,youtube_id,time_start,time_end\nx,cut,410,420\ny,whole,2,4\nx,gone,0,10\n"
    found = discover(make(tmp_path, "x/cut_000410_000420.mp4 y/whole.mp4", {"val.csv": rows}))
    assert summary(found.examples) == ["cut_000410_000420.mp4 x", "whole.mp4 y 2-4"]
    assert list(map(str, found.ignored)) == ["gone_000000_000010: is in val.csv, but was not found"]


def test_kinetics_clips_that_have_only_their_id_are_not_cut_again(tmp_path):
    about = {"subset": "val", "annotations": {"label": "x", "segment": [410.0, 420.0]}}
    assert read(make(tmp_path, "abc.mp4", {"val.json": {"abc": about}})) == ["abc.mp4 x validation"]


def test_the_test_answers_of_something_something_share_its_classes(tmp_path):
    files = {
        "labels/train.json": [{"id": "7", "label": "moving a pen", "template": "Moving [it]"}],
        "labels/test.json": [{"id": "9"}],
        "labels/test-answers.csv": "9;Moving it\n",
    }
    make(tmp_path, "videos/7.webm videos/9.webm", files)
    assert read(tmp_path) == ["7.webm Moving [it] train", "9.webm Moving [it] test"]


def test_jester(tmp_path):
    frames = [f"20bn-jester-v1/{clip}/0000{n}.jpg" for clip in (1, 2, 3) for n in (1, 2)]
    files = dict.fromkeys(frames, "") | {
        "jester-v1-train.csv": "1;Swiping Left\n2;No gesture\n",
        "jester-v1-validation.csv": "3;Swiping Left\n",
        "jester-v1-labels.csv": "Swiping Left\nNo gesture\n",
    }
    expected = ["1 Swiping Left train", "2 No gesture train", "3 Swiping Left validation"]
    assert read(make(tmp_path, "", files)) == expected


def test_a_line_for_each_frame(tmp_path):
    make(tmp_path, "a.mp4", {"groundTruth/a.txt": "walk\n" * 30 + "run\n" * 71})
    assert read(tmp_path) == ["a.mp4 run 3-10", "a.mp4 walk 0-3"]
    with pytest.raises(UserError, match="each of 50 lines, but its video has 100 frames"):
        discover(make(tmp_path, "", {"groundTruth/a.txt": "walk\n" * 50}))


def test_boris_times_run_on_from_one_video_to_the_next(tmp_path):
    name, project = boris_project([("walk", 80, 130)], ["a.mp4", "b.mp4"])
    found = discover(make(tmp_path, "a.mp4 b.mp4", {name: project}))
    assert summary(found.examples) == ["a.mp4 walk 8-10", "b.mp4 walk 0-3"]
    assert [entry.reason for entry in found.ignored] == [
        "peck is a point event, which has no length"
    ]


def test_a_boris_state_that_never_stops_is_named(tmp_path):
    name, text = boris_tabular([("walk", 10, 30)])
    with pytest.raises(UserError, match="line 4: walk starts at 6 s and never stops"):
        discover(make(tmp_path, "a.mp4", {name: text[: text.rindex("8.0")]}))


def test_one_of_elans_tiers_is_picked(tmp_path):
    hand = (
        '<TIER TIER_ID="hand"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="r" ANNOTATION_REF="a10">'
        "<ANNOTATION_VALUE>left</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>"
    )
    make(tmp_path, "a.mp4", dict([elan_document([("wave", 10, 30)], hand)]))
    wave, left = "a.mp4 wave 1-3", "a.mp4 left 1-3"
    assert offered(tmp_path)[1] == [[wave], [left], [left, wave]]


def test_fiftyones_classes_and_splits(tmp_path):
    samples = [
        {
            "filepath": f"data/{n}.mp4",
            "tags": [split],
            "truth": {"_cls": "Classification", "label": n},
        }
        for n, split in zip("ab", ["train", "test"], strict=True)
    ]
    make(tmp_path, "data/a.mp4 data/b.mp4", {"samples.json": {"samples": samples}})
    assert read(tmp_path) == ["a.mp4 a train", "b.mp4 b test"]


def test_label_studios_choices_groups_and_unlabelled_tasks(tmp_path):
    tasks = [
        task({"move": [{"choices": ["walk"]}]}, video=f"{n}.mp4", subject=n, camera=1)
        for n in "abc"
    ]
    files = {"export.json": [*tasks, task(video="d.mp4")]}
    found = discover(make(tmp_path, "a.mp4 b.mp4 c.mp4 d.mp4", files))
    assert [(e.label, e.group) for e in found.examples] == [("walk", n) for n in "abc"]
    assert [entry.reason for entry in found.ignored] == ["has no label in export.json"]
    assert found.unused == ["the column camera of export.json"]


def test_label_studios_annotators_who_disagree(tmp_path):
    disputed = task(*({"move": [{"choices": [name]}]} for name in ("walk", "run")))
    make(tmp_path, "a.mp4", {"export.json": [disputed]})
    assert offered(tmp_path)[1] == [["a.mp4 walk"], ["a.mp4 run"]]
    disputed["annotations"][1]["ground_truth"] = True
    assert read(make(tmp_path, "", {"export.json": [disputed]})) == ["a.mp4 run"]


def test_label_studio_counts_frames_at_its_own_rate(tmp_path):
    make(tmp_path, "a.mp4", {"export.json": [task({"moves": ranges([("x", 24, 48)])}, fps=24)]})
    assert read(tmp_path) == ["a.mp4 x 1-2"]


def test_what_annotate_wrote_is_data_once_it_is_corrected(trained, tmp_path):
    for name in ("monday", "tuesday"):
        video = media.joined(tmp_path / f"{name}.mp4", [("red", 2), ("blue", 2)])
        vidjax.annotate(trained, video, tmp_path / name)
    written = tmp_path / "monday/segments.csv"
    written.write_text(written.read_text().replace("blue", "navy"))
    assert read(tmp_path) == ["monday.mp4 navy 2-4", "monday.mp4 red 0-2"]


def test_one_of_vidjaxs_own_tracks_is_picked(tmp_path):
    rows = "start,end,label,confidence,track\n0,4,'-x,0.9,1\n0,6,y,0.9,2\n"
    readings = offered(make(tmp_path, "a.mp4", {"segments.csv": rows}))[1]
    assert readings[:2] == [["a.mp4 -x 0-4"], ["a.mp4 y 0-6"]]
