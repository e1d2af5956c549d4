"""What differs for a run of `fabric`, whose model reads a clip that is cut from a video."""

import inspect
import re
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.apps.fabric import filmed
from vidjax.apps.fabric.run import ANSWERED, LIMP, FabricRun, clip_of
from vidjax.base.errors import UnreadableFileError
from vidjax.cloth.fabric import clips, materials

EXAMPLE_SIDE = 0.3  # metres


def example(run: FabricRun, video: Path) -> clips.Clip:
    """Returns the clip that `predict` reads of a video, or without a drop, that of its start."""
    (reading,) = run.readings([video], None, EXAMPLE_SIDE)
    if isinstance(reading, UnreadableFileError):
        raise reading
    if reading.drop is None:
        return clips.read(video, EXAMPLE_SIDE)
    return clip_of(filmed.Filmed(video, None, EXAMPLE_SIDE), reading.drop, EXAMPLE_SIDE)


def preprocessing(run: FabricRun) -> dict[str, Any]:
    """A clip is cut at one size, and then scaled to the model's."""
    return {
        "cut_size": clips.SIZE,
        "size": run.spec.input_size,
        "interpolation": run.sampler.interpolation,
        "direct_scaling": run.sampler.direct_scaling,
        "num_frames": len(clips.MOMENTS),
        "moments": clips.MOMENTS.tolist(),
        "time_unit": "sqrt(side / g), since the release",
        "framing": "the square that moves",
    }


def script_parts() -> dict[str, Any]:
    """Returns the very code that cuts a clip, with its constants, and the limits of an answer."""
    functions = [
        inspect.getsource(function)
        for function in vars(clips).values()
        if inspect.isfunction(function) and function.__module__ == clips.__name__
        if function is not clips.read
    ]
    names = dict.fromkeys(re.findall(r"\w+", "".join(functions)))
    constants = {
        name: f"np.array({value.tolist()})" if isinstance(value, np.ndarray) else repr(value)
        for name, value in vars(clips).items()
        if name in names and name.isupper()
    }
    return {
        "functions": functions,
        "constants": constants,
        "sides": materials.SIDES,
        "shortest": filmed.SHORTEST,
        "answered": ANSWERED,
        "limp": LIMP,
        "softest": materials.BENDING_LENGTHS[0],
    }
