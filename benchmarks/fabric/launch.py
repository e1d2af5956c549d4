"""Running jobs in Blender."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The name of a task in inside/main.py, and its arguments.
Job = tuple[str, dict[str, Any]]

MAIN = Path(__file__).parent / "inside" / "main.py"


def run_in_blender(jobs: Sequence[Job], display: bool = False) -> list[np.ndarray]:
    """Does jobs in one Blender process, on one core, and returns the result of each.

    The Workbench renderer needs a `display`, and is given a virtual one.
    """
    with tempfile.TemporaryDirectory() as folder:
        jobs_file = Path(folder, "jobs.json")
        jobs_file.write_text(json.dumps(jobs))
        command = ["blender", "--background", "--factory-startup", "--threads", "1"]
        command += ["--python-exit-code", "1", "--python", str(MAIN), "--", str(jobs_file)]
        if display:
            command = ["xvfb-run", "--auto-servernum", *command]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Blender failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return [np.load(Path(folder, f"{number}.npy")) for number in range(len(jobs))]
