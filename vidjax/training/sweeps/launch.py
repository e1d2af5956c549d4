"""Running trials, each in a process of its own: here on free GPUs, or through Slurm."""

import contextlib
import dataclasses
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import submitit

from vidjax.base import package, signals
from vidjax.base.errors import UserError

_POLL_SECONDS = 0.2


@dataclasses.dataclass
class Task:
    """One trial as a command. Slurm's worker calls it, and again after pre-emption."""

    config: Path
    workdir: Path
    log: Path

    def start(self, **environment: str) -> subprocess.Popen[bytes]:
        command = [
            "-m",
            "vidjax",
            "train",
            "--config",
            str(self.config),
            "--workdir",
            str(self.workdir),
        ]
        # A checkout that was never installed must find itself from any folder.
        path = [
            *filter(None, [os.environ.get("PYTHONPATH")]),
            str(package.FOLDER.parent),
        ]
        self.log.parent.mkdir(parents=True, exist_ok=True)
        if self.log.is_symlink():
            raise UserError(f"{self.log} is a link, and vidjax does not write through links.")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, *command],
                env=os.environ
                | environment
                | {"PYTHONPATH": os.pathsep.join(path), "VIDJAX_STOP_WITH_INPUT": "1"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def __call__(self) -> int:
        process = self.start()
        _running.append(process)
        code = process.wait()
        if code == 128 + signal.SIGTERM:
            # Slurm is stopping the job. Ending now would mark it complete and stop the requeue.
            time.sleep(600)
        return code

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Lets the trial save, and asks submitit to queue it again."""
        for process in _running:
            process.terminate()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(process.pid, 0)  # The interrupted process.wait() holds its lock.
        return submitit.helpers.DelayedSubmission(self)


_running: list[subprocess.Popen[bytes]] = []


def gpus() -> list[str]:
    """Returns the ids of the GPUs that this process may use, without starting JAX."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [gpu.strip() for gpu in visible.split(",") if gpu.strip() not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []


def slots(devices_per_trial: int, trials_per_device: int = 1) -> list[dict[str, str]]:
    """Returns the environment of each trial that can run at once."""
    ids = gpus()
    if not ids:
        return [{}] * trials_per_device
    if devices_per_trial > len(ids):
        raise UserError(
            f"sweep.devices_per_trial is {devices_per_trial}, but there are {len(ids)} GPUs."
        )
    starts = range(0, len(ids) - devices_per_trial + 1, devices_per_trial)
    groups = [{"CUDA_VISIBLE_DEVICES": ",".join(ids[i : i + devices_per_trial])} for i in starts]
    # A process takes three quarters of its GPU's memory unless it is told its share.
    share = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{0.75 / trials_per_device:.3f}"}
    return (
        [group | share for group in groups] * trials_per_device if trials_per_device > 1 else groups
    )


def locally(tasks: Sequence[Task], free: list[dict[str, str]]) -> Generator[Task, None, None]:
    """Runs the tasks, one in each free slot at a time, and yields each as it ends."""
    waiting = list(tasks)
    running: list[tuple[subprocess.Popen[bytes], Task, dict[str, str]]] = []
    try:
        while waiting or running:
            while waiting and free:
                task, slot = waiting.pop(0), free.pop(0)
                running.append((task.start(**slot), task, slot))
            time.sleep(_POLL_SECONDS)
            for entry in [entry for entry in running if entry[0].poll() is not None]:
                running.remove(entry)
                process, task, slot = entry
                process.communicate()
                free.append(slot)
                yield task
    finally:
        with signals.deferred():
            for process, _, _ in running:
                process.terminate()
            for process, _, _ in running:
                process.communicate()  # Waits while it saves.


def slurm_options(text: str) -> dict[str, Any]:
    """Reads `sweep.slurm`: a partition, then any sbatch options, as in "gpu time=120 mem=64G"."""
    partition, *rest = text.split()
    if "=" in partition or not all("=" in word for word in rest):
        raise UserError(f"sweep.slurm is a partition, then options such as time=120, not {text!r}.")
    if not shutil.which("sbatch"):
        raise UserError("sweep.slurm is set, but this machine has no sbatch command.")
    return {"partition": partition} | dict(
        word.lstrip("-").replace("_", "-").split("=", 1) for word in rest
    )


def on_slurm(
    tasks: Sequence[Task], folder: Path, options: dict[str, Any], devices_per_trial: int
) -> Generator[Task, None, None]:
    """Submits the tasks as one job array, and yields each as it ends. Stopping cancels the rest."""
    options = {"time": 24 * 60, "cpus-per-task": 8, "gpus-per-node": devices_per_trial} | options
    executor = submitit.SlurmExecutor(folder, max_num_timeout=100)
    executor.update_parameters(
        job_name="vidjax",
        time=options.pop("time"),
        additional_parameters={key: value for key, value in options.items() if str(value) != "0"},
    )
    try:
        pending = dict(zip(executor.submit_array(tasks), tasks, strict=True))
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the sweep: {str(error).strip()}") from error
    try:
        while pending:
            time.sleep(10)
            # squeue, unlike the sacct that submitit asks, works on a cluster without accounting.
            query = ["squeue", "--me", "--array", "--noheader", "--format=%i"]
            queue = subprocess.run(query, capture_output=True, text=True, check=False)
            if queue.returncode == 0:
                yield from [
                    pending.pop(job)
                    for job in list(pending)
                    if job.job_id not in queue.stdout.split()
                ]
    finally:
        with signals.deferred():
            for job in pending:
                job.cancel(check=False)
