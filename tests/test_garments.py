import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import jax
import make_reference as reference
import media
import numpy as np
import pytest
from media import document, table
from test_runs import Page

import vidjax
from vidjax.apps.garments import coco, geometry, settings, steadiness, watch
from vidjax.apps.garments.detector import load_detr
from vidjax.apps.garments.fixtures import Fixtures
from vidjax.config import loading
from vidjax.features.frozen import freeze
from vidjax.features.layers import Target
from vidjax.models import detr, weights
from vidjax.video.footage import Footage, Frame

pytestmark = pytest.mark.usefixtures("without_words")

RATE, SKIN = 10, (255, 0, 255)
ROOM = cv2.resize(np.random.RandomState(0).randint(110, 170, (18, 30, 3), np.uint8), (480, 192))
ROOM[45:90, 80:95] = 60  # a mannequin
STRIPES = np.tile(np.uint8([(200, 20, 20)] * 5 + [(20, 40, 210)] * 5), (36, 4, 1))


def garment_box(time):
    """It comes in from the left at 4 s, lies from 5 s, and leaves at 29 s."""
    left = round(np.interp(time, [4, 5, 29, 30], [-40, 120, 120, -40]))
    return np.array([max(left, 0), 100, left + 40, 136])


def shop(path, seconds=32, pan=0, rate=RATE):
    """A customer walks in, stands partly before the garment from 10 to 14 s, and goes on."""
    frames, random = [], np.random.RandomState(0)
    for time in np.arange(seconds * rate) / rate:
        frame = ROOM[:, round(pan * time) :][:, :320].copy()
        left, top, right, bottom = garment_box(time)
        if right > 0:
            frame[top:bottom, left:right] = STRIPES[:, left - right :]
        x = round(np.interp(time, [7, 10, 14, 17], [330, 148, 148, 330]))
        frame[40:170, x : x + 36] = (30, 140, 40)
        frame[40:70, x : x + 36] = SKIN
        frame[46:64:4, x + 6 : x + 30] = 0
        light = (0.7 if time > 20 else 1) * random.uniform(0.96, 1.04)
        frames.append(np.uint8(np.clip(frame * light + random.normal(0, 4, frame.shape), 0, 255)))
    return media.encode(path, frames, rate=rate, options={"preset": "ultrafast"})


def by_skin(frame):
    face = (frame[..., 0] > 150) & (frame[..., 1] < 50) & (frame[..., 2] > 150)
    left, top, right, _ = geometry.bounds(face)
    return [[left, top, right, top + 130]] if face.sum() > 40 else []


def config(**changes):
    keys = {key.replace("__", "."): value for key, value in changes.items()}
    return loading.load("garments", keys, kind="garment")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return shop(tmp_path_factory.mktemp("shop") / "<i>.mp4")


@pytest.fixture(scope="module")
def found(video):
    boxes = {n: garment_box(n / RATE).tolist() for n in range(32 * RATE)}
    truth = {
        "images": [{"id": n + 1, "file_name": f"frame_{n:06d}.png"} for n in boxes],
        "annotations": [
            {"image_id": n + 1, "bbox": [left, top, right - left, bottom - top]}
            for n, (left, top, right, bottom) in boxes.items()
            if right > 0
        ],
    }
    (file := video.with_name("truth.json")).write_text(json.dumps(truth))
    return vidjax.find_garments(video, video.parent / "out", detector=by_skin, truth=file)


def test_detr_matches_the_reference_within_a_pixel(cli):
    file = Path(cli("download", "detr")[1]["detr"])
    model, expected = weights.load("DETR", detr.SPEC, file), np.load(reference.FILE)
    picture = reference.pictures(200)[:1, :130]
    (scores,), (boxes,) = jax.jit(lambda m, x: m(x))(freeze(model, Target("cpu")), picture)
    assert np.abs(boxes - expected["detr-boxes"]).max() * 200 < 0.1
    np.testing.assert_allclose(scores[:, detr.PERSON], expected["detr-people"], atol=1e-4)


def test_detr_finds_a_real_person(real_data):
    footage = Footage(real_data / "cctv/one-by-one-person-detection.mp4")
    empty, standing = (frame.rgb(None) for frame, _ in footage.at(np.array([1.0, 13.0])))
    detect = load_detr("coco", 448, 0.6)
    assert len(detect(empty)) == 0
    assert geometry.iou(detect(standing)[:, :4], np.array([405, 15, 520, 390])).item() > 0.7


def test_a_striped_garment_is_one_through_rest_occlusion_and_a_change_of_light(found):
    (garment,) = found["garments"]
    assert sorted(garment["colours"]) == ["blue", "red"]
    assert (garment["start"], garment["end"]) == pytest.approx((4.1, 29.9), abs=0.35)
    times = np.array([box["time"] for box in garment["boxes"]])
    assert np.diff(times).max() < 0.11
    assert min(found["scores"]["precision"], found["scores"]["recall"]) > 0.97
    assert (garment["customers"], garment["staff"]) == (1, 0) and 5 < garment["attention"] < 7


def test_neither_a_doubtful_person_nor_a_mannequin_is_a_customer(tmp_path):
    def detect(frame):
        return [[70, 40, 105, 95, 1], *([*box, 0.8] for box in by_skin(frame))]

    video = shop(tmp_path / "a.mp4", 12)
    (garment,) = vidjax.find_garments(video, tmp_path, None, detect)["garments"]
    assert (garment["attention"], garment["customers"]) == (0, 0)


def test_a_figure_becomes_a_fixture_only_after_a_minute_without_moving():
    fixtures, box = Fixtures(), np.array([[20, 20, 60, 100]])
    said = {
        time: fixtures.among(box, geometry.View(Frame(time, time + 1, None), pixels, None)).item()
        for time, pixels in [(0, ROOM), *((t, ROOM[::-1].copy()) for t in (30, 60, 61, 119, 120))]
    }
    assert said == {0: True, 30: False, 60: False, 61: False, 119: False, 120: True}


def test_a_frame_a_second_is_enough(tmp_path):
    (garment,) = vidjax.find_garments(shop(tmp_path / "a.mp4", rate=1), tmp_path, None, by_skin)[
        "garments"
    ]
    assert [box["time"] for box in garment["boxes"]] == list(range(5, 30))


def test_the_papers_method_loses_a_garment_that_lies_still(video):
    records = []
    watch.records(
        Footage(video), by_skin, config(method="paper"), lambda r, _: records.append(r), None
    )
    (seen,) = records[55]["garments"]
    assert geometry.iou(np.array(seen["box"]), garment_box(5.5)).item() > 0.7
    assert not records[190]["garments"]


def test_the_files_agree(found, video):
    out, (garment,) = video.parent / "out", found["garments"]
    detections = document(out / "detections.json")
    assert len(detections["images"]) == 320
    left, top, width, height = detections["annotations"][50]["bbox"]
    assert [left, top, left + width, top + height] == pytest.approx(garment["boxes"][50]["box"])
    (row,) = table(out / "garments.csv")
    assert float(row["attention"]) == garment["attention"]
    page = Page(out / "report.html")
    assert "<i>.mp4" in page.text and "True positives" in page.text
    assert (out / "thumbnails/00001.jpg").exists()
    assert all(0 < one["score"] <= 1 for one in detections["annotations"])
    assert detections["annotations"][0]["score"] < 0.5 < detections["annotations"][50]["score"]


def test_areas_and_several_videos(tmp_path):
    videos = [shop(tmp_path / name, 13) for name in ("a.mp4", "b.mp4")]
    staff = config(areas__staff="100,150,320,192")
    garments = vidjax.find_garments(videos, tmp_path, staff, by_skin)["garments"]
    assert [(g["attention"], g["customers"], g["staff"]) for g in garments] == [(0, 0, 1)] * 2
    assert [row["video"] for row in table(tmp_path / "garments.csv")] == list(map(str, videos))
    page = Page(tmp_path / "report.html")
    sources = [attrs["src"] for tag, attrs in page.tags if tag == "img"]
    assert sum((tmp_path / source).exists() for source in sources if source[0] == ".") == 2
    elsewhere = config(areas__counter="200,0,320,192")
    assert not vidjax.find_garments(videos[0], tmp_path / "c", elsewhere, by_skin)["garments"]


def test_an_interrupted_run_keeps_what_it_had_found(video, tmp_path):
    def tiring(frame):
        if boxes := by_skin(frame):
            raise KeyboardInterrupt
        return boxes

    with pytest.raises(KeyboardInterrupt):
        vidjax.find_garments(video, tmp_path, detector=tiring)
    (row,) = table(tmp_path / "garments.csv")
    assert 6.5 < float(row["end"]) < 8 and document(tmp_path / "detections.json")["annotations"]
    assert "stopped before the end" in (tmp_path / "report.html").read_text()


def test_memory_does_not_grow_with_length(video):
    held = []

    def keep(record, _):
        if record["frame"] in (30, 230):
            held.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    watch.records(Footage(video), by_skin, config(), keep, None)
    tracemalloc.stop()
    assert held[1] - held[0] < 200 * 256 * 256 / 8  # a bit for each pixel of the further frames


@pytest.mark.parametrize(
    ("made", "flags", "message"),
    [
        (dict(seconds=5, pan=12), [], "the camera moves at about 0 s"),
        (dict(seconds=2), [], "lasts 2.0 s, which is shorter than the warm-up of 3 s"),
        (dict(seconds=4), ["--config.areas.staff=0,0,0.5,1"], "areas.staff must be left,top"),
        (dict(seconds=4), ["--config.background.warm_up=9"], "from 0.04 to 5 seconds"),
        (dict(seconds=4), [f"--truth={__file__}"], "is not COCO JSON"),
    ],
)
def test_what_cannot_work_gets_a_message(cli, tmp_path, monkeypatch, made, flags, message):
    monkeypatch.setattr("vidjax.apps.garments.find.load_detr", lambda *_: by_skin)
    status, _, printed = cli(
        "garments", shop(tmp_path / "a.mp4", **made), "--out", tmp_path, *flags
    )
    assert status == 1 and message in printed


def test_a_large_moving_thing_with_all_the_corners_is_not_a_moving_camera():
    wall = np.tile(np.uint8([120] * 6 + [135] * 6), (192, 27))[:, :320, None].repeat(3, 2)
    thing = (
        np.random.RandomState(0).randint(0, 255, (24, 18, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    views = []
    for step in range(6):
        (pixels := wall.copy())[:, 40 + 5 * step :][:, :144] = thing
        views.append(geometry.View(Frame(step, step + 1, None), pixels, None))
    assert len(list(steadiness.checked(views, "a"))) == 6


def test_true_boxes_find_their_frames_however_they_were_exported(tmp_path):
    def frames(*names, boxes=()):
        annotations = [{"image_id": 0, "bbox": box} for box in boxes]
        images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
        (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}))
        return list(coco.read_truth(tmp_path / "a.json", 99))

    assert frames("cam2_mp4-0012_jpg.rf.9f3a1c7.jpg", "day3/frame_000007.PNG") == [12, 7]
    assert frames("C:\\day3\\a.jpg", "C:\\day3\\b.jpg") == [0, 1]
    with pytest.raises(vidjax.UserError, match="2 images seem to be frame 2"):
        frames("0005_cam2.jpg", "0006_cam2.jpg")
    for box in ([np.nan, 0, 5, 5], [9, 9, -5, 5]):
        with pytest.raises(vidjax.UserError, match="is no left, top, width and height"):
            frames("1.jpg", boxes=[box])


def test_boxes_are_matched_one_to_one():
    record = {"garments": [{"box": box} for box in ([0, 0, 10, 10], [0, 0, 10, 8], [50, 0, 60, 5])]}
    truth = coco.TrueBoxes([[0, 0, 10, 10], [50, 0, 60, 10], [90, 0, 99, 9]], [])
    scores = coco.score([(record, truth)])
    counts = [scores[key] for key in ("true_positives", "false_positives", "false_negatives")]
    assert (counts, scores["mean_iou"]) == ([1, 2, 2], 0.75)
    assert [point["recall"] for point in scores["curve"] if point["iou"] == 0.5] == [2 / 3]


def test_crowds_are_ignored_as_in_cocos_evaluation(tmp_path):
    annotations = [
        {"image_id": 0, "bbox": [0, 0, 100, 100], "iscrowd": 1},
        {"image_id": 0, "bbox": [10, 10, 20, 20], "iscrowd": 0},
        {"image_id": 0, "bbox": [300, 0, 50, 50], "iscrowd": 1},
    ]
    file = tmp_path / "a.json"
    file.write_text(json.dumps({"images": [{"id": 0}], "annotations": annotations}))
    matched, in_crowd, crowd_itself = [10, 10, 30, 30], [50, 50, 60, 60], [0, 0, 100, 100]
    two_fifths_in = [96, 0, 106, 10]
    record = {"garments": [{"box": b} for b in (matched, in_crowd, crowd_itself, two_fifths_in)]}
    scores = coco.score([(record, coco.read_truth(file, 1)[0])])
    counts = [scores[key] for key in ("true_positives", "false_positives", "false_negatives")]
    assert (counts, scores["mean_iou"]) == ([1, 1, 0], 1)
    precisions = {point["iou"]: point["precision"] for point in scores["curve"]}
    assert (precisions[0.35], precisions[0.45]) == (1, 0.5)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return shop(tmp_path_factory.mktemp("short") / "a [1].mp4", 8)


def test_a_second_run_leaves_nothing_stale_and_spares_an_edited_file(short, tmp_path):
    def names():
        return sorted(str(f.relative_to(tmp_path)) for f in tmp_path.rglob("[!.]*.*"))

    vidjax.find_garments([short, short], tmp_path, detector=by_skin)
    assert "2-a [1]/thumbnails/00001.jpg" in names()
    elsewhere = {"areas.counter": (200, 0, 320, 192)}
    files = vidjax.find_garments(short, tmp_path, elsewhere, by_skin)["files"]
    assert names() == sorted(Path(file).name for file in files.values())

    (tmp_path / "garments.csv").write_text("mine")
    with pytest.raises(vidjax.UserError, match=r"garments\.csv has been changed"):
        vidjax.find_garments(short, tmp_path, detector=pytest.fail)
    assert (tmp_path / "garments.csv").read_text() == "mine"
    vidjax.find_garments(short, tmp_path, detector=by_skin, overwrite=True)
    assert len(table(tmp_path / "garments.csv")) == 1


def test_the_command_overwrites_when_told_but_never_a_runs_report(
    cli, short, tmp_path, monkeypatch
):
    monkeypatch.setattr("vidjax.apps.garments.find.load_detr", lambda *_: by_skin)
    run = tmp_path / "run"
    run.mkdir()
    (run / "run.json").write_text('{"format_version": 2}')
    for folder, status in [(tmp_path, 0), (run, 1)]:
        (folder / "report.html").write_text("mine")
        assert cli("garments", short, "--out", folder, "--overwrite")[0] == status
        assert ((folder / "report.html").read_text() == "mine") == (folder == run)


def test_what_was_found_outlives_a_killed_process(video, tmp_path):
    script = """
import os, pathlib, sys, vidjax
def die_once_there_is_a_table(frame):
    if pathlib.Path(sys.argv[2], "garments.csv").exists():
        os._exit(9)
    return []
vidjax.find_garments(sys.argv[1], sys.argv[2], {"words.check": False}, die_once_there_is_a_table)
"""
    assert subprocess.run([sys.executable, "-c", script, video, tmp_path]).returncode == 9
    assert table(tmp_path / "garments.csv")[0]["id"] == "1"
    assert (tmp_path / "thumbnails/00001.jpg").exists()
    assert json.loads((tmp_path / "frames.jsonl").read_text().splitlines()[80])["garments"]
    assert vidjax.find_garments(video, tmp_path, detector=by_skin)["garments"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(videos=3), "videos must be a video's path"),
        (dict(videos=None), "videos must be a video's path"),
        (dict(videos=np.zeros((9, 8, 8, 3), np.uint8)), "videos must be a video's path"),
        (dict(videos=[]), "videos is empty"),
        (dict(out=None), "out must be a folder's path"),
        (dict(config="garments:small"), "config must be a config or a dict"),
        (dict(detector="yolo"), "detector must be a function"),
        (dict(truth={"images": []}), "truth must be the path"),
        (dict(truth="missing.json"), "missing.json"),
        (dict(boxes="no"), "boxes must be True or False"),
        (dict(overwrite="no"), "overwrite must be True or False"),
        (dict(detector=lambda frame: None), "It returned None"),
        (dict(detector=lambda frame: [1, 2, 30, 40]), "a row for each person"),
        (dict(detector=lambda frame: [[50, 50, 20, 90]]), "a row for each person"),
        (dict(config={"people": {"treshold": 0.5}}), "Did you mean people.threshold"),
        (dict(config={"people.near": None}), "people.near"),
        (dict(config={"pictures": "sharp"}), "Choose from: anonymous, original"),
        (dict(config={"areas.staff": ("a", 0, 99, 99)}), "areas.staff must be"),
        (dict(config={"method": "paper", "garment.confirm": 2}), "garment.confirm has no effect"),
        (dict(config={"people.weights": "mine"}), "people.weights is a setting of DETR"),
        (dict(config={"people.size": 800}), "people.size is a setting of DETR"),
        (dict(config={"people.threshold": 0.3}), "people.threshold is a setting of DETR"),
        (
            dict(config={"people.sure": 0.5}, detector=lambda frame: [[0, 0, 9, 9]]),
            "people.sure has no effect",
        ),
    ],
)
def test_wrong_arguments_and_idle_settings_are_refused(short, tmp_path, arguments, message):
    with pytest.raises(vidjax.UserError, match=message):
        vidjax.find_garments(**dict(videos=short, out=tmp_path, detector=by_skin) | arguments)


def test_the_small_preset_and_a_config_without_newer_keys_go_with_any_detector():
    older = loading.load("garments:small", kind="garment").to_dict()
    del older["pictures"]
    checked = settings.checked(older, own_detector=True)
    assert (checked.pictures, checked.people.interval) == ("anonymous", 0.8)
