"""`vidjax match`: estimating a cloth's material from a video, and simulating it again."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from vidjax.apps import wild_cloth
from vidjax.apps.fabric import estimates, matching
from vidjax.apps.fabric.run import FabricRun
from vidjax.apps.restage import FRAME_RATE, PICTURE_SIZE, Picture, Restaged
from vidjax.base import outputs, storage
from vidjax.base.errors import UserError, check_type
from vidjax.cloth import blender, gltf
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.video import write_video

FILES = {"material": "material.json", "video": "side_by_side.mp4", "mesh": "cloth.gltf"}
BLENDER_FILES = {"settings": "blender.json", "script": "blender_swatch.py"}

PathLike = str | os.PathLike[str]


def match(
    run: Run | str | Path,
    video: PathLike | Sequence[PathLike],
    out: str | Path,
    *,
    size: float | None = None,
    weight: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Estimates a cloth's stiffness, and writes the material, its simulation and its mesh.

    Args:
        run: "fabric" or another run of that config, or a run of `cloth_wild`.
        video: For `fabric`, also several videos of one fabric, or a folder of them.
        out: The folder for the files.
        size: The side of the swatch in metres, which `fabric` needs.
        weight: The fabric's weight in g/m², for its bending stiffness in N·m.
        overwrite: Replace files in `out` that vidjax did not write, or that have changed since.

    Returns:
        The estimate as material.json has it, and the `files` that were written.
    """
    check_type("out", out, str, os.PathLike)
    run = load_run(run)
    videos = _videos(run, video)
    _check(run, videos, size, weight)
    names = FILES | BLENDER_FILES if isinstance(run, FabricRun) else FILES
    with outputs.claim(out, "match", names.values(), inputs=videos, overwrite=overwrite) as writer:
        if isinstance(run, FabricRun) and size is not None:
            found, restaged = matching.match(run, videos, size, weight)
        else:
            found, restaged = wild_cloth.match(run, videos[0])
        material = found | {"simulated": restaged and restaged.settings}
        files = {"material": writer.write(FILES["material"], storage.write_json, material)}
        if restaged is not None:
            files |= _write_simulation(writer, restaged)
            if size is not None:
                files |= _write_for_blender(writer, found["estimate"]["value"], size, weight)
    return found | {"files": {kind: str(path) for kind, path in files.items()}}


def _videos(run: Run, given: PathLike | Sequence[PathLike]) -> list[Path]:
    videos = []
    for name in given if isinstance(given, list | tuple) else [given]:
        check_type("A video", name, str, os.PathLike)
        path = Path(name).expanduser()  # type: ignore[arg-type]
        videos += run.clips_in(path) if path.is_dir() else [path]
    if not videos:
        raise UserError(f"There is no video in {given}.")
    return videos


def _check(run: Run, videos: Sequence[Path], size: float | None, weight: float | None) -> None:
    if isinstance(run, FabricRun):
        estimates.check_swatch(size, weight)
    elif run.config["data"]["builder"] != "cloth_wild":
        raise UserError(
            f"{run.path} does not estimate stiffness in physical units. "
            "For a swatch of fabric, name the bundled run `fabric`."
        )
    elif size is not None or weight is not None or len(videos) > 1:
        raise UserError(
            f"{run.path} takes one video, and no --size or --weight. {wild_cloth.NOT_FABRIC}"
        )


def _write_simulation(writer: outputs.Writer, restaged: Restaged) -> dict[str, Path]:
    halves = map(_captioned, (restaged.filmed, restaged.rendered), restaged.captions)
    side_by_side = map(np.hstack, zip(*halves, strict=True))
    animation = restaged.mesh, restaged.motion, FRAME_RATE
    return {
        "video": writer.write(FILES["video"], write_video, side_by_side, FRAME_RATE),
        "mesh": writer.write(FILES["mesh"], gltf.write_animation, *animation),
    }


def _write_for_blender(
    writer: outputs.Writer, centimetres: float, size: float, weight: float | None
) -> dict[str, Path]:
    settings = blender.cloth_settings(centimetres / 100, size, weight and weight / 1000)
    return {
        "settings": writer.write(BLENDER_FILES["settings"], storage.write_json, settings.to_json()),
        "script": writer.write(
            BLENDER_FILES["script"], storage.write_text, blender.script(settings)
        ),
    }


def _captioned(frames: Iterable[Picture], text: str) -> Iterator[Picture]:
    strip = Image.new("RGB", (PICTURE_SIZE, 32))
    ImageDraw.Draw(strip).text((8, 16), text, anchor="lm", font_size=17)
    return (np.vstack([frame[..., :3], np.asarray(strip)]) for frame in frames)
