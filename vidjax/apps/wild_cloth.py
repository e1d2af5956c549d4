"""What `vidjax match` does with a run of `cloth_wild`, whose cloth is no real fabric."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.apps import restage
from vidjax.apps.restage import FRAME_RATE, PICTURE_SIZE, Restaged, Video
from vidjax.cloth import mesh
from vidjax.cloth.simulator import Motion
from vidjax.cloth.solvers import forces, xpbd
from vidjax.cloth.wild import poses, takes
from vidjax.cloth.wild.shoot import Shoot
from vidjax.cloth.wild.takes import Take
from vidjax.runs.run import Run
from vidjax.video import Clip, read_video, sample

NOT_FABRIC = (
    "The range of a cloth_wild run is not that of fabric: its cloth is 1 m wide, stretches, and "
    "has bending lengths of 4.5 to 28 cm, where fabrics have 0.8 to 3.8 cm. For a real swatch, use "
    "`vidjax match fabric VIDEO --size METRES`."
)
_SIZE = 48  # pixels a side, at which motions are compared
_HIGHEST = 30  # degrees of a camera's elevation
# A scene is still unless this share of its pixels changes by more levels than noise explains.
_MOVING_SHARE, _MOVING_LEVELS = 0.005, 20


def match(run: Run, video: Path) -> tuple[dict[str, Any], Restaged]:
    """Returns the estimate and its simulation. In doubt, the simulation shows the model's guess."""
    data = run.config["data"]
    estimate = run.predict(video)["estimate"]
    small = run.sampler.read(video, _SIZE)
    doubt = _doubt(run, small, estimate["novelty"])
    shoot = Shoot(data["mesh"], PICTURE_SIZE, data["duration"])
    take, motion = best_take(shoot, estimate["value"], small.frames, small.times)
    found = {
        "label": "unknown" if doubt else take.label,
        "stiffness": None if doubt else take.stiffness,
        "interval": [takes.SOFTEST, takes.STIFFEST] if doubt else estimate["interval"],
        "unit": estimate["unit"],
        "doubt": doubt,
        "note": NOT_FABRIC,
    }

    clip = read_video(video, size=PICTURE_SIZE, duration=shoot.duration)
    filmed = clip.frames[sample.on_screen(clip.times, np.arange(len(motion)) / FRAME_RATE)]
    captions = "Video", f"Simulation: {take.label}, stiffness {take.stiffness:.0f}"
    if doubt:
        captions = "Video: unlike the training data", "Simulation: a guess"
    rendered, square = shoot.render(take, motion), mesh.square(shoot.mesh)
    return found, Restaged(filmed, rendered, captions, square, motion, _settings(take, shoot))


def best_take(
    shoot: Shoot, stiffness: float, frames: Video, times: Float[np.ndarray, " frames"]
) -> tuple[Take, Motion]:
    """Returns the take of that stiffness that is most like these small frames."""
    shoot = dataclasses.replace(shoot, size=frames.shape[1])

    def view(take: Take, motion: Motion) -> Video:
        shown = np.minimum(np.round(times * FRAME_RATE).astype(int), len(motion) - 1)
        return np.array(list(shoot.render(take, motion[shown])))

    return restage.best_take(shoot, list(_takes(stiffness)), view, frames, _HIGHEST)


def _takes(stiffness: float) -> Iterator[Take]:
    for place, scene in enumerate(poses.POSES):
        for number in range(place * restage.POSES, (place + 1) * restage.POSES):
            drawn = takes.draw(0, "train", number)
            yield dataclasses.replace(
                drawn,
                name=f"match-{number}",
                stiffness=stiffness,
                scene=scene,
                solver=takes.Solver(1, 1),
                pattern=takes.STUDIO,
                frame_rate=FRAME_RATE,
                # Half are seen from behind, since a real flag may fly either way.
                azimuth=drawn.azimuth + 180 * (number % 2),
            )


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


def _settings(take: Take, shoot: Shoot) -> dict[str, Any]:
    values = {
        "stretch_per_unit_mass": (take.stiffness, "m²/s²"),
        "bending_per_unit_mass": (take.bending, "m⁴/s²"),
        "bending_length": ((take.bending / forces.GRAVITY) ** (1 / 3), "m"),
        "assumed_side": (takes.SIDE, "m"),
        "assumed_areal_density": (xpbd.AREAL_DENSITY, "kg/m²"),
        "assumed_damping": (take.damping, "1/s"),
    }
    return restage.with_units(values) | {
        "scene": take.scene,
        "camera": restage.camera_of(take),
        "particles_a_side": shoot.mesh,
    }
