"""Words tell garments from other things and name them, and each customer counts once."""

import json

import cv2
import numpy as np
import pytest
from media import document, table
from test_garments_people import CLOTH, FIGURE, HEAD, figures, film, put
from test_runs import Page

import vidjax
from vidjax.apps.garments import geometry, words
from vidjax.apps.garments.people import Person
from vidjax.apps.garments.visitors import Visitors
from vidjax.video.footage import Frame

KIND = "<साड़ी>"
YELLOW, BROWN = (np.full((36, 40, 3), colour, np.uint8) for colour in (CLOTH, (120, 60, 10)))


def by_colour(closeup):
    """Knows that yellow things are garments, and brown ones boxes."""
    is_yellow = np.abs(np.median(closeup.pixels[closeup.mask], axis=0) - CLOTH).max() < 40
    return words.Verdict(0.95 if is_yellow else 0.1, KIND, "box")


@pytest.fixture
def judge(monkeypatch):
    def use(function):
        stand_in = words.Words(embed=lambda picture: np.ones(1), judge=function)
        monkeypatch.setattr("vidjax.apps.garments.find.load_words", lambda _: stand_in)

    use(by_colour)
    return use


def nobody(frame):
    return []


@pytest.fixture(scope="module")
def two_things(tmp_path_factory):
    def draw(frame, time):
        put(frame, YELLOW, np.interp(time, [3.2, 4.2], [-30, 80]), 120)
        put(frame, BROWN, np.interp(time, [3.2, 4.2], [350, 240]), 120)

    return film(tmp_path_factory.mktemp("things") / "a.mp4", 7, draw)


def test_a_box_is_passed_over_and_a_garment_has_its_kind_in_every_file(judge, two_things, tmp_path):
    (garment,) = vidjax.find_garments(two_things, tmp_path, None, nobody)["garments"]
    assert (garment["id"], garment["kind"], garment["colours"]) == (1, KIND, ["yellow"])
    assert [row["kind"] for row in table(tmp_path / "garments.csv")] == [KIND]
    assert {one["kind"] for one in document(tmp_path / "detections.json")["annotations"]} == {KIND}
    page = Page(tmp_path / "report.html").text
    assert f"yellow {KIND}" in page and "Interest by kind" in page and "box (4 s)" in page
    last = json.loads((tmp_path / "frames.jsonl").read_text().splitlines()[-1])
    assert [other["looks_like"] for other in last["others"]] == ["box"]


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({"words.threshold": 0.05}, {KIND}),
        ({"words.check": False}, {None}),
        ({"method": "paper"}, {None}),
    ],
)
def test_without_the_check_both_count(judge, two_things, tmp_path, settings, kinds):
    garments = vidjax.find_garments(two_things, tmp_path, settings, nobody)["garments"]
    assert len(garments) == 2 and {garment["kind"] for garment in garments} == kinds


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"words.kinds": "sari", "words.check": False}, "no effect with words.check=false"),
        ({"words.threshold": 0.5, "method": "paper"}, "no effect with method=paper"),
        ({"words.kinds": ""}, "words.kinds must be one or more names"),
        ({"words.others": ["bag", 3]}, "words.others must be one or more names"),
        ({"words.kinds": "sari, Bag"}, "'bag' is in words.kinds and words.others"),
        ({"words.threshold": 25}, "words.threshold"),
        ({"words.weights": "/no/such/folder"}, "/no/such/folder"),
        ({"people.remember": -1}, "people.remember"),
    ],
)
def test_wrong_words_are_refused(two_things, tmp_path, settings, message):
    with pytest.raises(vidjax.UserError, match=message):
        vidjax.find_garments(two_things, tmp_path, settings, nobody)


def test_cloth_that_shows_no_cut_is_a_garment_unless_it_has_the_rooms_own_colours():
    def verdict(shares, is_like_the_room):
        logits = np.log([*shares[:2], *[shares[2] / 4] * 4, *shares[3:]])
        found = words.verdict(logits, ["sari", "shirt"], ["bag", "mat"], is_like_the_room)
        return round(found.probability, 2), found.kind, found.otherwise

    folded, shirt = (0.1, 0.05, 0.7, 0.05, 0.1), (0.05, 0.7, 0.1, 0.1, 0.05)
    assert verdict(folded, False) == (0.85, "cloth", "mat")
    assert verdict(folded, True)[0] == 0.15
    assert verdict(shirt, False) == (0.85, "shirt", "bag")
    assert verdict(shirt, True)[:2] == (0.75, "shirt")


def test_a_mat_that_has_slipped_is_like_the_room_and_a_garment_on_it_is_not():
    room = np.tile(np.uint8([(200, 30, 30)] * 8 + [(230, 230, 230)] * 8), (256, 16, 1))
    mask = geometry.filled([np.array([100, 100, 150, 140])], room)
    for thing, expected in [(np.roll(room, 8, axis=1), True), (np.uint8(CLOTH), False)]:
        pixels = np.where(mask[..., None], thing, room)
        closeup = words.Closeup.of(view_of(pixels), mask, pixels, room)
        assert closeup.is_like_the_room == expected


@pytest.mark.parametrize(("probability", "count"), [(0.7, 1), (1.0, 0)], ids=["doubtful", "sure"])
def test_words_overrule_only_a_doubtful_detection(judge, tmp_path, probability, count):
    def draw(frame, time):
        put(frame, np.tile(YELLOW, (2, 1, 1)), np.interp(time, [3.2, 7], [-30, 200]), 120)

    def fooled(frame):
        return [[*box, probability] for box in figures(frame, [CLOTH]) if box[2] < 190]

    video = film(tmp_path / "a.mp4", 11, draw)
    assert len(vidjax.find_garments(video, tmp_path, None, fooled)["garments"]) == count
    assert not vidjax.find_garments(video, tmp_path, {"words.check": False}, fooled)["garments"]


def test_siglip_names_a_shirt_and_passes_over_a_box(tmp_path):
    shirt = np.zeros((100, 110), np.uint8)
    half = [(55, 14), (44, 2), (26, 6), (2, 32), (16, 46), (27, 36), (27, 98)]
    cv2.fillPoly(shirt, [np.array(half + [(110 - x, y) for x, y in half[::-1]])], 1)
    sides = {
        (205, 165, 110): [(240, 115), (202, 100), (240, 85), (278, 100)],
        (165, 130, 85): [(240, 115), (202, 100), (202, 140), (240, 155)],
        (125, 100, 65): [(240, 115), (278, 100), (278, 140), (240, 155)],
        (175, 135, 80): [(225, 109), (218, 106), (256, 91), (263, 94)],  # tape
    }

    def draw(frame, time):
        if time > 3.5:
            frame[70:170, 30:140][shirt > 0] = (200, 30, 40)
            for colour, corners in sides.items():
                cv2.fillPoly(frame, [np.array(corners)], colour)

    found = vidjax.find_garments(film(tmp_path / "a.mp4", 6, draw), tmp_path, None, nobody)
    assert [(one["kind"], one["colours"]) for one in found["garments"]] == [("shirt", ["red"])]
    assert "box (" in Page(tmp_path / "report.html").text


@pytest.fixture(scope="module")
def three_visits(tmp_path_factory):
    """Someone comes to a garment twice, and someone in other clothes comes in between."""
    other = FIGURE.copy()
    other[26:] = (200, 20, 20)

    def draw(frame, time):
        if time > 3.5:
            put(frame, YELLOW, 120, 130)
        for start, figure in [(6, FIGURE), (13, other), (20, FIGURE)]:
            path = np.interp(time - start, [0, 1, 2, 3], [340, 190, 190, 340])
            put(frame, figure, path, 130)
        frame[...] = frame * (0.85 if time > 18 else 1)

    return film(tmp_path_factory.mktemp("visits") / "a.mp4", 24, draw)


@pytest.mark.parametrize(("settings", "count"), [({}, 2), ({"people.remember": 5}, 3)])
def test_a_customer_who_comes_back_counts_once(judge, three_visits, tmp_path, settings, count):
    def below_the_head(frame):
        heads = figures(frame, [HEAD, np.multiply(HEAD, 0.85)])
        return [[*box[:3], box[1] + len(FIGURE)] for box in heads]

    found = vidjax.find_garments(three_visits, tmp_path, settings, below_the_head)
    assert found["customers"] == found["garments"][0]["customers"] == count
    assert f"1 garment and {count} customers" in Page(tmp_path / "report.html").text


def view_of(pixels, time=0):
    return geometry.View(Frame(time, time + 1, lambda _: pixels), pixels, np.ones(4))


def numbers(scenes, embed=None, remember=60, height=200):
    """Each scene is the ids of figures in the same clothes, and each id has its own place."""
    visitors, people = Visitors(remember, embed), {}
    for time, ids in enumerate(scenes):
        frame = np.full((300, 320, 3), 128, np.uint8)
        for n in ids:
            frame[40 : 40 + height, 60 * n : 60 * n + 32] = cv2.resize(FIGURE, (32, height))
            frame[40, 60 * n] = n
            box = np.array([60 * n, 40, 60 * n + 32, 40 + height], float)
            people[n] = Person(n, box, False, True, True, True, True)
        visitors.see(view_of(frame, time), [people[n] for n in ids])
    return [visitors.number(person) for person in people.values()]


def test_people_in_like_clothes_stay_apart_if_seen_together_or_unlike_in_other_ways():
    assert numbers([[1], [2]]) == [1, 1]
    assert numbers([[1], [2]], remember=0) == [1, 2]
    assert numbers([[1], [1, 2]]) == [1, 2]
    assert numbers([[1], [2, 3]]) == [1, 1, 2]

    def odd_or_even(crop):
        return np.eye(2)[crop[0, 0, 0] % 2]

    assert numbers([[1], [2], [3]], odd_or_even) == [1, 2, 1]
    assert numbers([[1], [2], [3]], odd_or_even, height=80) == [1, 1, 1]
