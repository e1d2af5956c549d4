"""Does the jobs that `benchmarks.fabric.launch` lists in a file."""

import json
import sys
from pathlib import Path

import bpy
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[3]))

from benchmarks.fabric.inside import render, simulate

TASKS = {
    "free_fall": simulate.free_fall,
    "cantilever": simulate.cantilever,
    "ball": simulate.ball,
    "curtain": simulate.curtain,
    "script": simulate.script,
    "render": render.render,
}

jobs_file = Path(sys.argv[-1])
for number, (task, arguments) in enumerate(json.loads(jobs_file.read_text())):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    result = TASKS[task](**arguments)  # type: ignore[operator]
    np.save(jobs_file.with_name(f"{number}.npy"), result)
