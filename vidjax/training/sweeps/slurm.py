"""Running a sweep's commands as Slurm jobs, which are queued again until they are done."""

import contextlib
import dataclasses
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import submitit

from vidjax.base import signals
from vidjax.base.errors import UserError
from vidjax.training.sweeps.launch import Command, python_path

POLL_SECONDS = 10.0
_DEFAULT_MINUTES, _DEFAULT_CPUS = 24 * 60, 8
_USUAL_ARRAY_SIZE, _MOST_AT_ONCE, _MOST_TIMEOUTS = 1001, 256, 100
_SECONDS_TO_SAVE = 90
_YEAR_MINUTES = 365 * 24 * 60

_OPTION = re.compile(r"(?:--)?([a-z][a-z_-]+)(?:=(.*))?", re.DOTALL)
_ASKING_FOR_GPUS = ("gpus", "gpus_per_task", "gpus_per_socket")
_COUNTING_TASKS = ("nodes", "ntasks", "ntasks_per_node")

Options = dict[str, Any]  # by name, spelt as submitit does; True stands for a flag without a value


@dataclasses.dataclass(frozen=True)
class Request:
    """What each job asks for."""

    folder: Path  # for submitit's scripts and logs
    options: Options
    minutes: int
    most_at_once: int

    @classmethod
    def of(cls, text: str, gpus: int, folder: Path) -> "Request":
        """Reads `sweep.slurm`: a partition, then sbatch options, as in "gpu time=120 exclusive"."""
        options = _parse(text)
        _check(options, folder)
        if not shutil.which("sbatch"):
            raise UserError("sweep.slurm is set, but this machine has no sbatch command.")
        minutes = parse_minutes(str(options.pop("time", _DEFAULT_MINUTES)))
        if minutes is None:
            options["time"] = "UNLIMITED"
        most_at_once = _most_at_once(str(options.pop("array", f"%{_MOST_AT_ONCE}")))
        defaults: Options = {"job_name": "vidjax"}
        if "no_requeue" not in options:
            defaults["requeue"] = True  # A cluster may have it off by default.
        if "cpus_per_gpu" not in options:
            defaults["cpus_per_task"] = _DEFAULT_CPUS
        asks_for_gpus = any(name in options for name in _ASKING_FOR_GPUS)
        if not asks_for_gpus and "gpu" not in str(options.get("gres")):
            defaults["gpus_per_node"] = gpus
        # A cluster without GPUs refuses even a request for none.
        options = {
            name: value
            for name, value in (defaults | options).items()
            if not (name.startswith("gpus") and value == "0")
        }
        return cls(folder, options, minutes or _YEAR_MINUTES, most_at_once)


def _parse(text: str) -> Options:
    mistake = UserError(
        "sweep.slurm is a partition, then the long names of sbatch options, as in "
        f'"gpu time=4:00:00 exclusive", not {text!r}.'
    )
    try:
        first, *words = shlex.split(text)
    except ValueError:
        raise mistake from None
    partition = re.sub("^(--)?partition=", "", first)
    matches = [match for match in map(_OPTION.fullmatch, words) if match]
    if "=" in partition or partition.startswith("-") or len(matches) < len(words):
        raise mistake
    named = {m[1].replace("-", "_"): True if m[2] is None else m[2] for m in matches}
    return {"partition": partition} | named


def _check(options: Options, folder: Path) -> None:
    for name, value in options.items():
        flag = name.replace("_", "-")
        if name in ("signal", "wrap"):
            raise UserError(f"sweep.slurm cannot set {flag}, which vidjax needs for itself.")
        if name in _COUNTING_TASKS and value != "1":
            raise UserError(f"A trial is one task on one node, so sweep.slurm cannot set {flag}.")
        if not str(value).isprintable():
            raise UserError(f"In sweep.slurm, {flag} has a line break or a control character.")
    # The path goes into an #SBATCH line as a pattern of file names, where no quoting protects it.
    path = str(folder.resolve())
    if re.search(r"[%\\\x00-\x1f]", path):
        raise UserError(
            f"Slurm cannot write its logs in {path!r}. Choose a --workdir without %, a backslash "
            "or a line break."
        )


def parse_minutes(text: str) -> int | None:
    """Reads a time limit as Slurm does, which rounds up to minutes. None is no limit."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return None
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not match:
        raise UserError(
            "In sweep.slurm, time is minutes, minutes:seconds, hours:minutes:seconds, "
            f"days-hours[:minutes[:seconds]] or UNLIMITED, not {text!r}."
        )
    days, fields = match[1], match[2].split(":")
    units = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = sum(int(field) * unit for field, unit in zip(fields, units, strict=False))
    return int(days or 0) * 24 * 60 + math.ceil(seconds / 60) or None


def _most_at_once(array: str) -> int:
    match = re.fullmatch(r"[^%]*%([1-9]\d*)", array)
    if not match:
        raise UserError("vidjax numbers the array. In sweep.slurm, array=%4 runs 4 trials at once.")
    return int(match[1])


@dataclasses.dataclass
class Worker:
    """What submitit calls in a job, and again each time that the job is queued anew."""

    command: Command

    def __call__(self) -> int:
        process = self.command.start()
        _running.append(process)
        code = process.wait()
        if code == 128 + signal.SIGTERM:
            # Slurm is stopping the job. Ending now would mark it complete and stop the requeue.
            time.sleep(600)
        return code

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Lets the command save, and asks submitit to queue it again."""
        for process in _running:
            process.terminate()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(process.pid, 0)  # The interrupted process.wait() holds its lock.
        return submitit.helpers.DelayedSubmission(self)


_running: list[subprocess.Popen[bytes]] = []  # apart from the Worker, which must stay picklable


def run(
    commands: Sequence[Command], first: Sequence[Command], request: Request
) -> Generator[Command, None, None]:
    """Runs `commands` once those in `first` have ended, and yields each as it ends.

    Stopping cancels all that are left.
    """
    pending: dict[str, Command] = {}  # by job id
    try:
        size, options = _array_size(), request.options
        _submit(first, request, options, size, pending)
        if pending:
            # Whether or not those succeed: a trial that cannot have its data says why itself.
            options = options | {"dependency": ":".join(["afterany", *_arrays(pending)])}
        _submit(commands, request, options, size, pending)
        while pending:
            time.sleep(POLL_SECONDS)
            # squeue, unlike the sacct that submitit asks, works on a cluster without accounting.
            queue = _ask("squeue", "--me", "--all", "--array", "--noheader", "--format=%i")
            if queue.returncode == 0:
                gone = sorted(pending.keys() - set(queue.stdout.split()))
                ended = [pending.pop(job) for job in gone]
                yield from (command for command in ended if command not in first)
    finally:
        if pending:
            with signals.deferred():
                _ask("scancel", *reversed(_arrays(pending)))  # Those that wait must not start.


def _submit(
    commands: Sequence[Command],
    request: Request,
    options: Options,
    array_size: int,
    pending: dict[str, Command],
) -> None:
    """Submits as many arrays as it takes, and adds their jobs to `pending`."""
    python = shlex.join(["env", f"PYTHONPATH={python_path()}", sys.executable])
    executor = submitit.SlurmExecutor(request.folder, _MOST_TIMEOUTS, python=python)
    cpus = options.get("cpus_per_task")
    executor.update_parameters(
        time=request.minutes,
        signal_delay_s=min(_SECONDS_TO_SAVE, request.minutes * 60 // 4),
        array_parallelism=request.most_at_once,
        additional_parameters=options,
        srun_args=[f"--cpus-per-task={cpus}"] if cpus else [],  # Since 22.05, srun inherits none.
    )
    for start in range(0, len(commands), array_size):
        chunk = commands[start : start + array_size]
        try:
            with signals.deferred():  # A job that is submitted must be known, to be cancelled.
                jobs = executor.submit_array(list(map(Worker, chunk)))
                pending.update(zip((job.job_id for job in jobs), chunk, strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the sweep: {str(error).strip()}") from error


def _arrays(pending: dict[str, Command]) -> list[str]:
    return list(dict.fromkeys(job.partition("_")[0] for job in pending))


def _array_size() -> int:
    """Returns the most jobs that this cluster takes in one array."""
    config = _ask("scontrol", "show", "config").stdout
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config)
    return max(min(map(int, limits), default=_USUAL_ARRAY_SIZE), 1)


def _ask(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, check=False)
