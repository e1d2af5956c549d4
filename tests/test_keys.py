"""A key that the user sets either takes effect or is refused by name."""

import json

import media
import numpy as np
import pytest

import vidjax
from vidjax.base import plugins
from vidjax.config import loading, ranges
from vidjax.training import checking

IDLE = [
    ("train.backbone_rate", 0.5, "model.finetune_from"),
    ("train.remat", True, "model.finetune_from"),
    ("train.keep_every", 999, "train.epochs"),
    ("adapt.weight", 1.0, "adapt.target_path"),
    ("sweep.samples", 3, "vidjax sweep"),
    ("augment.views", 3, "augment.rotation"),
    ("model.attention_dropout", 0.1, "model.head=transformer"),
    ("model.num_heads", 4, "model.head=transformer"),
    ("model.hidden", 8, "gru or lstm"),
    ("model.finetune_codes", False, "model.head=rbm"),
    ("data.split", 2, "UCF101"),
]


@pytest.mark.parametrize("way", ["flags", "python", "file", "json"])
@pytest.mark.parametrize(("key", "value", "remedy"), IDLE)
def test_a_key_without_effect_is_refused_however_it_is_set(
    colours, tmp_path, way, key, value, remedy
):
    if way == "flags":
        config = vidjax.load_config("folder:small", {key: str(value)})
    elif way == "python":
        config = vidjax.load_config("folder:small")
        loading.set_key(config, key, value)
    elif way == "file":
        (tmp_path / "mine.py").write_text(
            "from vidjax.config import base\ndef get_config(preset):\n"
            f"    config = base.extend('folder')\n    config.{key} = {value}\n    return config"
        )
        config = vidjax.load_config(tmp_path / "mine.py")
    else:
        plain = loading.to_plain(checking.check(media.config(colours)).config)
        section, name = key.split(".")
        plain[section][name] = value
        (tmp_path / "edited.json").write_text(json.dumps(plain))
        config = vidjax.load_config(tmp_path / "edited.json")
    config.data.path = colours
    with pytest.raises(vidjax.UserError, match=f"{key} would have no effect: .*{remedy}"):
        vidjax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.precision", "banana", "no train.precision named 'banana'"),
        ("train.sharding", "banana", "Choose from: data, fsdp"),
        ("train.loss", "banana", "Choose from: cross_entropy"),
        ("data.task", "banana", "Choose from: class, tags, number"),
        ("data.task", "number", "is not a number"),
        ("train.epochs", 0, "at least 1"),
        ("model.dropout", 1.0, "model.dropout must be from 0 to below 1"),
        ("model.dropout", "some", "model.dropout takes a value like 0.5"),
        ("train.label_smoothing", 2.0, "train.label_smoothing must be"),
        ("model.inherit_head", True, "the folder of a run"),
    ],
)
def test_python_gets_the_checks_that_flags_do(colours, key, value, message):
    config = media.config(colours)
    loading.set_key(config, key, value)
    with pytest.raises(vidjax.UserError, match=message):
        vidjax.train(config)


def test_a_misspelt_key_in_a_file_is_refused(colours, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from vidjax.config import base\ndef get_config(preset):\n"
        "    config = base.default()\n    config.train.epoch = 3\n    return config"
    )
    with pytest.raises(vidjax.UserError, match=r"Did you mean train\.epochs"):
        vidjax.train(vidjax.load_config(tmp_path / "mine.py", {"data.path": str(colours)}))


@pytest.mark.parametrize("name", [name for name in plugins.bundled("configs") if "cloth" in name])
def test_what_a_bundled_config_sets_for_another_part_is_no_mistake(name):
    keys = {"model.backbone": "tiny", "model.head": "mean", "augment.views": "0"}
    config = checking.check(vidjax.load_config(f"{name}:small", keys)).config
    assert "width" not in config.model and config.augment.rotation == 0


@pytest.mark.parametrize(
    "change",
    [
        dict(augment__rotation=30.0),
        dict(augment__flip=True),
        dict(train__precision="bfloat16"),
        dict(train__label_smoothing=0.3),
    ],
    ids=str,
)
def test_a_key_that_is_accepted_changes_the_training(colours, trained, change):
    run = vidjax.train(media.config(colours, **change))
    assert np.abs(media.losses(run.path) - media.losses(trained)).max() > 1e-4


def test_augmentation_is_refused_where_it_is_also_turned_off(colours):
    with pytest.raises(vidjax.UserError, match=r"augment\.zoom .* augment\.views above 0"):
        vidjax.train(media.config(colours, augment__zoom=0.1, augment__views=0))


def test_a_sweep_refuses_only_what_counts_in_none_of_its_trials(colours, cli, tmp_path):
    def sweep(heads):
        grid = repr((("model.head", heads),))
        flags = media.settings(colours, model__hidden=4, train__epochs=1, sweep__grid=grid)
        flags.remove("--config.model.head=mean")
        return cli("sweep", "--config=folder", "--workdir", tmp_path, *flags)

    assert "model.hidden would have no effect" in sweep(["mean", "moments"])[2]
    status, found, _ = sweep(["mean", "fc"])
    mean, dense = (media.document(tmp_path / t["trial"] / "config.json") for t in found["trials"])
    assert status == 0 and "hidden" not in mean["model"] and dense["model"]["hidden"] == 4


@pytest.mark.parametrize("key", ["data.max_gap", "data.segment_length"])
@pytest.mark.parametrize("seconds", [-1.0, 3601.0])
def test_seconds_out_of_range_are_refused(key, seconds):
    with pytest.raises(vidjax.UserError, match=f"{key} must be from 0 to 3600 seconds"):
        ranges.check({key: seconds})
