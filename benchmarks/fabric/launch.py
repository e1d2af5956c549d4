"""Running jobs in Blender."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

# The name of a task in inside/main.py, and its arguments.
Job = tuple[str, dict[str, Any]]
Runner = Callable[[Job], np.ndarray]

MAIN = Path(__file__).parent / "inside" / "main.py"


@contextlib.contextmanager
def start_blender(display: bool = False) -> Iterator[Runner]:
    """Yields a function that does a job in Blender, on one core, and returns its result.

    The Workbench renderer needs a `display`, and is given a virtual one.
    """
    command = ["blender", "--background", "--factory-startup", "--threads", "1"]
    command += ["--python-exit-code", "1", "--python", str(MAIN)]
    if display:
        command = ["xvfb-run", "--auto-servernum", *command]
    # Debian's Blender has no NumPy. It takes the packages of the first Python of its own version
    # on the PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process,
    ):
        result = str(Path(folder, "result.npy"))

        def run(job: Job) -> np.ndarray:
            assert process.stdin and process.stdout
            print(json.dumps([*job, result]), file=process.stdin, flush=True)
            if not any(result in line for line in process.stdout):
                raise RuntimeError(f"Blender stopped in the task {job[0]}.")
            return np.load(result)

        yield run
        process.communicate()
