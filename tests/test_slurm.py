"""Sweeps through Slurm: against stand-ins for its programs, and with with_slurm.sh the real one."""

import os
import signal
import subprocess

import pytest
from media import finish, start, table
from test_sweeps import sweep_command, wait_for

from vidjax.base.errors import UserError
from vidjax.training.sweeps import launch, slurm

STAND_INS = {
    "sbatch": "n=$(($(ls | grep -c job) + 1)); [ -e refuse$n ] && echo too many >&2 && exit 1\n"
    'cp "$1" job$n; echo Submitted batch job $n',
    "scontrol": "cat config",
    "scancel": 'echo "$@" > cancelled',
    "squeue": "",
    "srun": "",
}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Returns the #SBATCH options and the srun line of each script that a sweep submits."""
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f'#!/bin/sh\ncd "{tmp_path}"\n{body}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)

    def run(text, trials=1, preparations=0, folder="slurm"):
        commands = [launch.Command((str(n),), tmp_path) for n in range(trials + preparations)]
        request = slurm.Request.of(text, 2, tmp_path / folder)
        ended = list(slurm.run(commands[:trials], commands[trials:], request))
        assert len(ended) == trials and set(ended) == set(commands[:trials])
        return list(map(parsed, sorted(tmp_path.glob("job*"))))

    return run


def parsed(script):
    lines = script.read_text().splitlines()
    flags = [line.removeprefix("#SBATCH --").partition("=") for line in lines if "#SBATCH" in line]
    options = {name: value for name, _, value in flags}
    assert len(options) == len(flags)
    return options | {"srun": next(line for line in lines if line.startswith("srun"))}


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("240", 240),
        ("2:01", 3),
        ("4:00:00", 240),
        ("1-2", 1560),
        ("1-2:30", 1590),
        ("0-0:10:30", 11),
        ("0", None),
        ("infinite", None),
    ],
)
def test_every_spelling_of_time_is_read(text, minutes):
    assert slurm.parse_minutes(text) == minutes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu", {"partition": "gpu", "time": "1440", "gpus-per-node": "2", "requeue": ""}),
        ("gpu time=4:00:00", {"time": "240", "signal": "USR2@90"}),
        ("gpu time=UNLIMITED", {"time": "UNLIMITED"}),
        ("gpu gres=gpu:a100:1", {"gres": "gpu:a100:1", "gpus-per-node": None}),
        ("gpu gres=scratch:10G", {"gpus-per-node": "2"}),
        ("gpu gpus=1 cpus-per-gpu=4", {"gpus-per-node": None, "cpus-per-task": None}),
        ("cpu gpus-per-node=0 mem=0 nice=0", {"gpus-per-node": None, "mem": "0", "nice": "0"}),
        ("gpu --exclusive comment='a b'", {"exclusive": "", "comment": "'a b'"}),
        ("--partition=a,b job-name=mine", {"partition": "a,b", "job-name": "mine"}),
    ],
)
def test_options_reach_sbatch_as_they_were_meant(submit, text, expected):
    (script,) = submit(text)
    assert {name: script.get(name) for name in expected} == expected


def test_a_worker_gets_its_cpus_and_knows_its_time(submit, tmp_path):
    (script,) = submit("gpu time=240 cpus_per_task=3")
    assert script["cpus-per-task"] == "3" and " --cpus-per-task=3 " in script["srun"]
    (pickled,) = tmp_path.glob("slurm/*_submitted.pkl")
    assert slurm.submitit.helpers.DelayedSubmission.load(pickled)._timeout_min == 240


def test_trials_wait_for_shared_work_in_arrays_that_fit(submit, tmp_path):
    (tmp_path / "config").write_text("MaxArraySize            = 3\n")
    scripts = submit("gpu array=%2", trials=7, preparations=2)
    assert [(script.get("array"), script.get("dependency")) for script in scripts] == [
        ("0-1%2", None),
        ("0-2%2", "afterany:1"),
        ("0-2%2", "afterany:1"),
        (None, "afterany:1"),
    ]


def test_a_refusal_cancels_what_went_in_before(submit, tmp_path):
    (tmp_path / "refuse3").touch()
    (tmp_path / "config").write_text("MaxArraySize = 1001\nSchedulerParameters = max_array_tasks=2")
    with pytest.raises(UserError, match="Slurm refused the sweep: too many"):
        submit("gpu", trials=5)
    assert (tmp_path / "cancelled").read_text() == "2 1\n"


@pytest.mark.parametrize(
    ("text", "folder", "message"),
    [
        ("time=5", "s", "is a partition, then"),
        ("gpu -t 5", "s", "long names"),
        ("gpu --time 5", "s", "long names"),
        ("gpu comment='a", "s", "long names"),
        ("gpu time=4h", "s", "time is minutes"),
        ("gpu nodes=2", "s", "one task on one node"),
        ("gpu signal=USR1", "s", "cannot set signal"),
        ("gpu array=0-9", "s", "numbers the array"),
        ("gpu comment='a\nb'", "s", "line break"),
        ("gpu", "a\nb", "line break"),
        ("gpu", "50%j", "without %"),
    ],
)
def test_mistakes_are_named_before_anything_is_submitted(submit, tmp_path, text, folder, message):
    with pytest.raises(UserError, match=message):
        submit(text, folder=folder)
    assert not list(tmp_path.glob("job*"))


real = pytest.mark.skipif(not os.environ.get("VIDJAX_TEST_SLURM"), reason="needs with_slurm.sh")
NO_GPU = "low cpus-per-task=1 gpus-per-node=0"


def is_training(workdir):
    return any(file.stat().st_size > 100 for file in workdir.glob("*/tensorboard/*"))


@real
def test_real_trials_run_after_their_shared_features(colours, tmp_path, own_cache):
    workdir = tmp_path / 'Jo\'s "best" $(sweep) #1'
    options = f"{NO_GPU} time=0-0:30 mem=0 exclusive"
    grid = {"train.learning_rate": [0.01, 0.02, 0.03]}  # more than this Slurm's MaxArraySize
    finish(start(sweep_command(colours, workdir, grid, sweep__slurm=options)))
    assert [row["status"] for row in table(workdir / "results.csv")] == ["finished"] * 3
    prepared = workdir / "logs/prepare-1.log"
    assert "Prepared 1 of 1" in prepared.read_text()
    assert all(
        f.stat().st_mtime <= prepared.stat().st_mtime for f in own_cache.glob("features/*/*")
    )


@real
def test_a_real_preempted_trial_resumes(colours, tmp_path):
    sweep = start(sweep_command(colours, tmp_path, {}, train__epochs=1500, sweep__slurm=NO_GPU))
    wait_for(lambda: is_training(tmp_path))
    assert os.system("sbatch --partition=high --exclusive --output=/dev/null --wrap='sleep 1'") == 0
    finish(sweep)
    assert "Resuming after step" in next(tmp_path.glob("logs/*")).read_text()
    assert [row["test_accuracy"] for row in table(tmp_path / "results.csv")] == ["1.0"]


@real
def test_a_real_trial_that_runs_out_of_time_resumes_and_is_cancelled(colours, tmp_path):
    options = f"{NO_GPU} time=1:30"
    sweep = start(sweep_command(colours, tmp_path, {}, train__epochs=10**6, sweep__slurm=options))
    try:
        wait_for(
            lambda: any("Resuming after" in f.read_text() for f in tmp_path.glob("logs/*")), 400
        )
    finally:
        sweep.send_signal(signal.SIGINT)
        finish(sweep, 128 + signal.SIGINT)
    assert "this job is timed-out" in "".join(f.read_text() for f in tmp_path.glob("slurm/*log*"))
    wait_for(lambda: not subprocess.check_output(["squeue", "--me", "--noheader"]))
