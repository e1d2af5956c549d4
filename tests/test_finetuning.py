import functools
import shutil

import jax
import media
import models
import numpy as np
import pytest
from media import document, train_command
from PIL import Image

import vidjax
from vidjax.cli.main import main
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Batch, Features
from vidjax.features import frozen
from vidjax.models import arrays, weights
from vidjax.models.backbones import BACKBONES
from vidjax.models.backbones.spec import abstract
from vidjax.training import optimizers
from vidjax.training.step import compute_gradients

TUNED = dict(
    model__backbone="twice",
    model__finetune_from="later",
    model__head="frames",
    augment__shift=0.1,
    train__epochs=3,
)


@pytest.fixture(scope="module")
def tuned(colours, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("tuned")
    assert main(train_command(colours, workdir, **TUNED)) == 0
    return workdir


def spec(**changes):
    return models.spec(**dict(backbone="twice", finetune_from="later", head="fc") | changes)


def batch(size=32):
    return Batch(Features(*models.random_clips(2, 2, size)), np.eye(3)[[0, 2]], np.ones(2))


def gradient(model):
    """Returns the step's compiled gradient, and the state that it takes."""
    function = jax.jit(functools.partial(compute_gradients, task=models.THREE_CLASSES))
    return function, models.state_of(frozen.accelerated(model))


def test_only_the_later_stages_change_and_batch_norm_keeps_its_statistics(tuned):
    before, after = weights.resolve("twice", "random").tensors, weights.resolve("twice", tuned)
    changed = {name for name in before if not np.array_equal(before[name], after.tensors[name])}
    assert changed == {"later.conv.weight", "later.norm.weight", "later.norm.bias"}
    assert document(tuned / "metrics.json")["test"]["accuracy"] == 1


def test_the_stored_run_is_the_network_that_validation_chose(tuned):
    run = vidjax.load_run(tuned)
    run.calibration.clear()
    examples = run.folder.read_dataset().split("validation")
    loss = np.mean([-np.log(run.predict(e.path)["probabilities"][e.label]) for e in examples])
    best = document(tuned / "metrics.json")["best_epoch"]
    assert loss == pytest.approx(media.losses(tuned)[best - 1, 3], rel=1e-3)


def test_fine_tuning_resumes_to_the_same_weights(colours, tuned, cli, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    command = train_command(colours, tmp_path / "run", **TUNED)
    with monkeypatch.context() as patch:
        patch.setattr("vidjax.training.loop.SAVE_EVERY_SECONDS", 0)
        patch.setattr("vidjax.base.memory.release_freed", stop)
        assert cli(*command)[0] == 130
    assert "finished run" in cli("features", "a", "--weights", tmp_path / "run", "--out=a.npz")[2]
    assert "Resuming after step 1 " in cli(*command)[2]
    assert len({weights.resolve("twice", run).digest for run in (tuned, tmp_path / "run")}) == 1


def test_a_runs_backbone_serves_another_but_never_its_test(colours, tuned, cli, tmp_path):
    copy = shutil.copy(tuned / "backbone.safetensors", tmp_path)
    on_it = dict(model__backbone="twice", model__weights=tuned)
    assert cli(*train_command(colours, tmp_path / "same", **on_it))[1]["test"]["accuracy"] == 1
    for source in (tuned, copy, tmp_path / "same"):
        other = on_it | dict(model__weights=source, data__seed=1)
        status, _, message = cli(*train_command(colours, tmp_path / "other", **other))
        assert status == 1 and "fine-tuned on examples that this run holds out" in message

    for number, colour in enumerate(list(media.COLOURS) * 4):
        media.colour_video(tmp_path / "new" / colour / f"{number}.mp4", colour, 700 + number)
    cli(*train_command(tmp_path / "new", tmp_path / "elsewhere", **on_it))
    assert cli("evaluate", tmp_path / "elsewhere", "--data", colours)[1]["count"] == 6


def test_a_frozen_prefix_has_no_backward_pass_and_remat_runs_the_rest_again():
    def convolutions(first, remat=False):
        function, state = gradient(spec(finetune_from=first, remat=remat).build())
        return function.lower(state, batch()).as_text().count("stablehlo.convolution")

    # A frozen one becomes a product. A trained one goes forward and has its kernel's gradient,
    # and after another that trains, also its input's.
    assert (convolutions("later"), convolutions("only")) == (2, 5)
    assert (convolutions("later", remat=True), convolutions("only", remat=True)) == (3, 7)


def test_remat_keeps_the_gradient_and_bfloat16_stays_near_it():
    def flat(**changes):
        function, state = gradient(spec(finetune_from="only", **changes).build())
        return np.concatenate([leaf.ravel() for leaf in function(state, batch())[0].values()])

    exact, rounded = flat(), flat(precision="bfloat16")
    np.testing.assert_allclose(flat(remat=True), exact, atol=1e-6)
    assert rounded.dtype == np.float32
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.1


@pytest.mark.parametrize(
    "name", ["vgg13", "resnet18", "densenet121", "inceptionv3", "dinov2-small"]
)
def test_a_step_down_the_gradient_of_every_familys_last_stage_lowers_the_loss(name):
    backbone = abstract(BACKBONES[name])
    *_, last = backbone.stages()
    size = backbone.min_size
    model = spec(backbone=name, finetune_from=last, frame_size=size, dropout=0).build()
    function, state = gradient(model)
    grads, before = function(state, batch(size))
    tuned = {key: value for key, value in grads.items() if key.startswith(arrays.BACKBONE)}
    assert tuned.keys() == arrays.parameter_names(model, [model.backbone.stages()[last]])

    # A step of this length lowers the mean loss by 1%, to first order.
    rate = 0.01 * before["loss"] / 2 / sum(np.square(value).sum() for value in tuned.values())
    state.params.update({key: state.params[key] - rate * value for key, value in tuned.items()})
    _, after = function(state, batch(size))
    assert 1 - after["loss"] / before["loss"] == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("name", optimizers.OPTIMIZERS)
def test_pretrained_layers_learn_more_slowly(name):
    params = {"backbone-kernel": np.eye(3, dtype="f"), "head-kernel": np.eye(3, dtype="f")}
    config = media.config(train__optimizer=name, model__finetune_from="only")
    optimizer = optimizers.build(config, steps=1)
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    slow, fast = (update.trace() for update in updates.values())
    assert fast < 0 and slow / fast == pytest.approx(0.1, rel=1e-3)


def test_live_augmentation_is_drawn_once_for_a_clip_and_only_in_training():
    model = spec(head="moments", dropout=0, augmentation=Augmentation(shift=0.3)).build()
    clips = models.random_clips(2, 2, 32)
    clips.frames[:] = clips.frames[0, 0]
    first, second, plain = (
        model(clips, rngs=rngs).embedding
        for rngs in (models.dropout_rngs(0), models.dropout_rngs(1), None)
    )
    np.testing.assert_allclose(first[:, 16:], 0.01, rtol=1e-4)  # No feature moves within a clip.
    assert not np.allclose(first[0], first[1]) and not np.allclose(first, second)
    np.testing.assert_allclose(plain[0], plain[1], atol=1e-6)


def test_fine_tuning_learns_what_the_frozen_backbone_cannot_see(tmp_path):
    """With weights that ignore blue, only a backbone that trains tells dark blue from bright."""
    blind = weights.resolve("tiny", "random")
    blind.tensors["only.conv.weight"][:, 2] = 0
    blind.save(tmp_path / "blind.safetensors")
    for number in range(60):
        pixels = np.random.RandomState(number).randint(0, 255, (4, 4, 3)).repeat(8, 0).repeat(8, 1)
        pixels[..., 2] = 255 * (number % 2)
        (tmp_path / "data" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(tmp_path / f"data/{number % 2}/{number}.png")
    config = media.config(tmp_path / "data", model__weights=tmp_path / "blind.safetensors")
    config.data.update(test_fraction=0.4, near_duplicates=0)
    assert vidjax.train(config).metrics["test"]["accuracy"] < 0.8
    config.model.finetune_from = "only"
    assert vidjax.train(config).metrics["test"]["accuracy"] == 1


def test_accumulation_changes_no_result(colours, cli, tmp_path):
    for parts in (2, 8):
        plain = TUNED | dict(augment__shift=0, model__dropout=0, model__head="mean")
        cli(*train_command(colours, tmp_path / str(parts), train__accumulation=parts, **plain))
    np.testing.assert_allclose(*(media.losses(tmp_path / n) for n in "28"), atol=1e-4)


def test_an_unknown_stage_and_a_full_disk_are_named(colours, cli, own_cache, monkeypatch):
    message = cli(*train_command(colours, **TUNED | dict(model__finetune_from="layer4")))[2]
    assert "no twice stage named 'layer4'. Choose from: only, later." in message
    usage = shutil.disk_usage(colours)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Set VIDJAX_CACHE to a larger disk" in cli(*train_command(colours, **TUNED))[2]
