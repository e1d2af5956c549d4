import json
import shutil
import signal
import tarfile
import time
from pathlib import Path

import media
import numpy as np
import pytest
from media import document, finish, start, table
from test_comparison import answer

import vidjax
from vidjax.base import devices, ledger, outputs
from vidjax.base.errors import UserError
from vidjax.cli.main import main
from vidjax.training.sweeps import depth, launch, plan, report, sharing, tables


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
        answer(run / "validation.csv", wrong=range(wrong))
        config = document(run / "config.json")
        trials.append(plan.Trial(run.name, {"model.head": name}, seed, 0, config))
    with outputs.claim(tmp_path, "sweep", []) as writer:
        best, other = report.write(writer, trials, {}, [])["settings"]
    assert (best["name"], best["gap"], other["test"]["mean"]) == ("head=b", None, 0.95)
    assert other["validation"]["deviation"] == pytest.approx(np.std([2 / 3, 1 / 3], ddof=1))
    assert other["gap"]["mean"] == -1.5 / len(table(trained / "validation.csv"))
    assert (
        -1 < other["gap"]["interval"][0] < other["gap"]["mean"] and other["gap"]["interval"][1] > 0
    )


def test_trials_run_side_by_side_one_for_each_group_of_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7,8")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(devices, "nvidia_cards", list)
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
    commands = [launch.Command((), tmp_path / f"{n}.log") for n in range(5)]
    ended = launch.locally(commands, launch.slots(2))
    assert [command.log.read_text() for command in ended] == ["met\n"] * 5
    with pytest.raises(UserError, match="there are 5 GPUs"):
        launch.slots(6)
    shared = [tuple(slot.values()) for slot in launch.slots(2, trials_per_device=3)]
    assert shared == [("2,3", "0.250"), ("5,7", "0.250")] * 3


def test_the_keys_of_several_hosts_do_not_reach_a_trial(tmp_path, monkeypatch):
    for name in ("COORDINATOR", "HOSTS", "HOST_INDEX"):
        monkeypatch.setenv(f"VIDJAX_{name}", "1")
    (tmp_path / "trial").write_text("#!/bin/sh\nenv")
    (tmp_path / "trial").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(tmp_path / "trial"))
    (ended,) = launch.locally([launch.Command((), tmp_path / "log")], [{}])
    names = {line.partition("=")[0] for line in ended.log.read_text().splitlines()}
    assert "VIDJAX_CACHE" in names
    assert not names & {"VIDJAX_COORDINATOR", "VIDJAX_HOSTS", "VIDJAX_HOST_INDEX"}


@pytest.fixture
def in_process(monkeypatch):
    """Runs a sweep's commands in this process, and lists each with the environments on offer."""
    seen = []

    def locally(commands, environments):
        for command in commands:
            seen.append((command.words[0], environments))
            main(list(command.words))
            yield command

    monkeypatch.setattr(launch, "locally", locally)
    return seen


def test_no_trial_starts_where_jax_cannot_use_the_cards(
    colours, cli, tmp_path, in_process, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(devices, "nvidia_cards", lambda: [devices.Card("A100", 550, 8.0)] * 2)
    monkeypatch.setattr(devices, "_has_plugin", lambda version: False)
    status, _, message = cli(*sweep_command(colours, tmp_path, {"model.head": ["mean", "fc"]}))
    assert status == 1 and "cuda12" in message and not in_process


def test_what_trials_share_is_found_without_reading_weights():
    def prepared(name, **overrides):
        check = plan.Checker()
        found = sharing.to_prepare(plan.trials(vidjax.load_config(name, overrides), check), check)
        return [[tuple(trial.setting.values()) for trial in own] for own in found]

    scenes, backbones = ["freefall", "collision"], ["vgg16", "resnet50"]
    grid = {"model.head": ["rnn", "gru"], "data.scene": scenes, "model.backbone": backbones}
    assert prepared("cloth_sweep:small", **{"sweep.grid": tuple(grid.items())}) == [
        [("rnn", scene, backbone) for backbone in backbones] for scene in scenes
    ]
    # These share their simulated videos and nothing else.
    only_data = {"sweep.grid": (("model.backbone", backbones),)}
    assert prepared("cloth_sweep:small", **only_data) == [[("vgg16",)]]
    assert prepared("cloth_sweep:small", **{"sweep.grid": (("data.scene", scenes),)}) == []


def test_shared_features_are_made_first_on_all_gpus(
    colours, cli, tmp_path, own_cache, in_process, monkeypatch
):
    monkeypatch.setattr(launch, "gpus", lambda: ["0", "1"])
    counts, train = [], vidjax.train

    def counting(*args, **kwargs):
        counts.append(len(list(own_cache.glob("features/*/*.safetensors"))))
        raise UserError("Stopped before training.")

    monkeypatch.setattr(vidjax, "train", counting)
    command = sweep_command(
        colours, tmp_path / "s", {"train.learning_rate": [0.1, 0.2]}, augment__flip=True
    )
    assert cli(*command)[0] == 1
    assert in_process[0] == ("prepare", [{}]) and [w for w, _ in in_process[1:]] == ["train"] * 2
    train(vidjax.load_config(next(tmp_path.glob("s/configs/*"))), tmp_path / "run")
    assert counts == [len(list(own_cache.glob("features/*/*.safetensors")))] * 2 and counts[0] > 30


def test_rotating_folds_pool_one_score_and_choose_within_each_fold(
    colours, cli, tmp_path, in_process, monkeypatch
):
    grid = {"train.learning_rate": [1e-9, 0.02]}
    command = sweep_command(
        colours, tmp_path, grid, data__group_pattern=r"(\d)", data__test_folds=2
    )
    status, found, _ = cli(*command)
    (pooled,) = found["pooled"]
    assert status == 0 and [words for words, _ in in_process] == ["train"] * 4
    assert (pooled["count"], pooled["groups"], pooled["folds"]) == (30, 10, 2)
    assert pooled["accuracy"] == 1 > pooled["accuracy_interval"][0] > 0.7

    # The slow setting wins fold 0 on validation, and loses the mean over the folds.
    for name, accuracy in [("1e-09*fold0", 0.9), ("1e-09*fold1", 0), ("0.02*fold0", 0.8)]:
        (file,) = tmp_path.glob(f"{name}/metrics.json")
        metrics = document(file)
        metrics["validation"]["accuracy"] = accuracy
        file.write_text(json.dumps(metrics))
    for file in tmp_path.glob("1e-09*/predictions.csv"):
        answer(file, wrong=range(3))
    monkeypatch.setattr("vidjax.training.sweeps.runner._check_inputs", lambda *_: None)
    found = cli(*command)[1]
    assert found["settings"][0]["name"] == "learning_rate=0.02"
    assert found["pooled"][0]["chosen"] == ["learning_rate=1e-09", "learning_rate=0.02"]
    assert [(row["accuracy"], row["gap"]) for row in table(tmp_path / "pooled.csv")] == [
        ("0.9", ""),
        ("0.8", ""),
        ("1.0", "0.2"),
    ]

    for file in tmp_path.glob("*fold1/metrics.json"):
        file.unlink()
    monkeypatch.setattr(launch, "locally", lambda commands, _: (one for one in commands))
    assert cli(*command)[1]["pooled"] == []
    assert "no pooled score" in (tmp_path / "report.html").read_text()


def test_a_sweep_of_format_1_grows_on_the_split_that_it_has(tmp_path, cli, in_process, monkeypatch):
    with tarfile.open(Path(__file__).parent / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (old,) = tmp_path.glob("sweep/mean-*")
    config = document(old / "config.json")
    config["data"]["path"] = str(tmp_path / "data")
    config["model"]["weights"] = str(old / "backbone.safetensors")
    (old / "config.json").write_text(json.dumps(config))
    (tmp_path / "sweep/sweep.json").write_text(
        json.dumps({"format_version": 1, "trials": [old.name]})
    )
    monkeypatch.setattr("vidjax.training.sweeps.runner._check_inputs", lambda *_: None)
    flags = ["--config.sweep.grid=[('model.head', ['mean'])]", "--config.sweep.seeds=0,1"]
    status, found, _ = cli(
        "sweep", "--config", old / "config.json", "--workdir", old.parent, *flags
    )
    assert status == 0 and len(in_process) == 1
    first, second = (
        {e["id"]: e["split"] for e in document(old.parent / row["trial"] / "data.json")["examples"]}
        for row in found["trials"]
    )
    assert first == second


def test_each_group_gets_a_fold_and_each_fold_its_own_depth_search(colours, tmp_path):
    keys = dict(data__group_pattern=r"(\d)", data__leave_one_group_out=True, sweep__seeds=(0, 1))
    planned = plan.trials(media.config(colours, **keys))
    assert [trial.fold for trial in planned] == [*range(10)] * 2
    searches = depth.searches(planned, "restart", tmp_path).values()
    assert [[t.fold for t in levels[0].trials] for levels in searches] == [
        [n, n] for n in range(10)
    ]


@pytest.mark.parametrize("name", ["cloth_tables", "cloth_sweep"])
def test_the_cloth_tables_have_the_papers_shape(name):
    trials = plan.trials(vidjax.load_config(name, {"sweep.seeds": (0, 1)}))
    accuracies = {
        t.name: 0.5 + t.seed / 10 + (t.setting["model.head"] == "gru") / 5 for t in trials
    }
    del accuracies[trials[0].name]
    found = tables.arrange(trials, accuracies)
    assert [one.title for one in found] == [
        f"scene={scene}" for scene in ("freefall", "collision", "aerodynamic")
    ]
    assert found[0].rows == ["densenet121", "resnet50", "vgg16", "vgg19"]
    assert found[0].texts()[:2] == [
        ["backbone / head", "rnn", "gru", "lstm", "transformer"],
        ["densenet121", "60.00 (n=1)", "75.00 ± 7.07", "55.00 ± 7.07", "55.00 ± 7.07"],
    ]
    assert tables.as_csv(found)[-1][:8] == ["scene=aerodynamic", "vgg19", 55, 7.07, 2, 75, 7.07, 2]


def test_a_users_text_stays_text_in_the_tables(tmp_path):
    trials = [
        plan.Trial(f"{a}{b}", {"model.a": a, "model.b": b}, 0, 0, {})
        for a in ("x", "y")
        for b in ("=1|<b>\n*_", "[50%&\\input{$#}~^")
    ]
    with outputs.claim(tmp_path, "sweep", tables.FILES) as writer:
        tables.write(writer, trials, {trials[0].name: 1.0})
    assert table(tmp_path / "table.csv")[0]["b / a"] == "'=1|<b>\n*_"
    assert r"| =1\|\<b\> \*\_ | 100.00 | n/a |" in (tmp_path / "table.md").read_text()
    escaped = r"{[}50\%\&\textbackslash{}input\{\$\#\}\textasciitilde{}\textasciicircum{} & n/a"
    assert escaped in (tmp_path / "table.tex").read_text()


def test_a_random_search_gets_a_row_for_each_draw():
    space = (("train.learning_rate", ("log", 1e-5, 1e-1)), ("model.dropout", ("uniform", 0, 0.5)))
    trials = plan.trials(vidjax.load_config("folder", {"sweep.random": space, "sweep.samples": 3}))
    (found,) = tables.arrange(trials, {})
    assert (len(found.rows), found.columns) == (3, ["accuracy"])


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
