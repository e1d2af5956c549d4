"""Running vidjax commands, each in a process of its own, on this machine's free GPUs."""

import dataclasses
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from pathlib import Path

from vidjax.base import devices, package, signals
from vidjax.base.errors import UserError

_POLL_SECONDS = 0.2
# A trial runs on one host. With these, it would wait for others that never come.
_OF_SEVERAL_HOSTS = ("VIDJAX_COORDINATOR", "VIDJAX_HOSTS", "VIDJAX_HOST_INDEX")


@dataclasses.dataclass(frozen=True)
class Command:
    """A trial, or the making of what several trials share."""

    words: tuple[str, ...]  # those after `vidjax`
    log: Path

    def start(self, **changes: str) -> subprocess.Popen[bytes]:
        """Starts the command, with these changes to the environment."""
        environment = {k: value for k, value in os.environ.items() if k not in _OF_SEVERAL_HOSTS}
        environment |= changes | {"PYTHONPATH": python_path(), "VIDJAX_STOP_WITH_INPUT": "1"}
        self.log.parent.mkdir(parents=True, exist_ok=True)
        if self.log.is_symlink():
            raise UserError(f"{self.log} is a link, and vidjax does not write through links.")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "vidjax", *self.words],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )


def python_path() -> str:
    """Returns a $PYTHONPATH with which a checkout that was never installed finds itself."""
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(package.FOLDER.parent)]))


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
    devices.check_gpu_support()  # Otherwise each card would stand for one more trial on the CPU.
    ids = gpus()
    if not ids:
        return [{}] * trials_per_device
    if devices_per_trial > len(ids):
        raise UserError(
            f"sweep.devices_per_trial is {devices_per_trial}, but there are {len(ids)} GPUs."
        )
    starts = range(0, len(ids) - devices_per_trial + 1, devices_per_trial)
    groups = [{"CUDA_VISIBLE_DEVICES": ",".join(ids[i : i + devices_per_trial])} for i in starts]
    if trials_per_device == 1:
        return groups
    # A process takes three quarters of its GPU's memory unless it is told its share.
    share = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{0.75 / trials_per_device:.3f}"}
    return [group | share for group in groups] * trials_per_device


def locally(
    commands: Sequence[Command], environments: Sequence[dict[str, str]]
) -> Generator[Command, None, None]:
    """Runs the commands, one in each environment at a time, and yields each as it ends."""
    waiting, free = list(commands), list(environments)
    running: dict[subprocess.Popen[bytes], tuple[Command, dict[str, str]]] = {}
    try:
        while waiting or running:
            while waiting and free:
                command, environment = waiting.pop(0), free.pop(0)
                running[command.start(**environment)] = command, environment
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                command, environment = running.pop(process)
                process.communicate()
                free.append(environment)
                yield command
    finally:
        with signals.deferred():
            # A trial saves and stops when its input ends. On Windows, `terminate` would kill it.
            for process in running:
                assert process.stdin
                process.stdin.close()
            for process in running:
                process.wait()
