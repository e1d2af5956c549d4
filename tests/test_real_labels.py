"""The data sets in layouts/ read as their expected.tsv says, and those in label-files/ parse."""

import collections
from pathlib import Path

import numpy as np
import pytest
from labelled import make

import vidjax
from vidjax.base.errors import UserError
from vidjax.data.builder import load_builder
from vidjax.data.formats import readers
from vidjax.data.formats.options import Options
from vidjax.video import read_video
from vidjax.video.footage import Footage

TWO = ["drop", "slide"]
NUMBERS = ["0", "1"]
# The examples, their classes, and what else expected.tsv states. `held_out` counts the given
# validation and test examples, and `frames` and `seconds` are those of every example.
READINGS = {
    "rawframes_flat": (10, NUMBERS, {"frames": 4, "each": [5, 5]}),
    "slowfast_frame_lists": (10, NUMBERS, {"frames": 4, "held_out": (2, 0)}),
    "rawframes_multilabel": (6, ["0", "1", "2"], {"frames": 4, "with_two_tags": 2}),
    "rawframes_with_flow": (6, TWO, {"frames": 3}),
    "start_end_columns": (20, TWO, {"seconds": 2, "groups": 10}),
    "hmdb_splits": (16, TWO, {"held_out": (0, 6), "left_out": 4}),
    "hf_metadata_at_root": (10, TWO, {"held_out": (0, 4)}),
    "hf_captions": (12, TWO, {}),
    "list_frame_counts": (12, TWO, {}),
    "label_studio_two_choices": (12, TWO, {"with_two_tags": 2}),
    "parts_with_json": (12, ["DROP", "SLIDE"], {}),
    "subject_then_action": (12, TWO, {"groups": 3}),
    "test_folder_beside_classes": (10, TWO, {"left_out": 4}),
    "site_column": (20, TWO, {"groups": 5}),
    "live_photos": (12, TWO, {"left_out": 12}),
    "tiff_stacks": (10, TWO, {"frames": 12}),
    "grey_12_bit": (10, TWO, {}),
    "mpeg_ps_camera": (6, TWO, {"frames": 120}),
    "something_json": (10, ["Dropping [something]", "Sliding [something]"], {"held_out": (2, 0)}),
    "activitynet_json": (10, TWO, {"seconds": 2, "held_out": (2, 0)}),
    "charades_csv": (12, ["c000", "c001", "c002"], {"seconds": 2, "groups": 3}),
    "deepethogram_project": (8, ["background", *TWO], {"groups": 4, "seconds": None}),
    "test_list_placeholder": (10, TWO, {"held_out": (2, 2), "each": [5, 5]}),
    "label_studio_upload_paths": (10, TWO, {}),
    "hf_metadata_jsonl": (10, TWO, {}),
    "one_hot_columns": (12, ["blink", *TWO], {}),
    "boris_events": (12, TWO, {"seconds": 2, "groups": 6}),
    "kinetics_flat": (10, TWO, {"held_out": (2, 0)}),
    "kaggle_id_no_extension": (10, NUMBERS, {}),
    "vertex_no_header": (10, TWO, {}),
    "slowfast_foreign_paths": (10, TWO, {"held_out": (2, 2)}),
    "split_holdout": (10, TWO, {"held_out": (2, 2)}),
}
MESSAGES = {
    "cp1252_session_folders": r"labels\.csv, line 2: not UTF-8 text",
    "subject_then_action": r"(?s)hold the same subfolders.*data\.class_level=2",
    "anomaly_frame_ranges": r"(?s)drop000_x264\.mp4 12 drop 1 6 -1 -1.*data\.columns=path,-,label",
}


@pytest.fixture(scope="module")
def paths(real_data):
    rows = (real_data / "layouts/expected.tsv").read_text().splitlines()[1:]
    return {name: real_data / "layouts" / path for name, path, *_ in (r.split("\t") for r in rows)}


def listing(path, class_level=0):
    config = vidjax.load_config("folder", {"data.path": str(path), "data.class_level": class_level})
    return load_builder("folder").listing(config.data)


def test_every_layout_is_tried(paths):
    assert paths.keys() == {*READINGS, *MESSAGES, "iphone_hlg"} and len(paths) == 35


@pytest.mark.parametrize("name", READINGS)
def test_a_layout_reads_rightly(paths, name):
    count, classes, stated = READINGS[name]
    found = listing(paths[name], class_level=2 if name in MESSAGES else 0)
    examples = found.examples
    assert (len(examples), found.classes) == (count, classes)
    assert all(Path(example.path).exists() for example in examples)
    splits = collections.Counter(example.split for example in examples)
    assert (splits["validation"], splits["test"]) == stated.get("held_out", (0, 0))
    assert len(found.ignored) == stated.get("left_out", 0)
    assert sum(len(e.labels) == 2 for e in examples) == stated.get("with_two_tags", 0)
    assert {example.is_stretch for example in examples} == {"seconds" in stated}
    if stated.get("seconds"):
        assert {example.end - example.start for example in examples} == {stated["seconds"]}
    if "frames" in stated:
        assert {Footage(Path(example.path)).count for example in examples} == {stated["frames"]}
    if "groups" in stated:
        assert len({example.group for example in examples} - {""}) == stated["groups"]
    if "each" in stated:
        assert [sum(e.label == label for e in examples) for label in classes] == stated["each"]


@pytest.mark.parametrize("name", MESSAGES)
def test_a_layout_gets_its_message(paths, name):
    with pytest.raises(UserError, match=MESSAGES[name]):
        listing(paths[name])


def test_the_pictures_of_three_cameras(paths):
    grey = read_video(paths["grey_12_bit"] / "drop/cam0.tif", 1, 32)
    assert grey.frames.max() > 240
    camera = read_video(paths["mpeg_ps_camera"] / "drop/ch01_0000.mp4", 8, 32)
    assert camera.duration == pytest.approx(4, abs=0.05)
    np.testing.assert_allclose(camera.times * 30, np.arange(7, 113, 15), atol=1)
    hlg = read_video(paths["iphone_hlg"], 1, 120)
    sdr = read_video(paths["iphone_hlg"].with_name("same_scene_sdr.mp4"), 1, 120)
    is_red = np.abs(sdr.frames.astype(int) - (255, 0, 0)).max(axis=-1) < 15
    red, green, blue = np.median(hlg.frames[is_red], axis=0)
    # Unconverted, pure red is (171, 74, 41). Diffuse white is 241, to leave room for highlights.
    assert hlg.total_frames == 30 and red > 235 and max(green, blue) < 20


# The rows, the videos, the labels, and what the file lists but leaves out.
COUNTS = {
    "boris/test_export_aggregated_events_test_full_1.tsv": (10, 2, 1, 8),
    "boris/test_export_events_tabular.csv": (4, 1, 1, 0),
    "boris/test_export_events_tabular.tsv": (4, 1, 1, 0),
    "charades/Charades_v1_test.csv": (426, 38, 129, 0),
    "elan/GApS_Excel_output_Example.txt": (6, 2, 5, 0),
    "hmdb51/brush_hair_test_split1.txt": (100, 100, 1, 7),
    "hmdb51/sit_test_split1.txt": (100, 100, 1, 42),
    "hmdb51/stand_test_split1.txt": (100, 100, 1, 54),
    "kinetics/kinetics-400_val.csv": (200, 200, 5, 0),
    "label-studio/sample_task.json": (2, 1, 2, 0),
    "label-studio/test_timeline_labels_1.json": (2, 1, 2, 0),
    "something-something/something-something-v2-validation.json": (100, 100, 67, 0),
}
CLASS_LIST = "something-something/something-something-v2-labels.json"


def parsed(real_data, name, folder):
    """The lengths of an observation's videos are needed to place its times in them."""
    copy = make(folder, "", {Path(name).name: (real_data / "label-files" / name).read_bytes()})
    if "aggregated" in name:
        make(folder, "video_test_25fps_180s.mp4", frames=180, rate=1)
    columns = ("label=ID_1_Gesture_R1",) if name.startswith("elan") else ()
    (table,) = readers.read(copy / Path(name).name, Options(columns=columns))
    return table


def test_every_label_file_is_tried(real_data):
    files = (real_data / "label-files").glob("*/*")
    assert {f"{file.parent.name}/{file.name}" for file in files} == {*COUNTS, CLASS_LIST}


@pytest.mark.parametrize("name", COUNTS)
def test_a_real_file_parses(real_data, name, tmp_path):
    table = parsed(real_data, name, tmp_path)
    videos, labels = {row.path for row in table.rows}, {row.label for row in table.rows}
    assert (len(table.rows), len(videos), len(labels), len(table.left_out)) == COUNTS[name]


@pytest.mark.parametrize(
    ("name", "place", "expected"),
    [
        ("aggregated", 3, ("video_test_25fps_360s.mp4", "s", (47.765, 73.49))),
        ("Charades", 0, ("YSKX3", "c077", (12.1, 16.62))),
        ("GApS", 0, ("09.01.17_Example GApS coding1_Sex_KZ_KLN_R1", "Out_arm", (0.267, 1.21))),
        ("kinetics", 0, ("0wR5jVB-WPk_000417_000427", "abseiling", (0, None))),
        ("timeline", 1, ("tests/opossum_snow_short.mp4", "croquet_ball", (0.16, 0.6))),
    ],
)
def test_a_real_row(real_data, tmp_path, name, place, expected):
    row = parsed(real_data, next(n for n in COUNTS if name in n), tmp_path).rows[place]
    assert (row.path, row.label, row.span) == expected


def test_a_real_list_of_classes_is_known_for_one(real_data):
    with pytest.raises(UserError, match="numbers 174 classes"):
        readers.read(real_data / "label-files" / CLASS_LIST)
