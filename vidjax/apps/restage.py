"""Finding the scene, pose and camera whose simulation moves most like a video."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from vidjax.base import parallel, progress
from vidjax.cloth.simulator import Motion
from vidjax.cloth.wild import poses, takes
from vidjax.cloth.wild.shoot import Shoot
from vidjax.cloth.wild.takes import Take

SIZE = 48  # pixels a side, at which motions are compared
FRAME_RATE = 30
POSES, FINALISTS, CAMERAS = 32, 6, 24  # for each scene; in all; for each finalist

Video = UInt8[np.ndarray, "frames size size channels"]


def restage(
    shoot: Shoot, stiffness: float, frames: Video, times: Float[np.ndarray, " frames"]
) -> tuple[Take, Motion]:
    """Returns the best of many takes of that stiffness. `frames` have SIZE pixels a side."""
    shoot, wanted = dataclasses.replace(shoot, size=SIZE), activity(frames)

    def likeness(candidate: tuple[Take, Motion]) -> float:
        take, motion = candidate
        shown = np.minimum(np.round(times * FRAME_RATE).astype(int), len(motion) - 1)
        return float(np.vdot(wanted, activity(np.array(list(shoot.render(take, motion[shown]))))))

    def best(candidates: Sequence[tuple[Take, Motion]], count: int) -> list[tuple[Take, Motion]]:
        scoring = parallel.thread_map(likeness, candidates)
        scores = np.array(list(progress.bar(scoring, "Matching", "take", total=len(candidates))))
        return [candidates[place] for place in np.argsort(-scores, kind="stable")[:count]]

    batches = shoot.batches(list(_takes(stiffness)))
    simulated = zip(batches, parallel.thread_map(shoot.simulate, batches), strict=True)
    posed = [pair for batch, motions in simulated for pair in zip(batch, motions, strict=True)]
    finalists = best(posed, FINALISTS)
    moved = [(_moved(take, n), motion) for take, motion in finalists for n in range(CAMERAS)]
    return best(finalists + moved, 1)[0]


def activity(frames: Video) -> Float[np.ndarray, "frames size size"]:
    """Returns where and when the picture changes, whatever its colours, as a unit vector."""
    pixels = frames[..., :3].astype(np.float32)
    change = np.abs(np.diff(pixels, axis=0, prepend=pixels[:1])).max(axis=-1)
    change = ndimage.gaussian_filter(np.sqrt(change), (0.7, 1, 1))
    change -= change.mean()
    return change / (np.linalg.norm(change) + 1e-9)


def _takes(stiffness: float) -> Iterator[Take]:
    for place, scene in enumerate(poses.POSES):
        for number in range(place * POSES, (place + 1) * POSES):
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


def _moved(take: Take, number: int) -> Take:
    dice = take.dice(f"camera {number}")
    return dataclasses.replace(
        take,
        azimuth=take.azimuth + dice.uniform(-30, 30),
        elevation=dice.uniform(0, 30),
        distance=take.distance * dice.uniform(0.8, 1.2),
    )
