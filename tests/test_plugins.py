"""The examples of docs/extending.md, and a plugin's code as part of a run's identity."""

import re
from pathlib import Path

import jax
import labelled
import media
import numpy as np
import pytest
from media import document, train_command

import vidjax
from vidjax.base import plugins, sources
from vidjax.data.formats.readers import READERS
from vidjax.models.backbones import BACKBONES
from vidjax.models.heads import HEADS
from vidjax.tasks import LOSSES, TASKS

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()
FILES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def use(tmp_path, monkeypatch):
    """Returns a function that makes one of the page's files a plugin, perhaps with an edit."""
    for registry in (BACKBONES, HEADS, LOSSES, TASKS, READERS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    monkeypatch.chdir(tmp_path)

    def use(name, old="", new=""):
        assert old in FILES[name]
        (tmp_path / name).write_text(FILES[name].replace(old, new))
        monkeypatch.setenv("VIDJAX_PLUGINS", str(tmp_path / name))
        plugins.load_from_environment()

    return use


def people(folder, colours, first=0):
    folder.mkdir()
    for number, colour in enumerate(colours, first):
        media.colour_video(folder / f"person{number // 3}-{colour}.mp4", colour, number)


def test_a_backbone_a_head_a_builder_and_a_config_work_together(use, cli, tmp_path, monkeypatch):
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    people(tmp_path / "clips", list(media.COLOURS) * 10)
    script = re.search(r"```sh\nexport VIDJAX_PLUGINS=(.*?)```", PAGE, re.DOTALL)[1]
    plugin_files, *commands = script.splitlines()
    monkeypatch.setenv("VIDJAX_PLUGINS", plugin_files)
    run, (prediction,) = (cli(*command.split()[1:])[1] for command in commands)
    assert (run["test"]["accuracy"], run["test"]["groups"], prediction["label"]) == (1, 2, "red")

    people(tmp_path / "others", list(media.COLOURS) * 2, first=300)
    scores = cli("evaluate", "runs/mine", "--data", "others")[1]
    assert (scores["accuracy"], scores["count"], scores["groups"]) == (1, 6, 2)
    (tmp_path / "my_builder.py").write_text("raise SystemExit('ran')")
    assert "was not tried" in cli("evaluate", "runs/mine", "--data", "others")[2]


def test_a_head_has_a_setting_of_its_own(use, cli, fades, tmp_path):
    use("recent_head.py")
    scores = []
    for decay in (0.3, 1.0):
        keys = dict(model__head="recent", model__decay=decay, data__test_fraction=0.4)
        scores.append(cli(*train_command(fades, tmp_path / str(decay), **keys))[1]["test"])
    assert scores[0]["accuracy"] == 1 and scores[1]["accuracy"] < 0.8
    run = vidjax.load_run(tmp_path / "0.3")
    assert run.model.head.decay == 0.3
    assert run.predict(media.fade(tmp_path / "new.mp4", "darkens", 99))["label"] == "darkens"
    assert "only with model.head=recent" in cli(*train_command(fades, model__decay=0.3))[2]


@pytest.mark.parametrize("finetune_from", ["", "pairs"])
def test_a_backbone_reads_whole_clips(use, cli, fades, tmp_path, finetune_from):
    use("pairs_backbone.py")
    keys = dict(model__backbone="pairs", model__channels=12, model__finetune_from=finetune_from)
    _, found, _ = cli(*train_command(fades, tmp_path / "run", **keys))
    assert found["test"]["accuracy"] == 1  # The head is blind to order, so the backbone saw it.
    run = vidjax.load_run(tmp_path / "run")
    video = media.fade(tmp_path / "new.mp4", "darkens", 99)
    frames = vidjax.read_video(video).frames
    assert [one["label"] for one in run.predict([video, frames[::-1]])] == ["darkens", "brightens"]
    embedding = jax.jit(lambda x: run.model(x).embedding)(frames[None])
    np.testing.assert_allclose(run.embed([video]), embedding, atol=1e-4)
    assert embedding.shape == (1, 12)
    windows = run.slide([*frames, *frames[::-1]], fps=25, step=0.16)
    assert [window["label"] for window in windows] == ["darkens", "brightens"]
    assert cli("explain", run.path, video, "--out", tmp_path / "why")[1]["label"] == "darkens"


def test_a_task_gives_the_outputs_their_meaning(use, cli, colours, tmp_path):
    use("ordinal_task.py")
    _, found, _ = cli(*train_command(colours, tmp_path / "run", data__task="ordinal"))
    run = vidjax.load_run(tmp_path / "run")
    assert found["test"]["accuracy"] == 1 and run.model.head.classify.out_features == 2
    prediction = run.predict(colours / "green/green0.mp4")
    assert prediction["label"] == "green"
    assert sum(prediction["probabilities"].values()) == pytest.approx(1)
    smoothed = train_command(colours, data__task="ordinal", train__label_smoothing=0.2)
    assert "only with data.task=class" in cli(*smoothed)[2]


def test_a_loss_is_needed_only_for_training(use, colours, tmp_path):
    use("focal_loss.py")
    config = media.config(colours, train__loss="focal", train__learning_rate=1e-9)
    run = vidjax.train(config, tmp_path / "run")
    assert media.losses(run.path)[0, 1] == pytest.approx((2 / 3) ** 2 * np.log(3), rel=1e-4)
    del LOSSES["focal"]
    assert len(vidjax.load_run(run.path).predict(colours / "red/red0.mp4")["probabilities"]) == 3


@pytest.mark.parametrize(
    ("name", "keys", "old", "new"),
    [
        (
            "my_head.py",
            dict(model__head="max"),
            "max_over_time(x, mask)",
            "max_over_time(-x, mask)",
        ),
        ("my_backbone.py", dict(model__backbone="two_layers"), "nnx.relu", "nnx.tanh"),
    ],
    ids=["head", "backbone"],
)
def test_an_edited_plugin_is_another_run(use, cli, colours, name, keys, old, new):
    use(name)
    first = cli(*train_command(colours, **keys))[1]["run"]
    use(name, "\nclass ", "\nUNRELATED = 1\n# A remark.\nclass ")
    assert "already finished" in cli(*train_command(colours, **keys))[2]

    use(name, old, new)
    for command in (["predict", first, colours / "red"], train_command(colours, first, **keys)):
        status, _, message = cli(*command)
        assert status == 1 and "has changed since" in message
    second = cli(*train_command(colours, **keys))[1]["run"]
    assert not np.allclose(media.losses(Path(first)), media.losses(Path(second)))


def test_a_digest_follows_what_the_code_refers_to(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    code = """
import functools, jax, my_layers
SCALE, UNUSED = 2, 3
@jax.jit
def helper(x):
    return x + 1
class Base:
    size = 4
class Mine(Base):
    def __call__(self, x):
        return [helper(v) * SCALE for v in my_layers.layer(x)]
PLUGIN = functools.partial(Mine, depth=5)
"""

    def digest(old="", new="", layer="x"):
        (tmp_path / "my_layers.py").write_text(f"def layer(x):\n    return {layer}\n")
        (tmp_path / "plugin.py").write_text(code.replace(old, new))
        return sources.digest(plugins.load(tmp_path / "plugin.py").PLUGIN)

    assert digest() == digest("2, 3", "2, 9") == digest("\n", "\r\n")
    edits = [("2, 3", "9, 3"), ("x + 1", "x + 2"), ("size = 4", "size = 5"), ("depth=5", "depth=6")]
    assert len({digest(), digest(layer="-x"), *(digest(*edit) for edit in edits)}) == 6


def test_a_number_belongs_to_the_identity_of_a_run(colours, tmp_path):
    def examples(value):
        videos = sorted(colours.glob("*/*"))
        return [vidjax.Example(path=v, label=v.parent.name, value=value) for v in videos]

    run = vidjax.train(media.config(train__epochs=1), tmp_path, examples=examples(1.0))
    assert document(run.folder.data)["examples"][0]["value"] == 1
    with pytest.raises(vidjax.UserError, match="data that has since changed"):
        vidjax.train(media.config(train__epochs=1), tmp_path, examples=examples(2.0))


def test_a_reader_of_another_format(use, tmp_path):
    cues = "1\n00:00:01,000 --> 00:00:02,500\nwalk\n\n2\n00:00:04,000 --> 00:00:06,000\nrun\n"
    labelled.make(tmp_path / "set", "a.mp4 b.mp4", {"a.srt": cues, "b.srt": cues[:37]})
    use("subtitles_reader.py")
    found = labelled.discover(tmp_path / "set")
    expected = ["a.mp4 run 4-6", "a.mp4 walk 1-2.5", "b.mp4 walk 1-2.5"]
    assert labelled.summary(found.examples) == expected
    assert found.reading.startswith("Read a.srt and b.srt as subtitles: 3 segments of 2 videos")
