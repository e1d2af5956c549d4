"""Runs made from words, and the reading of their classes."""

import json
import shutil

import media
import numpy as np
import pytest
import tiny_checkpoints

import vidjax
from vidjax.apps.zeroshot import classes
from vidjax.features.extractor import Job
from vidjax.models import text

COLOURS = "blue,green,red"
FALL = {"fall": ["a man trips, and falls"], "walk": ["a man walks"]}
NAMES = {"Archery": [], "jump_rope": []}


def flags(checkpoint, family="siglip"):
    backbone = tiny_checkpoints.BACKBONES[family]
    return [f"--config.model.backbone={backbone}", f"--config.model.weights={checkpoint}"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Archery, jump_rope,", NAMES),
        ("fall: a man trips, and falls; walk:a man walks", FALL),
        ('"fall: a man trips, and falls", walk: a man walks', FALL),
        ("a dog, running; a 16:9 screen", {"a dog, running": [], "a 16:9 screen": []}),
        ("cat, dog: a puppy, dog: a hound", {"cat": [], "dog": ["a puppy", "a hound"]}),
        (["fall: a man trips, and falls", "walk: a man walks"], FALL),
        ({"fall": "a man trips, and falls", "walk": ["a man  walks"]}, FALL),
    ],
)
def test_classes_are_read_as_people_type_them(typed, expected):
    assert classes.read(typed) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("classInd.txt", "1 Archery\r\n2 jump_rope\r\n", NAMES),
        ("a.txt", "\ufeff# sports\nArchery\n\njump_rope ", NAMES),
        ("a.txt", "Archery,jump_rope\n", NAMES),
        ("a.txt", "100 metres\n200 metres\n", {"100 metres": [], "200 metres": []}),
        ("a.txt", "fall: a man trips, and falls\nwalk: a man walks\n", FALL),
        ("a.csv", "Class;Description\nfall;a man trips, and falls\nwalk;a man walks\n", FALL),
        ("a.csv", "id,name\n0,Archery\n1,jump_rope\n", NAMES),
        ("a.json", json.dumps(FALL), FALL),
        ("a.json", '{"0": "Archery", "1": "jump_rope"}', NAMES),
        ("a.json", '{"Archery": "0", "jump_rope": 1}', NAMES),
    ],
)
def test_classes_are_read_from_files(name, content, expected, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert classes.read(str(tmp_path / name)) == expected


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("fall: a man trips, and falls, walk: a man walks", "Put semicolons between"),
        ("clases.txt", "at least two classes, or a file"),
        ("", "at least two classes"),
        ("Cat,cat", "differ only in case"),
        (": a cat; dog", "has no class name"),
        (["cat", 3], "must be text, not 3"),
    ],
)
def test_unclear_classes_are_refused(typed, message):
    with pytest.raises(vidjax.UserError, match=message):
        classes.read(typed)


def test_names_are_said_in_words():
    said = {
        "ApplyEyeMakeup": "apply eye makeup",
        "jump_rope": "jump rope",
        "BMXRiding": "bmx riding",
        "3. Pull Shot": "pull shot",
        "01_walk": "walk",
        "close-up": "close-up",
        "an iPhone": "an iphone",
        "100 metres": "100 metres",
    }
    assert {name: classes.in_words(name) for name in said} == said


@pytest.mark.parametrize("family", ["siglip", "xclip"])
def test_a_run_scores_as_its_checkpoint_does_and_outlives_it(family, cli, colours, tmp_path):
    checkpoint = tiny_checkpoints.write(tmp_path / "checkpoint", family)
    described = "Red: red; Red: a red picture; Blue"
    command = ["zeroshot", "--classes", described, "--workdir", tmp_path / "run"]
    _, made, _ = cli(*command, *flags(checkpoint, family))
    assert made["words"] == {"Red": ["red", "a red picture"], "Blue": ["blue"]}
    matcher = text.load(tiny_checkpoints.BACKBONES[family], checkpoint)
    red, picture, blue = matcher.embed_text(["red", "a red picture", "blue"])
    run, video = vidjax.load_run(tmp_path / "run"), colours / "red/red1.mp4"
    clip = run.sampler.read(video, run.spec.input_size)
    ((_, found),) = run.extractor.stream([Job(None, clip.frames, clip.times)])
    features = found.values[None]
    (logits,) = matcher.logits(features, np.stack([(red + picture) / 2, blue]))
    embedding = matcher.embed_clips(features)[0]

    shutil.rmtree(checkpoint)
    run = vidjax.load_run(shutil.move(tmp_path / "run", tmp_path / "moved"))
    found = run.predict(video)["probabilities"]
    assert np.log(found["Red"] / found["Blue"]) == pytest.approx(logits[0] - logits[1], abs=1e-4)
    assert abs(logits[0] - logits[1]) > 1e-3
    np.testing.assert_allclose(run.embed(video), embedding, atol=1e-4)


def test_names_get_the_templates_only_if_no_class_is_described(cli, worded, colours, tmp_path):
    def words(typed):
        return cli("zeroshot", "--classes", typed, *flags(worded.spec.weights.source))[1]["words"]

    assert words(colours)["red"] == ["red", "a person red", "a person practicing red"]
    assert words("red,a blue picture") == {"red": ["red"], "a blue picture": ["a blue picture"]}


def test_every_command_takes_it(cli, worded, colours, tmp_path):
    video = media.joined(tmp_path / "long.mp4", [("red", 2), ("blue", 2)])
    labels = [found["label"] for found in cli("predict", worded.path, colours)[1]]
    truth = [name for name in worded.classes for _ in range(10)]
    _, scores, _ = cli("evaluate", worded.path, "--data", colours)
    assert scores["count"] == 30
    assert scores["accuracy"] == pytest.approx(np.mean(np.array(labels) == truth))
    for command in ("annotate", "summarize"):
        _, found, _ = cli(command, worded.path, video, "--out", tmp_path / command)
        assert found["segments"][-1]["end"] == 4
    _, found, _ = cli("explain", worded.path, video, "--out", tmp_path / "why", "--label", "Red")
    assert found["label"] == "red" and len(found["frames"]) == 4
    assert "Give labelled data with --data" in cli("evaluate", worded.path)[2]
    assert "cannot be trained" in cli("train", "--continue", worded.path)[2]


def test_compare_scores_it_on_the_other_runs_test_split(cli, worded, trained, colours, tmp_path):
    test = vidjax.load_run(trained).folder.read_dataset().split("test")
    right = [worded.predict(example)["label"] == example.label for example in test]
    _, found, _ = cli("compare", worded.path, trained, "--out", tmp_path / "out")
    assert found["count"] == len(test)
    assert found["runs"][0]["accuracy"] == pytest.approx(np.mean(right))
    assert cli("compare", worded.path, trained, "--data", colours)[1]["count"] == len(test)

    other, two = tmp_path / "other", tmp_path / "two"
    for workdir, typed in [(other, "blue: red; green; red: blue"), (two, "red,blue")]:
        cli(
            "zeroshot", "--classes", typed, "--workdir", workdir, *flags(worded.spec.weights.source)
        )
    assert "Give labelled data with --data" in cli("compare", worded.path, other)[2]
    assert cli("compare", worded.path, other, "--data", colours)[1]["count"] == 30
    assert "there is no class 'green'" in cli("compare", two, trained)[2]


def test_it_replaces_nothing_and_refuses_mistakes(cli, worded, trained, tmp_path):
    def make(typed, workdir, *more):
        tiny = flags(worded.spec.weights.source)
        return cli("zeroshot", "--classes", typed, "--workdir", workdir, *tiny, *more)

    before = worded.folder.manifest.read_bytes()
    assert make(COLOURS, worded.path)[0] == 0
    assert "other classes, words or settings" in make("red,blue", worded.path)[2]
    assert "other classes, words or settings" in make(COLOURS, trained)[2]
    assert worded.folder.manifest.read_bytes() == before
    new = tmp_path / "new"
    assert "'0' has no words" in make("0,1", new)[2]
    assert "say the same" in make("JumpRope,jump_rope", new)[2]
    assert "tokens long" in make("red; " + "a picture " * 50, new)[2]
    assert "knows no words" in make(COLOURS, new, "--config.model.backbone=resnet18")[2]
    assert "needs a {}" in make(COLOURS, new, "--config.words.templates=a")[2]
    assert "for another command" in make(COLOURS, new, "--config=folder")[2]
    assert not new.exists()
    new.mkdir()
    (new / "config.json").write_text("{}")
    assert "is not part of a run" in make(COLOURS, new)[2]


def test_the_default_model_names_real_actions(real_data, tmp_path):
    run = vidjax.zeroshot(["Archery", "BabyCrawling"], tmp_path / "run", config="zeroshot:small")
    clips = [real_data / f"ucf101/UCF-101/{name}/v_{name}_g10_c01.avi" for name in run.classes]
    assert [found["label"] for found in run.predict(clips)] == run.classes
    (best,) = vidjax.search(run, clips, text="a small child on the floor", top=1)["moments"]
    assert best["path"] == str(clips[1])
    with pytest.raises(vidjax.UserError, match="reads English, and not 'ребёнок'"):
        vidjax.search(run, clips, text="ребёнок")
