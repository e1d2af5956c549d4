"""Part of a person is never a garment, and no output shows anyone."""

import base64
import io
import json
import re

import cv2
import media
import numpy as np
import pytest
from matplotlib import cbook
from media import document, table
from PIL import Image

import vidjax
from vidjax.apps.garments import geometry, pictures

pytestmark = pytest.mark.usefixtures("without_words")

RATE, WIDTH, HEIGHT = 10, 320, 240
ROOM = cv2.resize(np.random.RandomState(0).randint(120, 170, (18, 24, 3), np.uint8), (320, 240))
HEAD, SHIRT, TROUSERS, CLOTH = (255, 0, 255), (20, 160, 40), (20, 30, 120), (240, 200, 20)
FIGURE = np.repeat(np.uint8([HEAD, SHIRT, TROUSERS]), [26, 44, 50], axis=0)[:, None].repeat(32, 1)


def put(frame, thing, x, y):
    """Draws a thing with its centre there, as far as it is in view."""
    top, left = round(y - thing.shape[0] / 2), round(x - thing.shape[1] / 2)
    rows, columns = np.indices(thing.shape[:2]) + np.reshape([top, left], (2, 1, 1))
    inside = (rows >= 0) & (rows < len(frame)) & (columns >= 0) & (columns < frame.shape[1])
    frame[rows[inside], columns[inside]] = thing[inside]


def film(path, seconds, draw, room=ROOM):
    frames = [room.copy() for _ in range(seconds * RATE)]
    for number, frame in enumerate(frames):
        draw(frame, number / RATE)
    return media.encode(path, frames, rate=RATE, options={"preset": "ultrafast"})


def figures(frame, parts=(HEAD, SHIRT, TROUSERS)):
    mask = np.any([np.abs(frame - np.array(part)).max(axis=2) < 25 for part in parts], axis=0)
    mask = geometry.morphed(geometry.morphed(mask, cv2.MORPH_OPEN, 5), cv2.MORPH_CLOSE, 9)
    return [geometry.bounds(part) for part in geometry.parts(mask, 100)]


def upright_figures(frame):
    return [box for box in figures(frame) if box[3] - box[1] > 100 > box[2] - box[0]]


def walks_in(frame, time):
    put(frame, FIGURE, np.interp(time, [3.5, 6], [-20, 160]), 130)


def falls(frame, time, at=6):
    if time < at:
        put(frame, FIGURE, np.interp(time, [at - 2.5, at], [-20, 160]), 130)
    else:
        put(frame, np.rot90(FIGURE), 160, 170)


def falls_in_the_warm_up_and_crawls(frame, time):
    if time < 1.2:
        put(frame, FIGURE, 100, 130)
    else:
        put(frame, np.rot90(FIGURE), np.interp(time, [6, 9], [100, 230]), 170)


def falls_and_is_passed(frame, time):
    falls(frame, time)
    put(frame, FIGURE, np.interp(time, [7, 11], [340, -20]), 140)


def reaches_in(frame, time):
    put(frame, np.rot90(FIGURE), np.interp(time, [4, 5], [WIDTH + 60, WIDTH]), 170)


@pytest.mark.parametrize(
    ("scene", "detect"),
    [
        (falls, upright_figures),
        (falls, lambda frame: figures(frame, [SHIRT, TROUSERS])),
        (walks_in, lambda frame: figures(frame, [SHIRT, TROUSERS])),
        (walks_in, lambda frame: figures(frame, [HEAD, SHIRT])),
        (walks_in, lambda frame: figures(frame, [TROUSERS])),
        (walks_in, lambda frame: [box for box in figures(frame) if box[2] < 100]),
        (falls_in_the_warm_up_and_crawls, upright_figures),
        (falls_and_is_passed, upright_figures),
        (reaches_in, lambda frame: []),
    ],
    ids="lying lying-head head legs torso lost warm-up passed half-out-of-view".split(),
)
def test_what_the_detector_misses_of_a_person_is_no_garment(tmp_path, scene, detect):
    video = film(tmp_path / "a.mp4", 14, scene)
    assert vidjax.find_garments(video, tmp_path, None, detect, boxes=False)["garments"] == []


def test_someone_who_is_detected_late_is_taken_back_from_every_file(tmp_path):
    def strolls(frame, time):
        put(frame, FIGURE, np.interp(time, [3.5, 5, 14, 18], [-20, 60, 60, 280]), 130)

    def late(frame):
        was_reported.append((tmp_path / "thumbnails/00001.jpg").exists())
        return [box for box in figures(frame) if box[0] > 150]

    was_reported = []
    found = vidjax.find_garments(film(tmp_path / "a.mp4", 20, strolls), tmp_path, None, late)
    assert any(was_reported) and found["garments"] == []
    assert not table(tmp_path / "garments.csv") and not list(tmp_path.glob("thumbnails/*"))
    assert not document(tmp_path / "detections.json")["annotations"]
    records = list(map(json.loads, (tmp_path / "frames.jsonl").read_text().splitlines()))
    assert len(records) == 200 and not any(record["garments"] for record in records)


def carried_in_and_left(frame, time):
    x = np.interp(time, [3.5, 6, 16, 19], [-20, 160, 160, -60])
    put(frame, FIGURE, x, 130)
    put(frame, np.full((36, 40, 3), CLOTH, np.uint8), x + 36 if time < 7 else 196, 130)


def held_out_by_a_clerk(frame, time):
    put(frame, FIGURE, np.interp(time, [3.2, 4.2], [-20, 160]), 130)
    if time >= 7:
        put(frame, np.full((36, 40, 3), CLOTH, np.uint8), np.interp(time, [7, 8], [180, 196]), 130)


@pytest.mark.parametrize("scene", [carried_in_and_left, held_out_by_a_clerk])
def test_a_garment_that_touches_a_person_counts_all_the_while(tmp_path, scene):
    video = film(tmp_path / "a.mp4", 20, scene)
    (garment,) = vidjax.find_garments(video, tmp_path, None, figures)["garments"]
    assert garment["colours"] == ["yellow"] and garment["start"] < 8 and garment["attention"] > 8


@pytest.mark.parametrize(("stripe", "count"), [(CLOTH, 1), (TROUSERS, 0)], ids=["garment", "limb"])
def test_beside_an_upright_person_only_what_is_all_in_their_colours_is_theirs(
    tmp_path, stripe, count
):
    thing = np.tile(np.uint8([TROUSERS] * 8 + [stripe] * 4)[:, None], (3, 44, 1))

    def stands(frame, time):
        put(frame, FIGURE, np.interp(time, [3.2, 4.2], [-20, 160]), 130)
        if time >= 7:
            put(frame, thing, 197, 105)

    def below_the_head(frame):
        return [[*box[:3], box[1] + len(FIGURE)] for box in figures(frame, [HEAD])]

    found = vidjax.find_garments(
        film(tmp_path / "a.mp4", 12, stands), tmp_path, None, below_the_head
    )
    assert len(found["garments"]) == count


def test_someone_who_has_vanished_owns_no_garment_larger_than_themselves(tmp_path):
    def leaves_by_a_door(frame, time):
        if time < 7:
            put(frame, FIGURE, np.interp(time, [3.5, 5.5], [-20, 90]), 130)
        elif time > 9:
            put(frame, np.full((80, 100, 3), TROUSERS, np.uint8), 195, 130)

    video = film(tmp_path / "a.mp4", 14, leaves_by_a_door)
    (garment,) = vidjax.find_garments(video, tmp_path, None, upright_figures)["garments"]
    assert garment["colours"] == ["blue"] and garment["start"] < 10


@pytest.mark.parametrize("clip", ["s1_15", "s2_13"])
def test_a_real_fall_gives_no_garment(real_data, tmp_path, clip):
    video = real_data / f"falls/videos/Fall/{clip}.mp4"
    assert vidjax.find_garments(video, tmp_path, boxes=False)["garments"] == []


@pytest.fixture(scope="module")
def face():
    portrait = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg")))
    return portrait[120:330, 170:350]


def likeness(picture, face):
    """Returns the correlation of the detail that tells faces apart: 6 to 16 cycles a face."""
    bands = []
    for one in (picture, face):
        grey = cv2.resize(np.float32(one[..., :3]).mean(axis=2), (64, 64), interpolation=3)
        band = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 1.6)
        bands.append(band[6:-6, 6:-6].ravel())
    return np.corrcoef(bands)[0, 1]


def pictures_in(page):
    """Yields the bitmaps inside a page's figures, which store them bottom up."""
    for figure in re.findall(r"svg\+xml;base64,([^\"]+)", page.read_text()):
        for png in re.findall(rb"png;base64,([^\"]+)", base64.b64decode(figure)):
            content = base64.b64decode(png.replace(b"&#10;", b""))
            yield np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))[::-1]


@pytest.mark.parametrize(
    ("settings", "is_shown"),
    [({}, False), ({"method": "paper"}, False), ({"pictures": "original"}, True)],
)
def test_no_output_shows_a_face_though_the_detector_finds_nobody(
    tmp_path, face, settings, is_shown
):
    still, moving = cv2.resize(face, (160, 200)), cv2.resize(face, (80, 100))

    def draw(frame, time):
        put(frame, still, 90, 120)
        put(frame, moving, np.interp(time, [3.2, 4.2], [360, 250]), 120)

    video = film(tmp_path / "a.mp4", 7, draw)
    vidjax.find_garments(video, tmp_path, settings, lambda frame: [])
    last = vidjax.read_video(tmp_path / "annotated.mp4").frames[-1]
    room = cv2.resize(next(pictures_in(tmp_path / "report.html")), (WIDTH, HEIGHT))
    thumbnails = [np.asarray(Image.open(file)) for file in tmp_path.glob("thumbnails/*")]
    assert thumbnails
    shown = [last[20:220, 10:170], last[70:170, 210:290], room[20:220, 10:170], *thumbnails]
    likenesses = [likeness(picture, face) for picture in shown]
    assert min(likenesses) > 0.6 if is_shown else max(likenesses) < 0.45


@pytest.mark.parametrize("size", [(48, 56), (640, 480), (1080, 1920), (3840, 2160)])
def test_a_face_that_fills_the_frame_is_hidden_at_any_resolution(face, size):
    frame = cv2.resize(face, size)
    assert likeness(pictures.Anonymous(frame).frame(frame), face) < 0.45 < likeness(frame, face)


def test_drawings_keep_a_rooms_lines_and_a_garments_stripes():
    room = np.full((HEIGHT, WIDTH, 3), 200, np.uint8)
    room[:, 150:] = 120
    style = pictures.Anonymous(room)
    assert abs(style.frame(room)[100, :, 0].argmin() - 150) <= 2

    stripes = np.tile(np.uint8([(200, 20, 20)] * 10 + [(20, 40, 210)] * 10), (120, 8, 1))
    thumbnail = style.thumbnail(pictures.Cutout(stripes, np.ones((120, 160), bool)))
    assert np.abs(thumbnail[..., :3] - stripes.astype(int)).mean() < 20
