"""The commands for a swatch of fabric: `match`, and their part of `predict` and `simulate`."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import vidjax
from vidjax.base import progress
from vidjax.base.errors import UnreadableFileError, UserError, check_number
from vidjax.cli import printing
from vidjax.cli.printing import Document
from vidjax.cli.running import Result, start_jax

if TYPE_CHECKING:
    from vidjax.runs.run import Run

_SIMULATED_SIDE = 30  # cm


def match(args: Namespace) -> Result:
    start_jax()
    found = vidjax.match(
        args.run,
        args.videos,
        args.out,
        size=args.size,
        weight=args.weight,
        overwrite=args.overwrite,
    )
    verdict = _combined(found) if "estimate" in found else _wild(found)
    return Result(found, f"{verdict}\n{printing.files(found)}")


def is_asked_for(args: Namespace, runs: Sequence["Run"]) -> bool:
    """Returns whether `predict` is to measure fabric, and raises for flags that do not fit."""
    is_fabric = [run.config["data"]["builder"] == "fabric" for run in runs]
    if any(is_fabric) and len(runs) > 1:
        raise UserError("A run of fabric cannot predict beside other runs. Name it alone.")
    if not any(is_fabric) and (args.size is not None or args.weight is not None or args.combine):
        raise UserError(
            f"--size, --weight and --combine are for the run `fabric`, and not for {runs[0].path}."
        )
    return any(is_fabric)


def predict(args: Namespace, run: "Run", files: Sequence[str], failures: list[object]) -> Result:
    from vidjax.apps.fabric.run import FabricRun

    assert isinstance(run, FabricRun)
    each = run.predict_each(files, None, args.size, args.weight)
    results = list(progress.bar(each, "Predicting", "file", total=len(files)))
    predictions = [one for one in results if not isinstance(one, UnreadableFileError)]
    failures += [one for one in results if isinstance(one, UnreadableFileError)]
    if args.combine and predictions:
        found = run.combine(predictions, args.weight)
        return Result(found, _combined(found), failures)
    return Result(predictions, "\n".join(map(_video, predictions)), failures)


def simulate(args: Namespace, path: Path) -> Result:
    from vidjax.cloth.fabric import materials, studio, takes

    least, most = (round(_SIMULATED_SIDE * x, 6) for x in (materials.SOFTEST, materials.STIFFEST))
    check_number("--stiffness, a bending length in cm,", args.stiffness, least, most)
    drawn = takes.draw(getattr(args, "seed", 0), "test", 0, args.scene)
    material = drawn.material._replace(bending_length=args.stiffness / _SIMULATED_SIDE)
    take, side = dataclasses.replace(drawn, material=material), _SIMULATED_SIDE / 100
    one = studio.Studio(getattr(args, "mesh", studio.Studio.mesh), getattr(args, "size", 224))
    one.film(take, one.simulate([take])[0], path, side)
    document = {"path": str(args.out), "scene": take.scene, "size": side}
    return Result(document | {"bending_length_cm": args.stiffness}, f"Wrote {args.out}")


def _combined(found: Document) -> str:
    lines = list(map(_video, found["videos"]))
    return "\n".join([*lines, f"Together: {_answer(found)}"] if len(lines) > 1 else lines)


def _video(found: Document) -> str:
    release = f"; let go at {found['release']:.2f} s" if found["release"] else ""
    return f"{found['path']}: {_answer(found)}{release}"


def _answer(found: Document) -> str:
    if found["estimate"]["value"] is None:
        return f"no estimate. {found['estimate']['reason']}"
    text = "bending length {value:.2f} cm (90% interval {interval[0]:.2f} to {interval[1]:.2f})"
    parts = [text.format(**found["estimate"])]
    if "bending_stiffness" in found:
        text = "bending stiffness {value:.2e} N·m ({interval[0]:.2e} to {interval[1]:.2e})"
        parts.append(text.format(**found["bending_stiffness"]))
    return ", ".join(parts)


def _wild(found: Document) -> str:
    verdict = (
        "No estimate for this video. {doubt}"
        if found["doubt"]
        else "{label}: stiffness {stiffness:.0f} {unit} "
        "(90% interval {interval[0]:.0f} to {interval[1]:.0f})"
    )
    return f"{verdict.format(**found)}\n{found['note']}"
