import re
from pathlib import Path

import media
import pytest

from vidjax.base import plugins
from vidjax.config import loading
from vidjax.features.extractor import Extractor

DOCS = Path(__file__).parents[1] / "docs"


def test_help_loads_nothing_heavy():
    check = media.print_imported("jax", "numpy", "av")
    out, _ = media.finish(media.start(["--help"], check))
    assert "predict" in out and out.endswith("set()\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config=nothing"], "neither a Python file nor one of the configs"),
        (["--config=garments"], "a config for another command"),
        (["--config=folder:tiny"], "no preset :tiny"),
        (["--config=folder"], "--config.data.path=PATH"),
        (["--config=folder", "--config.data.path=nowhere"], "nowhere does not exist"),
        (["--config=folder", "--config.train.epoch=3"], "Did you mean train.epochs?"),
        (["--config=folder", "--config.train.epochs", "many"], "takes a value like"),
        (["--config=folder", "--config.train.epochs=0"], "train.epochs must be at least 1"),
        (["--config=folder", "--config.train.learning_rate=nan"], "must be above 0"),
        (["--config=cloth_vgg19_tf", "--config.model.backbone=vgg"], "no backbone named 'vgg'"),
        (["--config=cloth_vgg19_tf", "--config.data.scene=wind"], "no scene named 'wind'"),
        (
            ["--config=cloth_vgg19_tf", *media.settings("", model__head="cnn")],
            "no head named 'cnn'",
        ),
    ],
)
def test_a_mistake_is_one_message(cli, flags, message):
    status, document, printed = cli("train", *flags)
    assert (status, document) == (1, None)
    assert message in printed and printed.count("\n") == 1


@pytest.mark.parametrize(
    "name", [name for name in plugins.bundled("configs") if name != "garments"]
)
def test_every_config_is_locked_and_has_a_smaller_preset(name):
    full, small = loading.load(name), loading.load(f"{name}:small")
    assert small.data.num_frames < full.data.num_frames
    assert loading.to_plain(loading.from_plain(loading.to_plain(full))) == loading.to_plain(full)
    with pytest.raises(AttributeError):
        full.train.epoch = 3


def test_the_main_config_is_the_papers():
    config = loading.load("cloth_vgg19_tf")
    assert config.train.to_dict() == dict(
        epochs=250,
        patience=0,
        batch_size=32,
        learning_rate=1e-4,
        weight_decay=0,
        optimizer="adam",
        schedule="constant",
        label_smoothing=0,
        balance_classes=False,
        backbone_rate=0.1,
        accumulation=1,
        precision="auto",
        remat=False,
    )
    assert (
        config.model.backbone,
        config.model.width,
        config.model.standardize,
        config.augment.rotation,
    ) == ("vgg19", 0, False, 70)


def test_hours_of_work_are_announced_before_simulating(cli, monkeypatch, own_cache):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Extractor, "frames_per_second", lambda _: 5)
    monkeypatch.setattr("vidjax.cloth.film.Film.simulate", stop)
    _, _, message = cli(
        "train",
        "--config=cloth_vgg19_tf",
        "--config.model.backbone=tiny",
        "--config.model.weights=random",
    )
    assert "about 36 hours" in message and ":small" in message


def test_every_config_key_is_documented():
    for name in plugins.bundled("configs"):
        page, kind = ("garments.md", "garment") if name == "garments" else ("configs.md", "train")
        documented = set(re.findall(r"`([\w.]+)`", (DOCS / page).read_text()))
        assert set(loading.flatten(loading.load(name, kind=kind))) <= documented


def test_the_examples_of_extending_run(cli, colours, tmp_path, monkeypatch):
    page = (DOCS / "extending.md").read_text()
    files = re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL)
    assert [name for name, _ in files] == [
        "my_backbone.py",
        "my_head.py",
        "my_builder.py",
        "my_config.py",
    ]
    for name, code in files:
        (tmp_path / name).write_text(code)
    (tmp_path / "clips").mkdir()
    for n, video in enumerate(sorted(colours.glob("*/*"))):
        (tmp_path / "clips" / f"person{n % 10}-{video.parent.name}.mp4").symlink_to(video)
    monkeypatch.chdir(tmp_path)
    plugin_files, *commands = re.search(r"```sh\nexport VIDJAX_PLUGINS=(.*?)```", page, re.DOTALL)[
        1
    ].splitlines()
    monkeypatch.setenv("VIDJAX_PLUGINS", plugin_files)
    run, (prediction,) = (cli(*command.split()[1:])[1] for command in commands)
    assert (run["test"]["accuracy"], run["test"]["groups"], prediction["label"]) == (1, 2, "red")
