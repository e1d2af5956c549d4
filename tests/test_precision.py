"""bfloat16 and float32 on cards old and new, which stand-ins and JAX's lowering for CUDA show."""

import functools
import re
import shutil
import types

import jax
import media
import models
import numpy as np
import optax
import pytest
from media import document

import vidjax
from vidjax.data.batches import Batch, Features, UnlabelledDomain
from vidjax.models import precision
from vidjax.runs import migrate
from vidjax.training import step


def use_cards(monkeypatch, *capabilities):
    cards = [
        types.SimpleNamespace(platform="gpu", device_kind="Card", compute_capability=capability)
        for capability in capabilities
    ]
    stand_in = types.SimpleNamespace(
        devices=lambda: cards,
        default_backend=lambda: "gpu",
        default_matmul_precision=jax.default_matmul_precision,
    )
    monkeypatch.setattr(precision, "jax", stand_in)


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [
        (["7.5"], "float32"),
        (["8.0"], "bfloat16"),
        (["10.0"], "bfloat16"),
        (["9.0", "7.0"], "float32"),
    ],
)
def test_auto_follows_the_oldest_card(monkeypatch, capabilities, dtype):
    use_cards(monkeypatch, *capabilities)
    assert models.spec().dtype == dtype
    assert models.spec(backbone="none", head="conv3d").dtype == "float32"


def test_no_product_of_a_float32_step_may_use_tf32():
    model = models.spec(precision="float32", head="transformer", finetune_from="only").build()
    frames = Features(*models.random_clips(2, 4, 32))
    batch = Batch(frames, np.eye(3)[:2], np.ones(2), UnlabelledDomain(frames, 1.0))
    optimizer = optax.contrib.muon(1.0)
    train = functools.partial(step.train_step, task=models.THREE_CLASSES, optimizer=optimizer)
    frozen = models.spec(precision="float32").build()
    programs = [
        jax.jit(train).trace(models.state_of(model, optimizer), batch),
        jax.jit(lambda clips: frozen.frozen(clips)).trace(models.random_clips(2, 4, 32)),
    ]
    for program in programs:
        text = program.lower(lowering_platforms=("cuda",)).as_text()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
        assert products and all("HIGHEST" in product for product in products)
    assert jax.config.jax_default_matmul_precision is None


def test_a_run_keeps_its_precision_where_the_hardware_has_it(colours, tmp_path, monkeypatch, cli):
    config, video = media.config(colours, train__epochs=1), colours / "red/red0.mp4"
    with monkeypatch.context() as patch:
        use_cards(patch, "9.0")
        run = vidjax.train(config, tmp_path / "run")
    assert document(run.folder.manifest)["precision"] == "bfloat16"
    np.testing.assert_array_equal(vidjax.load_run(run.path).embed(video), run.embed(video))

    scores = run.metrics["test"]
    run.folder.metrics.unlink()
    shutil.rmtree(run.folder.checkpoint_folder)
    before = media.losses(run.path)
    assert vidjax.train(config, run.path).metrics["test"] == scores  # on the CPU
    np.testing.assert_array_equal(media.losses(run.path), before)

    use_cards(monkeypatch, "7.0")
    on_old_card = vidjax.load_run(run.path)
    assert on_old_card.model.dtype == "float32"
    assert 0 < np.abs(on_old_card.embed(video) - run.embed(video)).max() < 0.05
    status, _, message = cli(*media.train_command(colours, train__precision="bfloat16"))
    assert status == 1 and "needs a GPU of the Ampere generation" in message


@pytest.mark.parametrize(
    ("device", "source", "dtype"),
    [("cpu", "imagenet", "float32"), ("A100", "imagenet", "bfloat16"), ("A100", "none", "float32")],
)
def test_an_older_runs_precision_follows_from_its_hardware(tmp_path, device, source, dtype):
    stored = dict(format_version=2, classes=[], preprocessing={}, head={})
    stored |= dict(weights={"source": source}, starts=[{"hardware": {"devices": [device]}}])
    assert migrate.manifest(stored, tmp_path)["precision"] == dtype


@pytest.mark.parametrize(("has_it", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_auto_rounds_a_frozen_backbone_on_a_cpu_that_has_the_instructions(
    monkeypatch, has_it, dtype
):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has_it)
    assert models.spec(backbone="resnet18").dtype == dtype
    assert models.spec().dtype == "float32"  # a plugin
    tuned = models.spec(backbone="resnet18", finetune_from="layer4")
    assert tuned.dtype == tuned.with_finetuning("").dtype == "float32"
