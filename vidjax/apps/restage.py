"""Finding the scene, pose and camera whose simulation moves most like a video."""

import dataclasses
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from vidjax.base import parallel, progress
from vidjax.cloth.mesh import Mesh
from vidjax.cloth.simulator import Motion, Simulator

FRAME_RATE = 30
PICTURE_SIZE = 384
POSES, FINALISTS, CAMERAS = 32, 6, 24  # for each scene; in all; for each finalist

Video = UInt8[np.ndarray, "frames size size channels"]
Picture = UInt8[np.ndarray, "size size channels"]
Take = TypeVar("Take", bound=Any)  # a dataclass with a name, azimuth, elevation and distance


class Restaged(NamedTuple):
    """A video and its simulation, frame for frame at FRAME_RATE."""

    filmed: Iterable[Picture]  # PICTURE_SIZE pixels a side
    rendered: Iterable[Picture]
    captions: tuple[str, str]
    mesh: Mesh
    motion: Motion  # in metres
    settings: dict[str, Any]  # what the simulation used


def best_take(
    simulator: Simulator[Take],
    takes: Sequence[Take],
    view: Callable[[Take, Motion], Video],
    frames: Video,
    highest: float,
) -> tuple[Take, Motion]:
    """Returns the take that is most like `frames`, after trying other cameras for the best few.

    `view` draws a take at the moments and the size of `frames`. No camera has an elevation of
    more than `highest` degrees.
    """
    wanted = activity(frames)

    def likeness(candidate: tuple[Take, Motion]) -> float:
        return float(np.vdot(wanted, activity(view(*candidate))))

    def best(candidates: Sequence[tuple[Take, Motion]], count: int) -> list[tuple[Take, Motion]]:
        scoring = parallel.thread_map(likeness, candidates)
        scores = np.array(list(progress.bar(scoring, "Matching", "take", total=len(candidates))))
        return [candidates[place] for place in np.argsort(-scores, kind="stable")[:count]]

    batches = simulator.batches(takes)
    simulated = zip(batches, parallel.thread_map(simulator.simulate, batches), strict=True)
    posed = [pair for batch, motions in simulated for pair in zip(batch, motions, strict=True)]
    finalists = best(posed, FINALISTS)
    moved = [
        (_moved(take, number, highest), motion)
        for take, motion in finalists
        for number in range(CAMERAS)
    ]
    return best(finalists + moved, 1)[0]


def activity(frames: Video) -> Float[np.ndarray, "frames size size"]:
    """Returns where and when the picture changes, whatever its colours, as a unit vector."""
    pixels = frames[..., :3].astype(np.float32)
    change = np.abs(np.diff(pixels, axis=0, prepend=pixels[:1])).max(axis=-1)
    change = ndimage.gaussian_filter(np.sqrt(change), (0.7, 1, 1))
    change -= change.mean()
    return change / (np.linalg.norm(change) + 1e-9)


def camera_of(take: Take) -> dict[str, float]:
    return {name: getattr(take, name) for name in ("azimuth", "elevation", "distance")}


def with_units(values: dict[str, tuple[float, str]]) -> dict[str, Any]:
    return {name: {"value": value, "unit": unit} for name, (value, unit) in values.items()}


def _moved(take: Take, number: int, highest: float) -> Take:
    dice = random.Random(f"{take.name} camera {number}")
    return dataclasses.replace(
        take,
        azimuth=take.azimuth + dice.uniform(-30, 30),
        elevation=dice.uniform(0, highest),
        distance=take.distance * dice.uniform(0.8, 1.2),
    )
