"""From the paper's parameters to video files."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from vidjax.base.errors import UserError
from vidjax.cloth import renderer
from vidjax.cloth.paper import scenes
from vidjax.cloth.paper.grid import Parameters
from vidjax.cloth.simulator import Motion, Simulator
from vidjax.cloth.solvers import pbd
from vidjax.video import sample, write_video

# Part of the cache key of simulated videos: raise it when the same film would look otherwise.
VERSION = 1

STEPS_PER_SECOND = 32
MAX_STEPS = 20_000


@dataclasses.dataclass(frozen=True)
class Film(Simulator[Parameters]):
    """Films one scene. With fewer frames than steps, a video is as long but less smooth."""

    mesh: int = 24
    size: int = 224
    scene_name: str = "freefall"
    steps: int = 960
    frames: int = 960
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scene()
        if not 1 <= self.frames <= self.steps <= MAX_STEPS:
            raise UserError(
                f"A cloth video has 1 to {MAX_STEPS:,} steps and at most one frame for each, "
                f"not {self.frames} frames of {self.steps} steps."
            )

    @property
    def cloths_at_once(self) -> int:
        """Is the same on all hardware, since rounding may depend on it."""
        return 40

    @property
    def frames_at_once(self) -> int:
        at_once = 16 if jax.default_backend() == "cpu" else max(240 * 224**2 // self.size**2, 1)
        return min(at_once, self.frames)

    def batches(self, takes: Sequence[Parameters]) -> list[list[Parameters]]:
        """Groups cloths by iteration count, since a batch takes as long as its slowest member."""
        return super().batches(sorted(takes, key=lambda cloth: -cloth.iterations))

    def scene(self, take: Parameters | None = None) -> scenes.Staged:
        return scenes.make_scene(self.scene_name, self.mesh, self.seed)

    def solve(self, batch: Sequence[Parameters]) -> list[Motion]:
        columns = zip(*map(dataclasses.astuple, batch), strict=True)
        settings, scene = pbd.Settings(*map(jnp.array, columns)), self.scene()
        return list(np.asarray(pbd.simulate(scene, settings, self.steps, scene.wind)))

    def backdrop(self, take: Parameters, motion: Motion) -> renderer.Backdrop:
        return scenes.backdrop(self.scene(), motion, self.size)

    def shown(self, motion: Motion) -> Motion:
        return motion[sample.spread(np.arange(self.steps) / STEPS_PER_SECOND, self.frames)]

    def write(self, take: Parameters, motion: Motion, path: Path) -> None:
        rate = Fraction(STEPS_PER_SECOND * self.frames, self.steps)
        write_video(path, self.render(take, motion, renderer.to_yuv420), rate)
