"""From takes of fabric to their motion, frames and clips."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from vidjax.cloth import renderer
from vidjax.cloth.dice import pick
from vidjax.cloth.fabric import clips, looks
from vidjax.cloth.fabric.takes import Take
from vidjax.cloth.mesh import square
from vidjax.cloth.scenes import Scene
from vidjax.cloth.simulator import Motion, Simulator, interpolated
from vidjax.cloth.solvers import woven
from vidjax.video import write_video

# Part of the cache key of simulated videos: raise it when the same take would look otherwise.
VERSION = 2

TIMES = 0.1 * np.arange(86)  # at which a motion is recorded


@dataclasses.dataclass(frozen=True)
class Studio(Simulator[Take]):
    mesh: int = 25
    size: int = 128

    @property
    def cloths_at_once(self) -> int:
        return 8

    @property
    def frames_at_once(self) -> int:
        return len(clips.MOMENTS)

    def cloth_of(self, take: Take) -> Hashable:
        return take.material, take.setup

    def scene(self, take: Take) -> Scene:
        return take.setup.scene(square(self.mesh))

    def solve(self, batch: Sequence[Take]) -> list[Motion]:
        """Returns each take's particles at TIMES."""
        whole = self.padded(batch)
        materials, scenes = [take.material for take in whole], list(map(self.scene, whole))
        return list(woven.simulate(materials, scenes, TIMES)[: len(batch)])

    def backdrop(self, take: Take, motion: Motion) -> renderer.Backdrop:
        return looks.backdrop(take, motion, self.size)

    def clip(self, take: Take, motion: Motion) -> clips.Clip:
        """Returns what the model would read of a phone's video of the take."""
        times = _moments(take)
        shown = at(motion, times)
        frames = np.stack(list(self.render(take, shown)))
        return looks.with_grain(take, clips.cut(looks.with_flaws(take, shown, times, frames)))

    def write(self, take: Take, motion: Motion, path: Path) -> None:
        write_video(path, self.clip(take, motion), 1, pick(take.dice("codec"), range(4, 20)))

    def film(
        self, take: Take, motion: Motion, path: Path, side: float = 0.3, fps: int = 30
    ) -> None:
        """Writes the whole fall, uncut, for a swatch of that side in metres."""
        interval = 1 / (fps * clips.time_unit(side))
        times = interval * np.arange(math.ceil(TIMES[-1] / interval) + 1)
        write_video(path, self.render(take, at(motion, times)), fps)


def at(motion: Motion, times: Float[np.ndarray, " frames"]) -> Motion:
    """Returns a motion at other times. Before its start and after its end, it stands still."""
    return interpolated(motion, np.interp(times, TIMES, np.arange(len(TIMES))))


def _moments(take: Take) -> Float[np.ndarray, " frames"]:
    """Returns the clip's moments as a real video has them, since the release."""
    dice = take.dice("clock")
    release = dice.uniform(-0.5, 0.3) if dice.random() < 0.5 else 0
    # Frames come 24 to 60 times a second, and the size that a user gives is a little off.
    interval = 1 / (dice.uniform(24, 60) * clips.time_unit(dice.uniform(0.2, 0.5)))
    nearest = interval * np.round(clips.MOMENTS / interval)
    return np.maximum(release + nearest * dice.uniform(0.96, 1.04), 0)
