import shutil

import jax
import media
import numpy as np
import pytest
from flax import nnx
from media import document, train_command

import vidjax
from vidjax.cli.main import main
from vidjax.config import loading
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Batch, Frames
from vidjax.models import weights
from vidjax.training import objectives, optimizers
from vidjax.training.learner import Learner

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


def learner(**changes):
    keys = {"model.backbone": "twice", "model.weights": "random", "model.finetune_from": "later"}
    keys |= {"model.head": "fc"} | {key.replace("__", "."): value for key, value in changes.items()}
    return Learner.of(loading.load("folder", keys), 3)


def clips(size=32):
    pixels = np.random.RandomState(0).randint(0, 255, (2, 2, size, size, 3), np.uint8)
    return Batch(Frames(pixels, np.zeros((2, 2))), np.ones((2, 2), bool), np.array([0, 2]))


def gradient(learner, batch):
    graph, params, fixed = nnx.split(learner.network, learner.trainable, ...)

    def loss(params, fixed):
        return objectives.cross_entropy(nnx.merge(graph, params, fixed), batch, None)[0]

    return jax.jit(jax.grad(loss)), params, fixed


def test_only_the_later_stages_change_and_batch_norm_keeps_its_statistics(tuned):
    before, after = weights.resolve("twice", "random").tensors, weights.resolve("twice", tuned)
    changed = {name for name in before if not np.array_equal(before[name], after.tensors[name])}
    assert changed == {"later.conv.weight", "later.norm.weight", "later.norm.bias"}
    assert document(tuned / "metrics.json")["test"]["accuracy"] == 1


def test_the_stored_run_is_the_network_that_validation_chose(tuned):
    run = vidjax.load_run(tuned)
    run.temperature = 1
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


def test_a_frozen_prefix_has_no_backward_pass():
    def convolutions(first):
        step, *state = gradient(learner(model__finetune_from=first), clips())
        return step.lower(*state).as_text().count("stablehlo.convolution")

    # Two go forward. Each trained one adds its kernel's gradient, and a later one its input's.
    assert (convolutions("later"), convolutions("only")) == (3, 5)


def test_remat_keeps_the_gradient_and_bfloat16_stays_near_it():
    def flat(**changes):
        step, *state = gradient(learner(model__finetune_from="only", **changes), clips())
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(step(*state))])

    exact, rounded = flat(), flat(train__precision="bfloat16")
    np.testing.assert_allclose(flat(train__remat=True), exact, atol=1e-6)
    assert rounded.dtype == np.float32
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.1


@pytest.mark.parametrize(
    "name", ["vgg13", "resnet18", "densenet121", "inceptionv3", "dinov2-small"]
)
def test_every_family_of_backbones_fine_tunes(name):
    *_, last = weights.outline(name).stages()
    size = weights.outline(name).min_size
    one = learner(model__backbone=name, model__finetune_from=last, model__frame_size=size)
    step, params, fixed = gradient(one, clips(size))
    trained = sum(leaf.size for leaf in jax.tree.leaves(params["backbone"]))
    stage = nnx.state(one.network.backbone.stages()[last], nnx.Param)
    assert trained == sum(leaf.size for leaf in jax.tree.leaves(stage))
    assert step.eval_shape(params, fixed).keys() == {"backbone", "classifier"}


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_pretrained_layers_learn_more_slowly(optimizer):
    one = learner()
    params = nnx.state(one.network, one.trainable)
    chosen = optimizers.chosen(loading.load("folder", {"train.optimizer": optimizer}).train)(1)
    updates, _ = chosen.update(jax.tree.map(np.ones_like, params), chosen.init(params), params)
    slow, fast = (jax.tree.leaves(updates[part])[0].mean() for part in ("backbone", "classifier"))
    assert fast < 0 and slow / fast == pytest.approx(0.1, rel=1e-3)


def test_live_augmentation_is_drawn_once_for_a_clip_and_only_in_training():
    batch = clips()
    batch.inputs.pixels[:] = batch.inputs.pixels[0, 0]
    seen = objectives.augmented(lambda _, batch, __: batch.inputs.pixels, Augmentation(shift=0.3))
    first, second = (seen(None, batch, nnx.Rngs(dropout=key)) for key in (0, 1))
    assert (first[:, 0] == first[:, 1]).all() and (first[0] != first[1]).any()
    assert (first != second).any() and (seen(None, batch, None) == batch.inputs.pixels).all()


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


@pytest.mark.parametrize("head", ["lrcn", "conv3d"])
def test_padding_changes_nothing_from_scratch(head):
    keys = dict(model__backbone="none", model__finetune_from="", model__standardize=False)
    model = learner(model__head=head, model__width=2, model__hidden=4, **keys).model
    pixels = np.random.RandomState(0).randint(0, 255, (1, 6, 32, 32, 3), np.uint8)
    logits = jax.jit(lambda pixels, mask: model(Frames(pixels, None), mask))
    padded, short = (
        logits(pixels, np.arange(6)[None] < 3),
        logits(pixels[:, :3], np.ones((1, 3), bool)),
    )
    np.testing.assert_allclose(padded, short, atol=1e-5)
    assert np.abs(logits(pixels, np.ones((1, 6), bool)) - short).max() > 1e-3
