"""Adaptation to another domain, and the search for a depth of fine-tuning."""

import itertools
import json
import shutil

import media
import numpy as np
import pytest
from media import document, train_command

import vidjax
from vidjax.models import weights
from vidjax.runs import migrate
from vidjax.training.adaptation import BANDWIDTHS, method_for, squared_mmd
from vidjax.training.sweeps import depth, plan


def test_the_estimator_matches_a_direct_computation_and_ignores_padding():
    random = np.random.RandomState(0)
    x, y = random.normal(size=(5, 3)), random.normal(1, 2, (7, 3))
    typical = np.mean([np.sum((a - b) ** 2) for a, b in itertools.permutations([*x, *y], 2)])

    def kernel(pairs):
        return np.mean(
            [np.exp(-np.sum((a - b) ** 2) / (typical * w)) for a, b in pairs for w in BANDWIDTHS]
        )

    within = kernel(itertools.permutations(x, 2)) + kernel(itertools.permutations(y, 2))
    padded, real = np.vstack([x, np.full((2, 3), 9)]), np.arange(7) < 5
    found = squared_mmd(padded, y, real, np.ones(7, bool))
    assert found == pytest.approx(within - 2 * kernel(itertools.product(x, y)), abs=1e-5)
    alike = squared_mmd(*random.normal(size=(2, 400, 3)), *np.ones((2, 400), bool))
    assert abs(alike) < 0.005 < found


@pytest.fixture(scope="module")
def dusk(tmp_path_factory):
    """The colours, all darker and redder."""
    folder = tmp_path_factory.mktemp("dusk")
    for number, (name, colour) in enumerate(list(media.COLOURS.items()) * 6):
        noise = (
            np.random.RandomState(number).randint(-15, 15, (4, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
        )
        frames = np.uint8(noise + np.multiply(colour, 0.6) + np.array([90, 0, 0]))
        media.encode(folder / name / f"{number}.mp4", frames)
    return folder


@pytest.mark.parametrize("method", ["pseudo_labels", "mmd"])
def test_adaptation_helps_and_never_reads_the_targets_labels(method, colours, dusk, cli, tmp_path):
    keys = dict(model__head="fc", train__epochs=12, model__dropout=0.1, train__learning_rate=0.01)
    keys |= dict(adapt__method=method)
    _, run, _ = cli(*train_command(colours, tmp_path / "run", adapt__target_path=dusk, **keys))
    assert run["target"].keys() == run["target_unadapted"].keys() == run["test"].keys()
    assert run["target"]["count"] == 18
    assert run["target"]["accuracy"] > run["target_unadapted"]["accuracy"]
    assert "Without adaptation" in (tmp_path / "run/report.html").read_text()

    (flat := tmp_path / "flat").mkdir()
    for video in [*dusk.glob("*/*"), colours / "red/red0.mp4"]:
        shutil.copy(video, flat)
    _, blind, message = cli(
        *train_command(colours, tmp_path / "blind", adapt__target_path=flat, **keys)
    )
    assert "target" not in blind and "red0.mp4: is in the target, and identical to" in message
    np.testing.assert_array_equal(*(media.losses(tmp_path / name) for name in ("run", "blind")))
    assert len(media.table(tmp_path / "blind/target.csv")) == 18


@pytest.mark.parametrize("method", ["pseudo_labels", "mmd"])
def test_at_no_weight_a_fine_tuned_run_is_its_unadapted_twin(method, colours, dusk, cli, tmp_path):
    keys = dict(model__finetune_from="only", train__epochs=2, train__batch_size=16, adapt__weight=0)
    cli(*train_command(colours, tmp_path, adapt__target_path=dusk, adapt__method=method, **keys))
    np.testing.assert_allclose(
        media.losses(tmp_path), media.losses(tmp_path / "unadapted"), atol=1e-5
    )


def test_the_default_recipe_keeps_the_order_of_frames_as_it_adapts(tmp_path):
    for seed, order in enumerate(["brightens", "darkens"] * 18):
        domain = "source" if seed < 24 else "target"
        media.fade(tmp_path / domain / order / f"{seed}.mp4", order, seed)
    keys = dict(model__head="statistics", adapt__target_path=tmp_path / "target", train__epochs=2)
    run = vidjax.train(media.config(tmp_path / "source", **keys), tmp_path / "run")
    guesses = document(run.folder.pseudo_labels)
    assert len(guesses) == 12 and all(name.startswith(label) for name, label in guesses.items())
    assert run.metrics["target"]["accuracy"] == 1


def test_a_stored_adaptation_keeps_the_mmd_and_other_tasks_take_it():
    stored = {"adapt": {"target_path": "/phone", "weight": 3.0}}
    assert migrate.run_config(stored)["adapt"]["method"] == "mmd"
    assert vidjax.load_config("sports_vgg13_mmd").adapt.method == "mmd"
    assert [method_for("auto", task) for task in ("class", "number")] == ["pseudo_labels", "mmd"]
    with pytest.raises(vidjax.UserError, match=r"cannot serve data\.task=number"):
        method_for("pseudo_labels", "number")
    with pytest.raises(vidjax.UserError, match=r"adapt\.method"):
        method_for("coral", "class")


def test_an_empty_target_and_an_unknown_class_are_named(colours, cli, tmp_path):
    command = train_command(colours, adapt__target_path=tmp_path)
    assert f"{tmp_path}, the adapt.target_path, has no videos or stills" in cli(*command)[2]
    for name in ("red", "pink"):
        media.colour_video(tmp_path / name / "a.mp4", "red", 0)
    assert "pink/a.mp4: there is no class 'pink'" in cli(*command)[2]


def test_each_source_of_weights_stops_where_validation_no_longer_rises(tmp_path):
    grid = (("model.weights", ["imagenet", "random"]),)
    planned = plan.trials(vidjax.load_config("sports_depth", {"sweep.grid": grid}))
    curves = {"imagenet": [0.5, 0.7, 0.7, 0.9], "random": [0.1, 0.2, 0.3, 0.4]}
    for _ in range(5):
        found = depth.searches(planned, "restart", tmp_path)
        for levels in found.values():
            (trial,) = levels[-1].trials
            score = curves[trial.config["model"]["weights"]][len(levels) - 1]
            (folder := tmp_path / trial.name).mkdir(exist_ok=True)
            (folder / "run.json").write_text(json.dumps({"weights": {"stages": list("abc")}}))
            (folder / "metrics.json").write_text(json.dumps({"validation": {"accuracy": score}}))
    results = [(list(curve["accuracies"]), curve["best"]) for curve in depth.summary(found)]
    assert results == [(["", "c", "b"], "c"), (["", "c", "b", "a"], "a")]


def test_a_depth_search_continues_from_the_weights_before(colours, cli, tmp_path):
    flags = media.settings(
        colours, model__backbone="twice", sweep__depth="continue", train__epochs=2
    )
    _, found, _ = cli("sweep", "--config=folder", "--workdir", tmp_path, *flags)
    assert found["depths"] == [{"setting": {}, "accuracies": {"": 1, "later": 1}, "best": ""}]
    frozen, deeper = (tmp_path / trial["trial"] for trial in found["trials"])
    assert document(deeper / "run.json")["weights"]["source"] == str(frozen)
    assert weights.resolve("twice", deeper).digest != weights.resolve("twice", frozen).digest
    assert media.losses(deeper)[0, 1] < 0.7 * media.losses(frozen)[0, 1]
    assert "Depth of fine-tuning" in (tmp_path / "report.html").read_text()
