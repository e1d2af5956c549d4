"""Nothing lost, nothing stale."""

import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

import media
import numpy as np
import portpicker
import pytest
from media import document, finish, losses, start, train_command

import vidjax
from vidjax.base import cache, storage
from vidjax.cli.main import main
from vidjax.features.extractor import Extractor
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import history
from vidjax.training.slices import CompiledStep

# Dropout, shuffling and views: everything random that a resumed run has to get right.
RICH = dict(model__head="transformer", augment__views=2, augment__rotation=20, train__epochs=4)


@pytest.fixture(scope="module")
def unbroken(colours, tmp_path_factory):

    workdir = tmp_path_factory.mktemp("unbroken")
    assert main(train_command(colours, workdir, **RICH)) == 0
    return workdir


def assert_same_result(run, other):
    for name in ("history.csv", "predictions.csv", "metrics.json"):
        assert (run / name).read_text() == (other / name).read_text()


def kill_at(module, name, call, number=signal.SIGKILL):
    """Returns code that signals its own process on reaching that call of a function."""
    return f"""
import itertools, os, {module}
import vidjax.training.loop
vidjax.training.loop.SAVE_EVERY_SECONDS = {0 if number == signal.SIGKILL else 1e9}
calls, real = itertools.count(1), {module}.{name}
def trap(*args, **options):
    if next(calls) == {call}:
        os.kill(os.getpid(), {int(number)})
    return real(*args, **options)
{module}.{name} = trap
"""


def test_a_run_killed_at_every_stage_ends_as_an_unbroken_one(
    colours, unbroken, cli, tmp_path, own_cache
):
    command = train_command(colours, tmp_path / "run", **RICH)
    stages = [
        ("safetensors.numpy", "save", 10),  # checking the data
        ("safetensors.numpy", "save", 40),  # extracting features
        ("orbax.checkpoint._src.path.atomicity", "AtomicRenameTemporaryPath.finalize", 5),  # saving
        ("vidjax.evaluation.report", "render", 1),
    ]
    for stage in stages:
        finish(start(command, kill_at(*stage)), -signal.SIGKILL)
    assert "Resuming after step 12 of 12" in cli(*command)[2]
    assert_same_result(tmp_path / "run", unbroken)
    left = sorted(path.name for path in (tmp_path / "run/checkpoints/resume").iterdir())
    assert left == ["12"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_first(colours, unbroken, cli, tmp_path, monkeypatch, number):
    command, real = train_command(colours, tmp_path / "run", **RICH), CompiledStep.__call__
    steps = iter(range(1, 99))

    def signal_in_step_5(*args):
        if next(steps) == 5:
            os.kill(os.getpid(), number)
        return real(*args)

    monkeypatch.setattr(CompiledStep, "__call__", signal_in_step_5)
    assert cli(*command)[0] == 128 + number
    assert "Resuming after step 5 of 12" in cli(*command)[2]
    assert_same_result(tmp_path / "run", unbroken)


def test_a_failed_save_is_an_error_and_the_last_checkpoint_stays(tmp_path):
    code = f"""
import pathlib, resource, signal, numpy as np
from vidjax.base.errors import UserError
from vidjax.runs.checkpoints import Checkpoints
checkpoints = Checkpoints(pathlib.Path({str(tmp_path)!r}))
checkpoints.save_progress(1, {{"a": np.ones(50_000)}}, {{}})
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # to the writer, a full disk
try:
    checkpoints.save_progress(2, {{"a": np.random.rand(50_000)}}, {{}})
except UserError as error:
    raise SystemExit(str(error))
"""
    assert "Could not save the checkpoint" in finish(start([], code), 1)[1]
    step, arrays, _ = Checkpoints(tmp_path).load_progress({"a": np.zeros(50_000)})
    assert step == 1 and (arrays["a"] == 1).all()


def test_a_full_disk_stops_the_tensorboard_log_with_an_error(tmp_path, monkeypatch):
    full = open("/dev/full", "wb")  # noqa: SIM115  (the writer closes it)
    monkeypatch.setattr("tensorboardX.record_writer.open_file", lambda _: full)
    with pytest.raises(OSError, match="No space"), history.tensorboard(tmp_path / "events") as show:
        show([{"train_loss": 1.0}])


def test_a_full_disk_is_one_message_and_leaves_no_half_entry(colours, cli, own_cache, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    status, _, message = cli(*train_command(colours))
    assert status == 1 and "No space left" in message
    assert not list(own_cache.rglob("*.safetensors"))


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_entry_of_the_cache_is_computed_again(
    colours, trained, tmp_path, own_cache, kept
):
    vidjax.train(media.config(colours, train__epochs=1), tmp_path / "first")
    for entry in list(own_cache.glob("features/*/*.safetensors"))[::3]:
        os.truncate(entry, int(kept * entry.stat().st_size))
    assert_same_result(vidjax.train(media.config(colours), tmp_path / "run").path, trained)


@pytest.mark.parametrize(("head", "outcome"), [("transformer", "NaN"), ("mean", "grew to")])
def test_a_loss_that_runs_away_stops_the_run(colours, cli, tmp_path, head, outcome):
    (tmp_path / "noise.csv").write_text(
        "path,label\n" + "".join(f"{p},{n % 2}\n" for n, p in enumerate(colours.glob("*/*")))
    )
    keys = dict(model__head=head, train__learning_rate=1e30)
    status, _, message = cli(*train_command(tmp_path / "noise.csv", tmp_path / "run", **keys))
    assert status == 1 and outcome in message and not (tmp_path / "run/metrics.json").exists()


def test_another_seed_gives_another_result(colours, unbroken, cli, tmp_path):
    cli(*train_command(colours, tmp_path, **RICH, seed=1, data__seed=0))
    assert document(tmp_path / "data.json") == document(unbroken / "data.json")
    assert not np.allclose(losses(tmp_path), losses(unbroken))


def test_a_run_is_never_overwritten(colours, trained, cli, tmp_path):
    before = (trained / "metrics.json").stat().st_mtime_ns
    status, _, message = cli(*train_command(colours, trained, train__epochs=7))
    assert status == 1 and "train.epochs: 6 there, 7 here" in message
    assert "already finished" in cli(*train_command(colours, trained))[2]
    assert (trained / "metrics.json").stat().st_mtime_ns == before
    (tmp_path / "report.html").write_text("mine")
    assert "not part of a run" in cli(*train_command(colours, tmp_path))[2]


def test_two_processes_share_a_cache_but_not_a_run(colours, trained, cli, tmp_path, own_cache):
    for process in [start(train_command(colours, tmp_path / name)) for name in "ab"]:
        finish(process)
    assert_same_result(tmp_path / "a", trained)
    assert_same_result(tmp_path / "b", trained)
    with storage.sole_writer(tmp_path / "c"):
        assert "Another process is writing" in cli(*train_command(colours, tmp_path / "c"))[2]


def test_a_changed_file_changes_the_run_and_is_all_that_is_computed(
    colours, cli, tmp_path, own_cache, monkeypatch
):
    data, embedded, real = shutil.copytree(colours, tmp_path / "data"), [], Extractor.stream
    monkeypatch.setattr(
        Extractor,
        "stream",
        lambda self, jobs: real(self, (embedded.append(j) or j for j in jobs)),
    )

    def train():
        embedded.clear()
        return cli(*train_command(data))[1]["run"], len(embedded)

    runs = [train()]
    media.colour_video(data / "red/new.mp4", "red", 777)
    runs.append(train())
    media.colour_video(data / "red/new.mp4", "red", 778)
    runs.append(train())
    (data / "red/new.mp4").rename(data / "blue/new.mp4")
    runs.append(train())
    assert [count for _, count in runs] == [30, 1, 1, 0]
    assert len({Path(folder, "history.csv").read_text() for folder, _ in runs}) == 4
    assert "data that has since changed" in cli(*train_command(data, runs[0][0]))[2]


def test_a_file_replaced_with_its_size_and_date_kept_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", -1)
    (file := tmp_path / "a").write_text("one")
    stat, before = file.stat(), cache.file_digest(file)
    while file.stat().st_ctime_ns == stat.st_ctime_ns:
        file.write_text("two")
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cache.file_digest(file) != before


def test_the_cache_shows_its_size_and_clears_only_its_own(colours, cli, own_cache, tmp_path):
    cli(*train_command(colours, tmp_path / "run"))
    (own_cache / "thesis.txt").write_text("mine")
    assert (
        cli("cache")[1]["sections"]["features"]
        == sum(f.stat().st_size for f in own_cache.glob("features/*/*"))
        > 0
    )
    assert cli("cache", "--clear")[1]["bytes"] == 0
    assert [path.name for path in own_cache.iterdir()] == ["thesis.txt"]


FOUR = {"JAX_NUM_CPU_DEVICES": "4"}
# Without this, these small heads would train on one device.
SPREAD = "import vidjax.training.sharding as sharding; sharding.OPERATIONS_A_DEVICE = 1"
STOP = SPREAD + kill_at("vidjax.training.history", "best_epoch", 2, signal.SIGTERM)


def test_four_devices_give_the_same_loss_and_one_takes_over_from_them(
    colours, unbroken, cli, tmp_path
):
    command = train_command(colours, tmp_path, **RICH)
    finish(start(command, STOP, VIDJAX_CACHE=str(tmp_path / "cache"), **FOUR), 128 + signal.SIGTERM)
    assert "Resuming after step 6" in cli(*command)[2]
    assert document(tmp_path / "run.json")["starts"][0]["hardware"]["devices"] == ["cpu"] * 4
    np.testing.assert_allclose(losses(tmp_path), losses(unbroken), atol=1e-4)


def test_four_devices_take_over_from_one_with_a_batch_that_does_not_divide(colours, cli, tmp_path):
    settings = RICH | {"train__batch_size": 7}
    cli(*train_command(colours, tmp_path / "one", **settings))
    finish(start(train_command(colours, tmp_path / "both", **settings), STOP), 128 + signal.SIGTERM)
    assert (
        "Resuming"
        in finish(start(train_command(colours, tmp_path / "both", **settings), SPREAD, **FOUR))[1]
    )
    np.testing.assert_allclose(losses(tmp_path / "both"), losses(tmp_path / "one"), atol=1e-4)


def test_parameters_that_are_sharded_train_alike_and_resume_on_one_device(
    colours, unbroken, cli, tmp_path
):
    command = train_command(colours, tmp_path, train__sharding="fsdp", **RICH)
    report_shares = """
import jax, vidjax.training.progress as progress
save = progress.Progress.save
def report(self, checkpoints):
    arrays = jax.tree.leaves([self.state.params, self.state.opt_state])
    print(sum(x.addressable_shards[0].data.size for x in arrays) / sum(x.size for x in arrays))
    save(self, checkpoints)
progress.Progress.save = report
"""
    _, printed = finish(start(command, STOP + report_shares, **FOUR), 128 + signal.SIGTERM)
    (share,) = re.findall(r"^0\.\d+$", printed, re.MULTILINE)
    assert float(share) == pytest.approx(0.25, abs=0.01)
    assert "Resuming after step 6" in cli(*command)[2]
    np.testing.assert_allclose(losses(tmp_path), losses(unbroken), atol=1e-4)


def test_two_hosts_give_the_result_of_one(colours, unbroken, tmp_path):

    def hosts(before=("", "")):  # by default, host 0 trains alone
        address = f"127.0.0.1:{portpicker.pick_unused_port()}"
        environment = dict(
            VIDJAX_COORDINATOR=address, VIDJAX_HOSTS="2", VIDJAX_CACHE=str(tmp_path / "cache")
        )
        command = [*train_command(colours, tmp_path / "run", **RICH), "--json"]
        return [start(command, before[n], VIDJAX_HOST_INDEX=str(n), **environment) for n in (0, 1)]

    for process in hosts((SPREAD, STOP)):  # One is told to stop, and both save and go.
        finish(process, 128 + signal.SIGTERM)
    outputs = [finish(process)[0] for process in hosts()]
    for output in outputs:
        media.assert_close(
            json.loads(output)["test"], document(unbroken / "metrics.json")["test"], 1e-4
        )
    np.testing.assert_allclose(losses(tmp_path / "run"), losses(unbroken), atol=1e-4)
    assert len(list((tmp_path / "run/tensorboard").iterdir())) == 1
