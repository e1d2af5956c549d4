"""How a run samples and resizes: as the file's metadata, and as a script that needs no JAX."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import jinja2

from vidjax.apps.export import fabric
from vidjax.apps.export.parts import max_frames
from vidjax.apps.fabric.run import FabricRun
from vidjax.runs.run import Run

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vidjax.apps.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def preprocessing(run: Run) -> dict[str, Any]:
    if isinstance(run, FabricRun):
        return fabric.preprocessing(run)
    views = [{"offset": view.offset, "crop": view.crop} for view in run.views]
    sizes = {"size": run.spec.input_size, "max_frames": max_frames(run)}
    return run.sampler.settings | sizes | {"views": views}


def of(run: Run, model: Path, outputs: Collection[str | None]) -> str:
    """Returns a script with just the steps that this run takes.

    It reads the classes from the model, so the only text of a user's in it is the model's path.
    """
    template, facts = "predict.py.jinja", preprocessing(run)
    if isinstance(run, FabricRun):
        template, facts = "fabric.py.jinja", facts | fabric.script_parts()
    return _TEMPLATES.get_template(template).render(
        facts,
        model=ascii(str(model)),
        outputs=outputs,
        reads_times=run.model.backbone.uses_times,
    )
