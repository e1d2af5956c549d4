import collections
import dataclasses
import shutil
from pathlib import Path

import media
import numpy as np
import pytest
from PIL import Image

import vidjax
from vidjax.base.errors import UserError
from vidjax.data import splits
from vidjax.data.builder import load_builder


def build(name, **overrides):
    data = vidjax.load_config(
        name, {k.replace("__", "."): str(v) for k, v in overrides.items()}
    ).data
    builder = load_builder(data.builder)
    return builder.build(data, builder.listing(data))


def counts(examples):
    return collections.Counter(example.split for example in examples)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_papers_grid_splits_into_880_and_400_with_no_twins(seed):
    data = vidjax.load_config("cloth_vgg19_tf", {"seed": seed}).data
    listing = load_builder("cloth").listing(data)
    examples, _ = splits.split(
        [dataclasses.replace(e, digest=e.id) for e in listing.examples], data
    )
    assert listing.classes == ["very soft", "soft", "normal", "stiff", "very stiff"]
    assert counts(examples) == {"train": 740, "validation": 140, "test": 400}
    assert len({tuple(e.parameters.values()) for e in examples}) == 1280
    settings = {
        (e.split, *(e.parameters[k] for k in ("damping", "time_step", "iterations")))
        for e in examples
    }
    assert len(settings) == 64
    assert (data.mesh, data.size, data.frames, data.num_frames, data.stride, data.seed) == (
        24,
        224,
        960,
        320,
        3,
        seed,
    )


def protocol_split(**overrides):
    data = vidjax.load_config("cloth_vgg19_tf", {f"data.{k}": v for k, v in overrides.items()}).data
    listing = load_builder("cloth").listing(data)
    # As in freefall, the four masses give one file.
    twins = [dataclasses.replace(e, digest=f"{e.group} {e.label}") for e in listing.examples]
    examples, dropped = splits.split(twins, data, listing.leaky)
    assert not dropped
    return {side: [e for e in examples if e.split == side] for side in counts(examples)}


def test_a_held_out_time_step_is_the_whole_test_split():
    sides = protocol_split(protocol="time_step", test_time_step=0.04)
    steps = {side: {e.parameters["time_step"] for e in found} for side, found in sides.items()}
    assert steps["test"] == {0.04} and steps["train"] | steps["validation"] == {0.01, 0.02, 0.05}
    assert not {e.group for e in sides["train"]} & {e.group for e in sides["validation"]}
    with pytest.raises(UserError, match="test_time_step is one of"):
        protocol_split(protocol="time_step", test_time_step=0.03)


def test_only_the_random_protocol_puts_twins_on_both_sides():
    for protocol, leaks in [("settings", False), ("random", True)]:
        sides = protocol_split(protocol=protocol)
        assert len(sides["test"]) == 400
        assert bool({e.digest for e in sides["train"]} & {e.digest for e in sides["test"]}) == leaks


def test_cloth_is_simulated_and_rebuilt_the_same(own_cache, cli, tmp_path):
    tiny = dict(
        data__mesh=8,
        data__size=32,
        data__steps=60,
        data__frames=2,
        data__num_frames=2,
        data__masses="10,40",
    )
    dataset = build("cloth_vgg19_tf:small", **tiny)
    assert counts(dataset.examples) == {"train": 370, "validation": 70, "test": 200}
    assert len({e.digest for e in dataset.examples}) <= 320

    first = dataset.split("test")[0]
    assert (first.label, first.parameters["stiffness"]) == ("very soft", 0.1)
    assert "stf0.1_" in first.path

    (folder,) = own_cache.glob("cloth/*")
    for video in sorted(folder.glob("*.mp4"))[:3]:
        video.unlink()
    assert build("cloth_vgg19_tf:small", **tiny) == dataset
    from_folder = build("cloth_vgg19_tf:small", data__path=folder, **tiny)
    assert [(e.digest, e.group, e.split) for e in from_folder.examples] == [
        (e.digest, e.group, e.split) for e in dataset.examples
    ]

    # A run makes its test videos again when the cache has been cleared.
    flags = media.settings("", **tiny, train__epochs=1, augment__views=0)
    _, run, _ = cli(
        "train", "--config", "cloth_vgg19_tf:small", "--workdir", tmp_path / "run", *flags
    )
    _, leaky, _ = cli(
        "train", "--config=cloth_vgg19_tf:small", "--config.data.protocol=random", *flags
    )
    assert (run["leaky"], leaky["leaky"]) == (False, True)
    for result in (run, leaky):
        assert ("split is leaky" in Path(result["report"]).read_text()) == result["leaky"]
    cli("cache", "--clear")
    assert cli("evaluate", tmp_path / "run")[1]["confusion"] == run["test"]["confusion"]


def test_real_ucf101_drops_the_leak_of_split_1(real_data):
    dataset = build(
        "ucf101_resnet50_tf:small",
        data__path=real_data / "ucf101",
        data__classes="Basketball,Archery",
    )
    assert counts(dataset.examples) == {"train": 29, "validation": 6, "test": 14}
    (leak,) = dataset.dropped
    assert "v_Basketball_g23_c01" in leak.path and "v_Basketball_g03_c01" in leak.reason


@pytest.mark.parametrize(
    ("split", "groups"), [(1, range(1, 8)), (2, range(8, 15)), (3, range(15, 22))]
)
def test_real_ucf101_has_the_official_splits(real_data, split, groups):
    data = vidjax.load_config(
        "ucf101_resnet50_tf", {"data.path": str(real_data / "ucf101/UCF-101"), "data.split": split}
    ).data
    examples = load_builder("ucf101").listing(data).examples
    assert counts(examples) == {"train": 180, "test": 70}
    assert {int(e.group[-2:]) for e in examples if e.split == "test"} == set(groups)


def test_unreadable_files_are_left_out_up_to_five_percent(colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    (data / "red" / "broken.mp4").write_text("not a video")
    assert [file.path for file in build("folder", data__path=data).unreadable] == [
        str(data / "red/broken.mp4")
    ]
    (data / "red" / "empty.mp4").touch()
    with pytest.raises(UserError, match=r"(?s)2 of 32 files cannot be read.*empty\.mp4: is empty"):
        build("folder", data__path=data)


def test_training_on_files_imports_no_tensorflow_pytorch_or_tfds(colours):
    check = media.print_imported("tensorflow", "torch", "tensorflow_datasets")
    assert media.finish(media.start(media.train_command(colours), check))[0].endswith("set()\n")


def test_inspect_finds_what_is_wrong(cli, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    shutil.copy(data / "red/red1.mp4", data / "red/copy.mp4")
    (data / "blue/broken.mp4").write_text("not a video")
    _, found, _ = cli(
        "inspect", data, "--out", tmp_path / "sheet.png", "--config.data.num_frames=4"
    )
    assert found["classes"]["blue"] == {"train": 7, "validation": 1, "test": 2}
    assert found["sizes"] == {"32x32": 31}
    assert found["durations"] == pytest.approx({"min": 0.12, "median": 0.16, "max": 0.24})
    assert [file["path"] for file in found["unreadable"]] == [str(data / "blue/broken.mp4")]
    assert found["duplicates"] == [[str(data / "red/copy.mp4"), str(data / "red/red1.mp4")]]
    assert [file["frames"] for file in found["short"]] == [3] * 9
    sheet = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB"), int)
    for colour in media.COLOURS.values():
        assert (abs(sheet - colour).max(-1) < 40).mean() > 0.05


def unused(name, **overrides):
    data = vidjax.load_config(
        name, {f"data.{key}": str(value) for key, value in overrides.items()}
    ).data
    builder = load_builder(data.builder)
    keys = builder.unused_keys(data, builder.listing(data))
    return {key.removeprefix("data.") for key in keys}


def test_builders_name_the_keys_that_cannot_count(colours, tmp_path):
    whole_clips = {"split", "background", "segment_length"}
    assert unused("folder", path=colours) == whole_clips | {"fold"}
    assert unused("folder", path=colours, folds=3) == whole_clips | {"validation_fraction"}
    for split in ("train", "val", "test"):
        shutil.copytree(colours, tmp_path / split)
    assert unused("folder", path=tmp_path) >= {"test_fraction", "validation_fraction"}
    assert "group_pattern" not in unused("folder", path=colours, group_pattern=r"\d+")
    table = tmp_path / "labels.csv"
    table.write_text("path,label,group\nval/red/red1.mp4,red,ann\n")
    assert "group_pattern" in unused("folder", path=table, group_pattern=r"\d+")

    generated = whole_clips | {"fold", "group_pattern", "near_duplicates"}
    assert unused("cloth_vgg19_tf") == generated | {"test_time_step"}
    assert unused("cloth_vgg19_tf", protocol="time_step") == generated | {"test_fraction"}
    (tmp_path / "PBD_Freefall_stf0.25_c0102.avi").touch()
    keys = unused("cloth_vgg19_tf", path=tmp_path)
    assert keys >= {"mesh", "size", "steps", "frames", "masses"} and "scene" not in keys
