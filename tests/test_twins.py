"""Copies, and the pieces or frames of one take, must not lie on both sides of a split."""

import collections
import dataclasses
import shutil
from pathlib import Path

import media
import numpy as np
import pytest
from media import still
from PIL import Image

import vidjax
from vidjax.base import cache
from vidjax.base.errors import UserError
from vidjax.data import descriptors, neighbours, survey, target, twins, unseen
from vidjax.data.builder import load_builder
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import Example, Listing
from vidjax.data.qualifications import qualifications
from vidjax.video import find_media, read_video


def build(path, config="folder", **keys):
    data = vidjax.load_config(config, {"data.path": str(path)} | keys).data
    builder = load_builder(data.builder)
    return builder.build(data, builder.listing(data))


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).resize((64, 64)).save(path)


def checked(examples, **keys):
    return checked_dataset(Listing(list(examples)), vidjax.load_config("folder", keys).data)


def pan(take):
    """Returns 24 frames that move across a scene with colours of its own."""
    random = np.random.RandomState(take)
    palette = random.randint(30, 210, (4, 3), np.uint8)
    scene = np.asarray(Image.fromarray(palette[random.randint(0, 4, (6, 12))]).resize((96, 48)))
    return np.array([scene[:, left : left + 48] for left in range(24)])


def room(take):
    """Returns 8 frames of a small thing that crosses the view of one fixed camera."""
    random = np.random.RandomState(take)
    frames = pan(99)[:1].repeat(8, axis=0)
    top, left, colour = random.randint(0, 36), random.randint(0, 20), random.randint(0, 255, 3)
    for number, frame in enumerate(frames):
        frame[top : top + 12, left + 2 * number : left + 2 * number + 12] = colour
    return frames


RELATIVES = {
    "adjacent": lambda frames: np.array_split(frames, 3),
    "overlapping": lambda frames: [frames[:12], frames[6:18], frames[12:]],
    "with gaps": lambda frames: np.array_split(frames, 5)[::2],
    "copies": lambda frames: [frames, frames[:, ::2, ::2], frames[:, 2:-2, 2:-2] + np.uint8(12)],
}


def clip(folder, name, frames, label, **fields):
    """Writes a video under a name that tells nothing. The example's id is `name`."""
    path = folder / f"{cache.key(name)}.mp4"
    media.encode(path, frames, options={"preset": "ultrafast"})
    return Example(name, str(path), label, **fields)


def takes_in(examples):
    return {example.id.split()[0] for example in examples}


def torn(examples):
    sides = {(example.id.split()[0], example.split) for example in examples}
    return len(sides) - len(takes_in(examples))


@pytest.fixture(scope="module", params=RELATIVES)
def pieces(request, tmp_path_factory):
    """Three relatives from each of 16 takes, with ids such as "7 2"."""
    folder = tmp_path_factory.mktemp("pieces")
    return [
        clip(folder, f"{take} {number}", frames, "ab"[take % 2])
        for take in range(16)
        for number, frames in enumerate(RELATIVES[request.param](pan(take)))
    ]


def test_relatives_stay_together_whatever_their_labels(pieces):
    labels = np.random.RandomState(0).choice(["a", "b"], len(pieces)).tolist()
    shuffled = [dataclasses.replace(e, label=new) for e, new in zip(pieces, labels, strict=True)]
    for examples in (pieces, shuffled):
        dataset = checked(examples)
        assert torn(dataset.examples) == 0 and len(dataset.examples) == 48
        assert len({example.group for example in dataset.examples}) >= 14
    assert torn(checked(pieces, **{"data.near_duplicates": 0}).examples) > 5


def test_the_split_does_not_depend_on_the_frames_that_the_model_sees(pieces):
    other = checked(pieces, **{"data.num_frames": 1, "data.stride": 2})
    assert other == checked(pieces)


def test_a_given_split_loses_the_relatives_of_its_test_clips(pieces):
    tested = ("0 1", "1 1", "2 1")
    given = [dataclasses.replace(e, split="test" if e.id in tested else "train") for e in pieces]
    dataset = checked(given)
    assert torn(dataset.examples) == 0 and len(dataset.dropped) == 6
    assert [example.id for example in dataset.split("test")] == list(tested)


def test_relatives_in_different_given_groups_share_a_split_and_keep_their_groups(pieces):
    dataset = checked(dataclasses.replace(example, group=example.id) for example in pieces)
    assert torn(dataset.examples) == 0 and not dataset.dropped
    assert all(example.group == example.id for example in dataset.examples)


def test_an_adaptation_target_loses_the_relatives_of_the_source(pieces):
    source = [e for e in pieces if e.id.endswith(" 1") and int(e.id.split()[0]) < 12]
    others = [dataclasses.replace(e, split="target") for e in pieces if e.id.endswith(" 0")]
    dataset = target.added(checked(source), others, survey.OVERVIEW)
    assert takes_in(dataset.target) == {"12", "13", "14", "15"}


def test_new_data_is_checked_against_a_run_whose_files_are_gone(tmp_path, own_cache, caplog):
    old = [clip(tmp_path / "old", f"{n} 0", pan(n)[:12], "ab"[n % 2]) for n in range(12)]
    new = [clip(tmp_path / "new", f"{n} 1", pan(n)[12:], "ab"[n % 2]) for n in range(16)]
    dataset = checked(old)
    unseen.save_descriptors(tmp_path / "looks", dataset)
    shutil.rmtree(tmp_path / "old")
    shutil.rmtree(own_cache)
    new, _ = survey.survey(new, survey.OVERVIEW)

    assert len(unseen.unseen(new, [unseen.Seen(dataset, 10)], ["a", "b"]).examples) == 16
    assert "10 of the run's training files have moved" in caplog.text
    seen = unseen.Seen(dataset, 10, unseen.load_descriptors(tmp_path / "looks"))
    fair = unseen.unseen(new, [seen], ["a", "b"])
    assert takes_in(fair.examples) == takes_in(dataset.split("test")) | {"12", "13", "14", "15"}
    assert "the run trained on a nearly identical clip" in fair.dropped[0].reason


def test_a_fixed_camera_can_be_split_and_loses_only_copies(tmp_path):
    examples = [clip(tmp_path, str(n), room(n), "ab"[n % 2]) for n in range(40)]
    dataset = checked(examples)
    assert 6 <= len(dataset.split("test")) <= 10 and not dataset.dropped
    assert "fixed camera" in qualifications(dataset, dataset.split("test"))[1]

    given = [dataclasses.replace(e, split="test" if int(e.id) < 10 else "") for e in examples]
    copy = clip(tmp_path, "copy", room(3) + np.uint8(1), "b")
    assert [file.path for file in checked([*given, copy]).dropped] == [copy.path]


def test_a_fixed_cameras_cropped_copies_stay_with_their_originals(tmp_path):
    examples = []
    for take in range(30):
        examples.append(clip(tmp_path, f"{take} whole", room(take), "ab"[take % 2]))
        cropped = room(take)[:, 1:-1, 1:-1]
        examples.append(clip(tmp_path, f"{take} cropped", cropped, "ab"[take % 2]))
    assert torn(checked(examples).examples) == 0


def test_flat_colours_can_be_split(colours):
    counts = collections.Counter((e.label, e.split) for e in build(colours).examples)
    assert len(counts) == 9 and sum(counts.values()) == 30


def test_clips_that_only_share_black_frames_are_unrelated(tmp_path):
    examples = []
    for take in range(12):
        frames = pan(take)
        frames[:6] = 0
        examples.append(clip(tmp_path, str(take), frames, "ab"[take % 2]))
    assert not any(example.group for example in checked(examples).examples)


def test_two_takes_in_each_class_are_too_few(tmp_path):
    examples = [
        clip(tmp_path, f"{take} {number}", frames, "ab"[take % 2])
        for take in range(4)
        for number, frames in enumerate(np.array_split(pan(take), 4))
    ]
    with pytest.raises(UserError, match=r"count as one. These have fewer:\s+a: 2\s+b: 2"):
        checked(examples)


def synthetic(count, noise):
    """Returns descriptors in which each even place has a relative at the next."""
    random = np.random.default_rng(0)
    shape = (1 + descriptors.FRAMES, descriptors.WIDTH)
    vectors = random.standard_normal((count // 2, *shape), np.float32).repeat(2, axis=0)
    vectors += noise * random.standard_normal((count, *shape), np.float32)
    return np.float16(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def test_among_many_clips_relatives_are_found_without_comparing_all_pairs():
    vectors = synthetic(8000, 0.3)
    for many in (vectors, vectors[:1].repeat(8000, axis=0)):
        assert sum(len(places) ** 2 for places in neighbours.neighbourhoods(many)) < 1200 * 8000
    examples = [Example(str(n), "", str(n // 2 % 5), digest=str(n)) for n in range(8000)]
    pairs = np.reshape(list(twins.find(examples, vectors, 10).sure.values()), (-1, 2))
    assert np.mean(pairs[:, 0] == pairs[:, 1]) > 0.98 and len(set(pairs[:, 0])) == 4000


def test_pieces_of_real_clips_are_rarely_torn(real_data, tmp_path):
    examples = []
    for take, path in enumerate(sorted((real_data / "ucf101").glob("*/*/*_g2[45]_*"))):
        for number, frames in enumerate(np.array_split(read_video(path, 48, 64).frames, 3)):
            examples.append(clip(tmp_path, f"{take} {number}", frames, "ab"[take % 2]))
    assert len(examples) == 60 and torn(checked(examples).examples) <= 1


def test_a_real_fixed_camera_keeps_its_given_split(real_data):
    tested = ("eli", "ido", "ira")
    examples = [
        Example(p.name, str(p), p.parent.name, split="test" if p.name.startswith(tested) else "")
        for p in find_media(real_data / "weizmann")
    ]
    assert len(checked(examples).examples) == 36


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
    assert sum(e.split == "test" for e in examples) in (20, 25)  # whole shots, near a fifth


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


def test_a_given_split_loses_its_near_twins_however_many(tmp_path):
    for number in range(24):
        still(tmp_path / "train" / "ab"[number % 2] / f"{number}.jpg", number)
    still(tmp_path / "test/a/twin.jpg", 4, 1)
    for number in range(1, 16, 2):
        still(tmp_path / f"test/b/{number}.png", number)
    dropped = build(tmp_path).dropped
    assert sorted(int(Path(file.path).stem) for file in dropped) == [1, 3, 4, *range(5, 16, 2)]
    assert str(dropped[0]).endswith(
        "4.jpg: is in train, and nearly identical to test/a/twin.jpg in test"
    )
    for number in range(17, 24, 2):
        still(tmp_path / f"test/b/{number}.png", number)
    with pytest.raises(UserError, match=r"(?s)no usable training example:\s+b\n.*split leaks"):
        build(tmp_path)


def test_stills_in_a_folder_for_each_video_are_checked_too(tmp_path):
    for take in range(16):
        for number, frame in enumerate(pan(take)[:12:4]):
            side = "test" if take < 6 else "train"
            save(tmp_path / side / "ab"[take % 2] / f"v{take}/{number}.png", frame)
    for number, frame in enumerate(pan(6)[12::4]):
        save(tmp_path / f"test/a/later/{number}.png", frame)
    assert [Path(file.path).parent.name for file in build(tmp_path).dropped] == ["v6"] * 3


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


def test_clips_that_mostly_show_one_empty_scene_are_not_copies(tmp_path):
    examples = []
    for number in range(20):
        frames = np.repeat(pan(0)[:1], 16, axis=0)
        # The action is in a frame that is compared only in every fifth clip.
        frames[3 if number % 5 else 2, number : number + 20, 10:30] = 255 * (number % 2)
        path = media.encode(tmp_path / f"{number}.mp4", frames)
        split = "test" if number < 4 else "train"
        examples.append(Example(str(number), str(path), "ab"[number % 2], split=split))
    assert checked(examples).dropped == []
