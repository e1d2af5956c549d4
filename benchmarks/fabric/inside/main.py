"""Does the jobs that `benchmarks.fabric.launch` sends, and answers each with its result's path."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[3]))

from benchmarks.fabric.inside import render, simulate

TASKS: dict[str, Callable] = {
    "free_fall": simulate.free_fall,
    "cantilever": simulate.cantilever,
    "ball": simulate.ball,
    "curtain": simulate.curtain,
    "script": simulate.script,
    "render": render.render,
}

for line in sys.stdin:
    task, arguments, result = json.loads(line)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    np.save(result, TASKS[task](**arguments))
    print(result, flush=True)
