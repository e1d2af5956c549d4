"""Stills without groups: the frames of one shot must not lie on both sides of a split."""

import collections
from pathlib import Path

import media
import numpy as np
import pytest
from media import still
from PIL import Image

from vidjax.config import loading
from vidjax.data.builder import load_builder


def build(path, config="folder", **keys):
    data = loading.load(config, {"data.path": str(path)} | keys).data
    builder = load_builder(data.builder)
    return builder.build(data, builder.listing(data))


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).resize((64, 64)).save(path)


@pytest.mark.parametrize("config", ["folder", "cricket_resnet152_fc:small", "sports_blocks_rbm"])
def test_near_twins_stay_on_one_side_whatever_their_names(tmp_path, config):
    for shot in range(20):
        for frame in range(2):
            still(tmp_path / "ab"[shot % 2] / f"{frame}-{shot}.jpg", shot, frame)
    examples = build(tmp_path, config).examples
    sides = {(Path(e.id).stem.split("-")[1], e.group, e.split) for e in examples}
    assert len(sides) == 20 and all(group for _, group, _ in sides)


@pytest.mark.parametrize("seed", range(3))
def test_a_shot_in_which_everything_moves_stays_on_one_side(tmp_path, seed):
    random = np.random.RandomState(0)
    for shot in range(24):
        cells = random.randint(0, 80, (64, 3)) + random.randint(0, 170, 3)
        for number in range(5 * shot, 5 * shot + 5):
            save(tmp_path / f"{shot % 2}/{number}.jpg", random.permutation(cells).reshape(8, 8, 3))
    examples = build(tmp_path, seed=seed).examples
    assert len({(int(Path(e.id).stem) // 5, e.split) for e in examples}) == 24
    assert sum(e.split == "test" for e in examples) == 20


def test_a_fixed_cameras_stills_are_split_in_stretches(tmp_path):
    random = np.random.RandomState(0)
    room = random.randint(0, 255, (8, 8, 3)).repeat(8, 0).repeat(8, 1)
    for number in range(100):
        (pixels := room.copy())[30:32, 30:32] = random.randint(0, 255, (2, 2, 3))
        save(tmp_path / f"{number // 50}/{number}.png", pixels)
    examples = sorted(build(tmp_path).examples, key=lambda e: int(Path(e.id).stem))
    sides = np.array([example.split for example in examples]).reshape(2, 50)
    assert collections.Counter(sides.ravel()) == {"train": 68, "validation": 12, "test": 20}
    assert (sides != np.roll(sides, 1, axis=1)).sum(axis=1).tolist() == [3, 3]


def test_a_given_split_loses_a_near_twin_but_never_much_of_a_class(tmp_path, caplog):
    for number in range(24):
        still(tmp_path / "train" / "ab"[number % 2] / f"{number}.jpg", number)
    still(tmp_path / "test/a/twin.jpg", 4, 1)
    for number in range(1, 24, 2):
        still(tmp_path / f"test/b/{number}.png", number)
    (dropped,) = build(tmp_path).dropped
    assert str(dropped).endswith(
        "4.jpg: is in train, and nearly identical to test/a/twin.jpg in test"
    )
    assert "12 stills of b look just like" in caplog.text


def test_evaluate_leaves_out_a_near_twin_of_a_training_still(cli, tmp_path):
    for number in range(24):
        side = "train" if number < 16 else "val" if number < 20 else "test"
        still(tmp_path / "old" / side / "ab"[number % 2] / f"{number}.jpg", number)
    for number in (0, 30, 31, 32):
        still(tmp_path / "new" / "ab"[number % 2] / f"{number}.png", number)
    assert cli(*media.train_command(tmp_path / "old", tmp_path / "run"))[0] == 0
    _, scores, _ = cli("evaluate", tmp_path / "run", "--data", tmp_path / "new")
    assert scores["count"] == 3
    assert "nearly identical still, train/a/0.jpg" in scores["left_out"][0]["reason"]


def test_a_run_from_before_the_key_keeps_its_split_and_still_resumes():
    today = loading.to_plain(loading.load("folder"))
    stored = today | {"data": {k: v for k, v in today["data"].items() if k != "near_duplicates"}}
    assert loading.from_plain(stored).data.near_duplicates == 0
    assert loading.differences(stored, today) == []
    assert loading.differences(loading.to_plain(loading.from_plain(stored)), today) != []
