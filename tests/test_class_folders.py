"""Class folders: of frames or of stills, at which level, and what in them is no example."""

import collections
import random
import re
import tempfile
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

import vidjax
from vidjax.base.errors import UserError
from vidjax.config import base
from vidjax.data import layouts, target
from vidjax.data.sampler import Sampler
from vidjax.video import clips


def scene(seed):
    return np.random.RandomState(seed).randint(200, size=(4, 4, 3)).astype(np.uint8)


def moving(seed, count=3):
    """Returns frames in which a white square crosses a background of their own."""
    frames = np.array([scene(seed).repeat(8, 0).repeat(8, 1)] * count)
    for number, frame in enumerate(frames):
        frame[2 * number : 2 * number + 6, 4:10] = 255
    return frames


def unrelated(seed, count=3):
    return [moving(1000 * seed + 999 - n, 1)[0] for n in range(count)]


def half_alike(seed, count=3):
    """Returns pictures that share a part, as those of one product or of a fast pan do."""
    return [(0.65 * moving(seed, 1)[0] + 0.35 * p).astype(np.uint8) for p in unrelated(seed, count)]


def fill(root, folders, pictures=moving, name="img_{:05d}.png", count=3):
    for seed, folder in enumerate(folders.split() if isinstance(folders, str) else folders):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pictures(seed, count), 1):
            Image.fromarray(picture).save(root / folder / name.format(number))
    return root


def touch(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(root, **options):
    return layouts.discover(root, layouts.Options(**options))


def labels(root, **options):
    return {example.id: example.label for example in read(root, **options).examples}


def test_frames_beside_flow_pictures(tmp_path):
    folders = [f"{label}/clip0{n}" for label in ("drop", "slide") for n in range(3)]
    for name in ("img_{:05d}.jpg", "flow_x_{:05d}.jpg", "flow_y_{:05d}.jpg"):
        fill(tmp_path, folders, name=name)
    listing = read(tmp_path)
    assert [(e.id, e.label, e.split) for e in listing.examples] == [
        (folder, folder.split("/")[0], "") for folder in folders
    ]
    assert listing.reading == (
        "Read the class folders: 6 examples; folders of frames at an assumed 25 fps; "
        "classes drop, slide; no split given."
    )
    (unused,) = listing.unused
    assert unused.startswith("drop/clip00/flow_x_00001.jpg") and "35 more" in unused


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("a/1 a/2 b/1 b/2", "a/1 a/2 b/1 b/2"),
        ("a/x/rgb a/x/flow a/x/depth b/y/rgb b/y/flow_x", "a/x b/y"),
        ("a/x a/x/flow b/y b/y/thumbnails", "a/x b/y"),
        ("rgb/a/x rgb/b/y tvl1_flow/u/a/x tvl1_flow/u/b/y", "rgb/a/x rgb/b/y"),
        ("flow/x flow/y jam/z thumbs/w", "flow/x flow/y jam/z thumbs/w"),
        ("a/clip0 a/clip1 b/clip0 test/clip0", "a/clip0 a/clip1 b/clip0"),
        ("a/x.mp4 a/y.jpg b/A0.1", "a/x.mp4 a/y.jpg b/A0.1"),
    ],
)
def test_which_folders_are_clips(tmp_path, folders, expected):
    assert " ".join(labels(fill(tmp_path, folders))) == expected


def test_frames_that_were_taken_from_a_video_beside_them_are_left_out(tmp_path):
    touch(tmp_path / "1", "videos/a/x.mp4 videos/b/y.mp4")
    fill(tmp_path / "1", "rawframes/a/x rawframes/b/y")
    assert labels(tmp_path / "1") == {"videos/a/x.mp4": "a", "videos/b/y.mp4": "b"}
    fill(touch(tmp_path / "2", "a/x.mp4 b/y.mp4"), "a/x b/z")
    assert list(labels(tmp_path / "2")) == ["a/x.mp4", "b/y.mp4", "b/z"]


@pytest.mark.parametrize("pictures", [moving, unrelated])
@pytest.mark.parametrize(
    "folders", ["a b", "train/a train/b test/a", "a/train a/test b/train", "a/all b/all", "0 1 2"]
)
def test_pictures_directly_in_their_class_are_stills(tmp_path, folders, pictures):
    listing = read(fill(tmp_path, folders, pictures))
    assert len(listing.examples) == 3 * len(folders.split())
    assert all(example.is_still for example in listing.examples)
    assert len(listing.classes) == (3 if folders == "0 1 2" else 2)


SUBCLASSES = "cat/manx cat/tabby dog/pug dog/collie"


def test_unrelated_stills_in_subclasses_stay_stills(tmp_path):
    fill(tmp_path, SUBCLASSES, unrelated)
    assert collections.Counter(labels(tmp_path).values()) == {"cat": 6, "dog": 6}
    assert read(tmp_path, class_level=2).classes == ["collie", "manx", "pug", "tabby"]
    assert list(labels(tmp_path, pictures="frames")) == sorted(SUBCLASSES.split())


def test_each_key_that_the_message_offers_gives_the_reading_that_it_shows(tmp_path):
    fill(tmp_path, SUBCLASSES, half_alike)
    with pytest.raises(UserError, match="frames of clips, or stills") as caught:
        read(tmp_path)
    picture = str(caught.value).splitlines()[1].strip()
    offered = re.findall(r"(\S+) is .* class (\w+): --config.data\.(\w+)=(\w+)", str(caught.value))
    assert len({(name, label) for name, label, *_ in offered}) == 3
    for name, label, key, value in offered:
        name = picture if name == "it" else name
        assert labels(tmp_path, **{key: int(value) if value.isdigit() else value})[name] == label


def test_frames_may_be_asked_for_as_stills_and_then_stay_together(tmp_path):
    listing = read(fill(tmp_path, "a/1 a/2 a/3 b/4 b/5 b/6"), pictures="stills")
    assert len(listing.examples) == 18
    assert all(example.id.startswith(f"{example.group}/") for example in listing.examples)


@pytest.mark.parametrize("folders", ["frames/clip0 frames/clip1", "11 12 13 14 15 16"])
def test_clips_without_labels_never_become_classes(tmp_path, folders):
    with pytest.raises(UserError, match=r"(?s)clips without labels.*table.*class_level=1"):
        read(fill(tmp_path, folders))
    assert len(read(tmp_path, class_level=1).classes) == len(folders.split())


@pytest.mark.parametrize("people", ["Subject_1 Subject_2 Subject_3", "ann bo cy"])
@pytest.mark.parametrize("form", ["videos", "frames", "frames in clips"])
def test_people_above_actions_need_the_key_and_then_are_groups(tmp_path, people, form):
    folders = [f"set/{who}/{what}" for who in people.split() for what in ("drop", "slide")]
    if form == "videos":
        touch(tmp_path, " ".join(f"{folder}/1.mp4" for folder in folders))
    else:
        fill(tmp_path, folders if form == "frames" else [f"{f}/take1" for f in folders])
    with pytest.raises(UserError, match=r"(?s)same subfolders.*level=1.*drop.*class_level=2"):
        read(tmp_path)
    listing = read(tmp_path, class_level=2)
    assert [f"set/{e.group}/{e.label}" for e in listing.examples] == folders
    assert "classes drop, slide; groups from the folders at level 1" in listing.reading
    assert read(tmp_path, class_level=1).classes == people.split()


@pytest.mark.parametrize(
    ("inner", "groups"),
    [("day night", [""]), ("take1 take2 take3", [""]), ("person1 person2", ["person1", "person2"])],
)
def test_subfolders_that_are_plainly_no_classes_need_no_key(tmp_path, inner, groups):
    touch(tmp_path, " ".join(f"{a}/{b}/1.mp4" for a in ("car", "bus") for b in inner.split()))
    listing = read(tmp_path)
    assert (listing.classes, sorted({e.group for e in listing.examples})) == (
        ["bus", "car"],
        groups,
    )


def test_a_level_is_counted_without_splits_and_must_exist(tmp_path):
    touch(tmp_path, "train/s1/a/1.mp4 train/s1/b/1.mp4 train/s2/a/1.mp4 test/s3/b/1.mp4")
    for options in ({"class_level": 2}, {"class_level": 3}, {"class_level": 7, "scoring": True}):
        assert read(tmp_path, **options).classes == ["a", "b"]
    with pytest.raises(UserError, match=r"(?s)do not go so deep.*level 2: a, b"):
        read(tmp_path, class_level=4)


def test_previews_and_the_stills_of_live_photos_are_left_out_and_named(tmp_path):
    kept = "a/IMG_1.MOV a/IMG_2_HEVC.MOV a/IMG_3.HEIC a/x.mp4 b/y.mp4"
    previews = (
        "a/IMG_1.HEIC a/img_2.jpg a/x.mp4.jpg a/x_thumb.png a/cover.jpg b/thumb-y.jpg "
        "b/thumbs/y.jpg thumbnails/x.jpg"
    )
    listing = read(touch(tmp_path, f"{kept} {previews}"))
    assert [example.id for example in listing.examples] == kept.split()
    assert {file.path for file in listing.ignored} == {str(tmp_path / n) for n in previews.split()}
    assert len(listing.unused) == 2


def test_stacks_in_class_folders_are_clips_and_not_the_frames_of_one(tmp_path):
    for number, folder in enumerate(["a/day1", "a/day2", "b/day3", "b/day4"] * 2):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        first, *rest = map(Image.fromarray, moving(0))
        first.save(tmp_path / folder / f"stack{number}.tif", save_all=True, append_images=rest)
    assert "8 examples; stacks or animations;" in read(tmp_path).reading


@hypothesis.settings(max_examples=40)
@hypothesis.given(st.integers(0, 10**6))
def test_any_tree_of_clips_reads_as_it_was_made(seed):
    draw = random.Random(seed)
    classes = draw.sample(["walk", "Run fast", "é", "07", "train station", "flow"], 2)
    wrapper = draw.choice(["", "set/", "v1/raw/"])
    order = draw.choice(["{label}/{clip}", "{split}/{label}/{clip}", "{label}/{split}/{clip}"])
    clip_name = draw.choice(["clip{:02d}", "{}", "v_X_g{:02d}_c01", "Ab{}.1", "{}_take"])
    inner, frame = draw.choice(["", "/rgb", "/img1"]), draw.choice(["{}.png", "f_{:04d}.bmp"])
    expected = {}
    for label in classes:
        for number, split in enumerate(["train", "train", "test"]):
            clip = clip_name.format(number + draw.choice([0, 10]))
            name = wrapper + order.format(label=label, split=split, clip=clip)
            expected[name] = (label, split if "split" in order else "")
    with tempfile.TemporaryDirectory() as folder:
        root = fill(
            Path(folder), [n + inner for n in expected], name=frame, count=draw.randint(2, 5)
        )
        for name in draw.sample(sorted(expected), 2):
            touch(root / name, draw.choice(["Thumbs.db", "cover.jpg", "._1.png", "notes.txt"]))
        assert {e.id: (e.label, e.split) for e in read(root).examples} == expected


def test_what_a_table_leaves_out_counts_folders_and_single_frames_alike(tmp_path):
    found = clips.find_clips(touch(fill(tmp_path, "x y z"), "v.mp4 more/a.png"))
    assert [path.name for path in found] == ["a.png", "v.mp4", "x", "y", "z"]
    used = [tmp_path / "x", tmp_path / "y/img_00002.png", tmp_path / "more"]
    assert set(used) <= {*found, *clips.alternatives(found)}
    assert [path.name for path in clips.not_among(found, used)] == ["v.mp4", "z"]


def test_seconds_in_a_folder_of_frames_need_its_rate(tmp_path):
    fill(tmp_path, "x y", count=10)
    table = tmp_path / "labels.csv"
    table.write_text("folder,label,start,end\nx,a,0.2,0.4\ny,b,0,0.2\ny,a,0.5,0.7\n")
    with pytest.raises(UserError, match=r"line 2: nothing states the frame rate of x.*fps\.txt"):
        read(tmp_path)
    (tmp_path / "fps.txt").write_text("10")
    listing = read(tmp_path)
    assert not listing.unused
    frames = Sampler(8).read_example(listing.examples[0], 32).frames
    assert np.array_equal(frames, moving(0, 10)[2:4])


def test_folders_that_are_named_for_their_times_are_whole_without_a_rate(tmp_path):
    fill(tmp_path, "abc_000000_000010 xyz_000020_000030")
    rows = "label,youtube_id,time_start,time_end\na,abc,0,10\nb,xyz,20,30\n"
    (tmp_path / "train.csv").write_text(rows)
    assert [example.is_stretch for example in read(tmp_path).examples] == [False, False]


def test_ucf101s_lists_find_folders_of_frames(tmp_path):
    fill(tmp_path, "rawframes/A/v_A_g08_c01 rawframes/A/v_A_g01_c01")
    (tmp_path / "trainlist01.txt").write_text("A/v_A_g08_c01.avi 1\n")
    (tmp_path / "testlist01.txt").write_text("A/v_A_g01_c01.avi\n")
    found = [(Path(example.path).name, example.split) for example in read(tmp_path).examples]
    assert found == [("v_A_g08_c01", "train"), ("v_A_g01_c01", "test")]


def test_a_table_need_not_list_the_stills_of_live_photos(tmp_path):
    touch(tmp_path, "day1/a.mov day1/a.heic day2/b.mov")
    (tmp_path / "labels.csv").write_text("path,label\nday1/a.mov,x\nday2/b.mov,y\n")
    listing = read(tmp_path)
    assert listing.classes == ["x", "y"]
    assert "goes with a video" in listing.ignored[0].reason


def test_the_frames_of_another_domain_are_clips_too(tmp_path):
    fill(tmp_path, "x y")
    arguments = str(tmp_path), ["a"], "class", base.default().data
    assert [example.id for example in target.listed(*arguments)] == ["x", "y"]
    assert len(target.listed(*arguments, "stills")) == 6


def test_predict_takes_a_folder_of_frames_for_one_clip(trained, tmp_path, cli):
    fill(fill(tmp_path, "x y/rgb y/flow"), "photos", unrelated, count=2)
    run = vidjax.load_run(trained)
    found = [str(path.relative_to(tmp_path)) for path in run.clips_in(tmp_path)]
    assert found == ["photos/img_00001.png", "photos/img_00002.png", "x", "y"]
    _, (answer,), _ = cli("predict", trained, tmp_path / "x")
    assert answer["probabilities"] == pytest.approx(run.predict(moving(0), 25)["probabilities"])


def test_records_hold_folders_of_frames_and_stacks(tmp_path, cli):
    data = fill(tmp_path / "data", [f"{label}/{label}{n}" for label in "ab" for n in range(5)])
    (data / "fps.txt").write_text("10")
    first, *rest = map(Image.fromarray, moving(99))
    first.save(data / "a/stack.tif", save_all=True, append_images=rest)
    out = tmp_path / "records"
    assert cli("build", "--config", "folder", f"--config.data.path={data}", "--out", out)[0] == 0
    packed = {example.id: example for example in read(out).examples}
    assert len(packed) == 11
    assert not any(example.is_still for example in packed.values())
    for name, example in packed.items():
        clip, expected = Sampler(8).read_example(example, 32), Sampler(8).read(data / name, 32)
        assert np.array_equal(clip.frames, expected.frames)
        assert clip.duration == expected.duration


@pytest.mark.parametrize(
    ("name", "count", "classes"),
    [
        ("layouts/rawframes_with_flow/data", 6, 2),
        ("layouts/test_folder_beside_classes/data", 10, 2),
        ("layouts/live_photos/data", 12, 2),
        ("layouts/tiff_stacks/data", 10, 2),
        ("layouts/grey_12_bit/data", 10, 2),
        ("cricket/stills", 600, 6),
    ],
)
def test_real_class_folders(real_data, name, count, classes):
    listing = read(real_data / name)
    assert (len(listing.examples), len(listing.classes)) == (count, classes)


def test_office_is_stills_though_they_are_named_like_frames(real_data):
    with pytest.raises(UserError, match=r"\(amazon, webcam\) hold the same subfolders"):
        read(real_data / "office")
    listing = read(real_data / "office", class_level=2)
    assert len(listing.classes) == 10
    assert all(example.is_still for example in listing.examples)
