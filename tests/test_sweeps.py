import json
import os
import shutil
import signal
import time

import media
import numpy as np
import pytest
from media import document, finish, start, table

import vidjax
from vidjax.base import ledger, outputs
from vidjax.base.errors import UserError
from vidjax.training.sweeps import compare, launch, plan


def sweep_command(data, workdir, grid, **changes):
    flags = media.settings(data, sweep__grid=repr(tuple(grid.items())), **changes)
    flags = [flag for flag in flags if flag.partition("=")[0].removeprefix("--config.") not in grid]
    return ["sweep", "--config", "folder", "--workdir", workdir, *flags]


def test_the_papers_sweep_has_48_trials_and_its_small_one_four():
    assert len({json.dumps(t.config) for t in plan.trials(vidjax.load_config("cloth_sweep"))}) == 48
    small = plan.trials(vidjax.load_config("cloth_sweep:small"))
    assert [t.config["model"]["head"] for t in small] == ["rnn", "gru", "lstm", "transformer"]


def test_a_random_search_repeats_grows_and_pairs_its_seeds_and_folds():
    def trials(samples):
        space = (("train.learning_rate", ("log", 1e-5, 1e-1)), ("model.depth", ("choice", 1, 2)))
        return plan.trials(
            vidjax.load_config(
                "folder",
                {
                    "sweep.random": space,
                    "sweep.samples": samples,
                    "sweep.seeds": "3,4",
                    "data.folds": 2,
                },
            )
        )

    planned = trials(50)
    assert planned[:8] == trials(2) and len(planned) == 200
    assert [
        (t.config["seed"], t.config["data"]["fold"], t.config["data"]["seed"]) for t in planned[:4]
    ] == [(3, 0, 0), (3, 1, 0), (4, 0, 0), (4, 1, 0)]
    exponents = np.log10([t.config["train"]["learning_rate"] for t in planned])
    assert -5 <= exponents.min() < exponents.max() <= -1 and abs(np.median(exponents) + 3) < 0.7
    with pytest.raises(UserError, match=r"Did you mean model\.head"):
        plan.trials(vidjax.load_config("folder", {"sweep.grid": (("model.haed", ["gru"]),)}))


def test_a_sweep_survives_a_failure_and_resumes(colours, cli, tmp_path, own_cache):
    data = shutil.copytree(colours, tmp_path / "data")
    command = sweep_command(data, tmp_path / "sweep", {"train.learning_rate": [1e-9, 1e38, 0.02]})
    check = "import atexit, jax; atexit.register(lambda: print(jax.config.jax_platforms))"
    out, err = finish(start(command, check), 1)
    assert out.endswith("cpu\n") and "NaN" in err
    rows = table(tmp_path / "sweep/results.csv")
    assert [row["status"] for row in rows] == ["finished", "failed", "finished"]
    assert (
        float(rows[2]["test_accuracy"])
        == document(tmp_path / "sweep" / rows[2]["trial"] / "metrics.json")["test"]["accuracy"]
    )
    assert len(list(own_cache.glob("features/*/*.safetensors"))) == 30

    _, result, message = cli(*command)
    assert "3 trials, 1 of them to run" in message
    assert [s["setting"]["train.learning_rate"] for s in result["settings"]] == [0.02, 1e-9]
    assert "NaN" in (tmp_path / "sweep/report.html").read_text()
    assert "train.epochs: 6 there, 2 here" in cli(*command, "--config.train.epochs=2")[2]
    media.colour_video(data / "red/new.mp4", "red", 777)
    assert "data that has since changed" in cli(*command)[2]


def test_a_sweep_spares_edited_results_and_resumes_without_a_record(colours, cli, tmp_path):
    command = sweep_command(colours, tmp_path, {"model.head": ["mean"]})
    assert cli(*command)[0] == 0
    results = tmp_path / "results.csv"
    fresh = results.read_text()
    results.write_text("my notes")
    assert "results.csv has been changed" in cli(*command)[2]
    assert cli(*command, "--overwrite")[0] == 0 and results.read_text() == fresh

    results.write_text("my notes")
    (tmp_path / ledger.NAME).unlink()  # As an earlier release left it.
    assert "0 of them to run" in cli(*command)[2] and results.read_text() == fresh
    assert (tmp_path / "earlier-1/results.csv").read_text() == "my notes"
    trial = table(results)[0]["trial"]
    message = cli("evaluate", tmp_path / trial, "--out", results, "--overwrite")[2]
    assert "belongs to the sweep" in message


def test_settings_are_ranked_on_validation_with_paired_gaps(trained, tmp_path):
    trials = []
    for name, seed, wrong, test in [
        ("a", 0, 1, 0.9),
        ("a", 1, 2, 1.0),
        ("b", 0, 0, 0.5),
        ("b", 1, 0, 0.5),
    ]:
        run = shutil.copytree(trained, tmp_path / f"{name}{seed}")
        metrics = document(run / "metrics.json")
        metrics["validation"]["accuracy"], metrics["test"]["accuracy"] = 1 - wrong / 3, test
        (run / "metrics.json").write_text(json.dumps(metrics))
        (run / "validation.csv").write_text("correct\n" + "0\n" * wrong + "1\n" * (3 - wrong))
        trials.append(plan.Trial(run.name, {"model.head": name}, seed, 0, {}))
    with outputs.claim(tmp_path, "sweep", []) as writer:
        best, other = compare.write(writer, trials, {}, [])["settings"]
    assert (best["name"], best["gap"], other["test"]["mean"]) == ("head=b", None, 0.95)
    assert other["validation"]["deviation"] == pytest.approx(np.std([2 / 3, 1 / 3], ddof=1))
    assert other["gap"]["mean"] == -0.5
    assert -1 < other["gap"]["interval"][0] < -0.5 and other["gap"]["interval"][1] > 0


def test_trials_run_side_by_side_one_for_each_group_of_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7,8")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    # In place of Python: holds its GPUs, failing if they are taken, until the other pair is too.
    script = tmp_path / "trial"
    script.write_text(
        f'#!/bin/sh\ncd "{tmp_path}"; mkdir "$CUDA_VISIBLE_DEVICES" || exit\n'
        'touch "met$CUDA_VISIBLE_DEVICES"\n'
        "for _ in $(seq 100); do\n"
        "[ -e met2,3 ] && [ -e met5,7 ] && echo met && break; sleep 0.1; done\n"
        'rmdir "$CUDA_VISIBLE_DEVICES"\n'
    )
    script.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(script))
    tasks = [launch.Task(tmp_path, tmp_path, tmp_path / f"{n}.log") for n in range(5)]
    assert [task.log.read_text() for task in launch.locally(tasks, launch.slots(2))] == [
        "met\n"
    ] * 5
    with pytest.raises(UserError, match="there are 5 GPUs"):
        launch.slots(6)
    shared = [tuple(slot.values()) for slot in launch.slots(2, trials_per_device=3)]
    assert shared == [("2,3", "0.250"), ("5,7", "0.250")] * 3


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_a_trial_saves_and_stops_when_its_sweep_is_killed(colours, tmp_path):
    sweep = start(sweep_command(colours, tmp_path, {"model.head": ["mean"]}, train__epochs=100_000))
    wait_for(lambda: any(f.stat().st_size > 100 for f in tmp_path.glob("*/tensorboard/*")))
    sweep.kill()
    finish(sweep, -signal.SIGKILL)
    wait_for(lambda: "Stopped" in next(tmp_path.glob("logs/*")).read_text())
    assert list(tmp_path.glob("*/checkpoints/resume/[0-9]*"))


@pytest.mark.skipif(not os.environ.get("VIDJAX_TEST_SLURM"), reason="run by tests/with_slurm.sh")
def test_a_preempted_slurm_trial_resumes(colours, tmp_path):
    options = "low cpus-per-task=1 gpus-per-node=0"
    command = sweep_command(
        colours, tmp_path, {"model.head": ["mean"]}, train__epochs=1500, sweep__slurm=options
    )
    sweep = start(command)
    wait_for(lambda: any(f.stat().st_size > 100 for f in tmp_path.glob("*/tensorboard/*")))
    assert os.system("sbatch --partition=high --exclusive --output=/dev/null --wrap='sleep 1'") == 0
    finish(sweep)
    assert "Resuming after step" in next(tmp_path.glob("logs/*")).read_text()
    assert [row["test_accuracy"] for row in table(tmp_path / "results.csv")] == ["1.0"]
