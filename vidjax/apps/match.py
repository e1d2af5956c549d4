"""`vidjax match`: estimating a cloth's material from a video, and simulating it again."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw

from vidjax.apps import restage
from vidjax.base import outputs, storage
from vidjax.base.errors import UserError
from vidjax.cloth import gltf, mesh
from vidjax.cloth.solvers import forces, xpbd
from vidjax.cloth.wild import takes
from vidjax.cloth.wild.shoot import Shoot
from vidjax.runs.run import Run
from vidjax.video import Clip, read_video, sample, write_video

FILES = {"material": "material.json", "video": "side_by_side.mp4", "mesh": "cloth.gltf"}
PICTURE_SIZE = 384
# A scene is still unless this share of its pixels changes by more levels than noise explains.
_MOVING_SHARE, _MOVING_LEVELS = 0.005, 20

Picture = UInt8[np.ndarray, "height width channels"]


def match(run: Run, video: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Writes FILES in `out`, and returns the estimate."""
    if run.config["data"]["builder"] != "cloth_wild":
        raise UserError(
            f"{run.folder.path} does not estimate stiffness in physical units. "
            "Train a run for this with --config cloth_wild:small."
        )
    with outputs.claim(out, "match", FILES.values(), inputs=[video], overwrite=overwrite) as writer:
        found = _estimate_and_restage(run, video, writer)
    return found | {"files": {kind: str(writer.folder / name) for kind, name in FILES.items()}}


def _estimate_and_restage(run: Run, video: Path, writer: outputs.Writer) -> dict[str, Any]:
    data = run.config["data"]
    estimate = run.predict(video)["estimate"]
    small = run.sampler.read(video, restage.SIZE)
    doubt = _doubt(run, small, estimate["novelty"])
    shoot = Shoot(data["mesh"], PICTURE_SIZE, data["duration"])
    take, motion = restage.restage(shoot, estimate["value"], small.frames, small.times)

    found = {
        "label": "unknown" if doubt else take.label,
        "stiffness": None if doubt else take.stiffness,
        "interval": [takes.SOFTEST, takes.STIFFEST] if doubt else estimate["interval"],
        "unit": estimate["unit"],
        "doubt": doubt,
    }
    material = found | {"simulated": _material(take, shoot)}
    writer.write(FILES["material"], storage.write_json, material)
    writer.write(
        FILES["mesh"], gltf.write_animation, mesh.square(shoot.mesh), motion, take.frame_rate
    )

    clip = read_video(video, size=PICTURE_SIZE, duration=shoot.duration)
    moments = np.arange(len(motion)) / take.frame_rate
    filmed = clip.frames[sample.on_screen(clip.times, moments)]
    caption = "a guess" if doubt else f"{take.label}, stiffness {take.stiffness:.0f}"
    left = _captioned(filmed, "Video: unlike the training data" if doubt else "Video")
    right = _captioned(shoot.render(take, motion), f"Simulation: {caption}")
    side_by_side = map(np.hstack, zip(left, right, strict=True))
    writer.write(FILES["video"], write_video, side_by_side, take.frame_rate)
    return found


def _doubt(run: Run, clip: Clip, novelty: float) -> str | None:
    """Returns why the estimate is not to be trusted, if it is not."""
    change = np.abs(clip.frames - np.median(clip.frames, axis=0)).max(axis=(0, 3))
    if np.mean(change > _MOVING_LEVELS) < _MOVING_SHARE:
        return "Nothing moves in it, and stiffness is read from motion."
    if clip.duration < 0.95 * run.sampler.duration or len(clip.frames) < run.sampler.num_frames:
        return (
            f"It is too short or too jerky: the run needs {run.sampler.num_frames} frames "
            f"over {run.sampler.duration:g} s."
        )
    return "It is unlike the videos that the run trained on." if novelty > 1 else None


def _material(take: takes.Take, shoot: Shoot) -> dict[str, Any]:
    """Returns what the simulation used, whether or not the estimate is in doubt."""
    values = {
        "stretch_per_unit_mass": (take.stiffness, "m²/s²"),
        "bending_per_unit_mass": (take.bending, "m⁴/s²"),
        "bending_length": ((take.bending / forces.GRAVITY) ** (1 / 3), "m"),
        "assumed_side": (takes.SIDE, "m"),
        "assumed_areal_density": (xpbd.AREAL_DENSITY, "kg/m²"),
        "assumed_damping": (take.damping, "1/s"),
    }
    return {name: {"value": value, "unit": unit} for name, (value, unit) in values.items()} | {
        "scene": take.scene,
        "camera": {name: getattr(take, name) for name in ("azimuth", "elevation", "distance")},
        "particles_a_side": shoot.mesh,
    }


def _captioned(frames: Iterable[Picture], text: str) -> Iterator[Picture]:
    strip = Image.new("RGB", (PICTURE_SIZE, 32))
    ImageDraw.Draw(strip).text((8, 16), text, anchor="lm", font_size=17)
    return (np.vstack([frame[..., :3], np.asarray(strip)]) for frame in frames)
