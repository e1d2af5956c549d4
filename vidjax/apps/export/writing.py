"""`vidjax export`: converting a run, checking the result, and writing it."""

import dataclasses
import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from vidjax.base import outputs
from vidjax.base.errors import UserError, check_type
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2_000_000_000  # of weights. Protocol Buffers allows 2 GiB for the whole file.


def export(
    run: Run | str | Path,
    out: str | Path,
    *,
    example: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a run as an ONNX file, from sized uint8 frames to its calibrated answers.

    The file is checked in ONNX Runtime first, and nothing is written or replaced if that fails.

    Args:
        run: A run, or its folder.
        out: The file, which ends in .onnx.
        example: A video to check on as well. Its inputs are saved beside the file.
        overwrite: Also replace files that vidjax did not write.

    Returns:
        The document that `vidjax export --json` prints. Its `script` labels videos without JAX.
    """
    check_type("out", out, str, os.PathLike)
    check_type("example", example, str, os.PathLike, type(None))
    try:
        import onnx_ir as ir

        from vidjax.apps.export import checking, graph, parts, script
    except ModuleNotFoundError as error:
        remedy = "In vidjax's checkout, run `pip install '.[export]'`."
        raise UserError(f"Exporting needs {error.name}. {remedy}") from error

    out, run = Path(out).expanduser(), in_float32(load_run(run))
    videos = [] if example is None else [Path(example).expanduser()]
    example_name, weights_name = f"{out.stem}.example.npz", f"{out.name}.data"
    siblings = [example_name] if videos else []
    with outputs.claim_file(out, [".onnx"], siblings, inputs=videos, overwrite=overwrite) as writer:
        cases = [checking.example_case(run, video) for video in videos]
        log.info("Converting to ONNX.")
        model = graph.model_of(
            parts.converted(run), parts.max_frames(run), run.model.backbone.uses_times
        )
        metadata = _metadata(run) | {"preprocessing": script.preprocessing(run)}
        model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})

        files = {"model": writer.folder / out.name}
        weights = [value for part in model.graphs() for value in part.initializers.values()]
        is_large = sum(v.const_value.nbytes for v in weights if v.const_value) > MAX_FILE_BYTES
        if is_large:
            writer.reserve([weights_name])
            writer.scratch(weights_name)
            files["weights"] = writer.folder / weights_name
        scratch = writer.scratch(out.name)
        ir.save(model, scratch, "protobuf", external_data=weights_name if is_large else None)

        log.info("Checking ONNX Runtime against JAX.")
        cases += checking.made_up_cases(run)
        difference = checking.largest_difference(run, scratch, cases)
        if videos:
            files["example"] = writer.write(example_name, _save_arrays, cases[0].inputs)
    return {
        "run": str(run.path),
        "files": {kind: str(path) for kind, path in files.items()},
        "inputs": dict(map(_described, model.graph.inputs)),
        "outputs": dict(map(_described, model.graph.outputs)),
        **metadata,
        "difference": difference,
        "script": script.of(run, out, [value.name for value in model.graph.outputs]),
    }


def in_float32(run: Run) -> Run:
    """Returns the run as it is exported. ONNX Runtime has no bfloat16 on a CPU."""
    if run.spec.dtype == "float32":
        return run
    log.info("The run computes in %s, and its export in float32.", run.spec.dtype)
    model = nnx.clone(run.model)
    model.dtype = "float32"
    spec = dataclasses.replace(run.spec, precision="float32")
    return dataclasses.replace(run, spec=spec, model=model)


def _metadata(run: Run) -> dict[str, Any]:
    """Returns what the outputs mean."""
    number: Any = getattr(run.task, "number", run.task)
    if not hasattr(number, "unit"):
        return {"classes": run.classes}
    return {"classes": run.classes, "estimate": {"name": number.name, "unit": number.unit}}


def _described(value: Any) -> tuple[str, dict[str, Any]]:
    shape = [size if isinstance(size, int) else size.value for size in value.shape]
    return value.name, {"type": value.dtype.numpy().name, "shape": shape}


def _save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    np.savez_compressed(path, **arrays)
