"""Continuing a finished run, and scoring the epochs that a run has kept."""

import shutil

import media
import numpy as np
import pytest
from media import losses, train_command

import vidjax

KINDS = {
    "frozen": dict(model__head="gru", model__hidden=8, augment__shift=0.1),
    "tuned": dict(model__backbone="twice", model__finetune_from="later", model__head="moments"),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module", params=KINDS)
def short_and_long(request, fades, tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("epochs"), KINDS[request.param]
    configs = {n: media.config(fades, train__epochs=n, train__keep_every=1, **keys) for n in (1, 3)}
    return [vidjax.train(config, folder / str(epochs)) for epochs, config in configs.items()]


def test_a_continued_run_is_the_longer_run(short_and_long, cli, tmp_path):
    short, long = short_and_long
    before = contents(short.path)
    command = ["train", "--continue", short.path, "--workdir", tmp_path]
    assert "set train.epochs to a higher total" in cli(*command)[2]
    assert "seed: 0 there, 1 here" in cli(*command, "--config.train.epochs=3", "--config.seed=1")[2]
    _, found, _ = cli(*command, "--config.train.epochs=3")
    np.testing.assert_allclose(losses(tmp_path), losses(long.path), atol=1e-6)
    media.assert_close(found["test"], long.metrics["test"])
    assert vidjax.load_run(tmp_path).folder.checkpoints.epochs() == [1, 2, 3]
    assert contents(short.path) == before


def test_a_kept_epoch_scores_as_a_run_that_ended_there(short_and_long, cli, tmp_path):
    short, long = short_and_long
    before = contents(long.path)
    cli("evaluate", long.path, "--checkpoint=1", "--out", tmp_path / "first.csv")
    columns = [f"p({name})" for name in long.classes]
    first, expected, last = (
        [[float(row[column]) for column in columns] for row in media.table(table)]
        for table in (tmp_path / "first.csv", short.folder.predictions, long.folder.predictions)
    )
    np.testing.assert_allclose(first, expected, atol=1e-4)
    assert long.metrics["best_epoch"] == 1 or not np.allclose(first, last, atol=1e-3)

    _, found, _ = cli("evaluate", long.path, "--checkpoint=all", "--out", tmp_path / "curve.csv")
    assert [row["epoch"] for row in media.table(tmp_path / "curve.csv")] == ["1", "2", "3"]
    best = found["checkpoints"][long.metrics["best_epoch"] - 1]
    assert best["calibration"]["error"] == pytest.approx(
        long.metrics["test"]["calibration"]["error"], abs=1e-4
    )
    assert "epochs 1, 2, 3" in cli("evaluate", long.path, "--checkpoint=9")[2]
    assert contents(long.path) == before


def test_a_run_without_its_last_state_continues_from_its_best_epoch(trained, cli, tmp_path):
    parent = shutil.copytree(trained, tmp_path / "parent")
    shutil.rmtree(parent / "checkpoints/resume")
    _, found, _ = cli("train", "--continue", parent, "--config.train.epochs=8")
    best, rows = vidjax.load_run(parent).metrics["best_epoch"], losses(tmp_path / found["run"])
    np.testing.assert_array_equal(rows[:best], losses(parent)[:best])
    assert len(rows) == 8 and rows[best, 1] < 0.7 * rows[0, 1]
    assert "train.keep_every" in cli("evaluate", parent, "--checkpoint=all")[2]


def test_a_run_that_stopped_early_gets_its_patience_anew(colours, cli, tmp_path):
    keys = dict(train__learning_rate=1e-30, train__patience=2, train__epochs=50)
    cli(*train_command(colours, tmp_path / "first", **keys))
    cli("train", "--continue", tmp_path / "first", "--workdir", tmp_path / "second")
    assert len(losses(tmp_path / "second")) == len(losses(tmp_path / "first")) + 2 < 50
