"""From takes to their motion, frames and files."""

import dataclasses
import itertools
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from vidjax.base.errors import UserError
from vidjax.cloth import camera, renderer, textures
from vidjax.cloth.dice import colour
from vidjax.cloth.mesh import square
from vidjax.cloth.simulator import Motion, Simulator, interpolated
from vidjax.cloth.solvers import xpbd
from vidjax.cloth.wild import poses, takes
from vidjax.cloth.wild.takes import Take
from vidjax.video import write_video

# Part of the cache key of simulated videos: raise it when the same take would look otherwise.
VERSION = 1

MAX_SECONDS = 30
_PATTERN_SIZE = 96


@dataclasses.dataclass(frozen=True)
class Shoot(Simulator[Take]):
    duration: float  # in seconds

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.1 <= self.duration <= MAX_SECONDS:
            raise UserError(f"A cloth video lasts 0.1 to {MAX_SECONDS} s, not {self.duration}.")

    def steps_per_tick(self, solver: takes.Solver) -> int:
        """Is the same for every material, or the solver's errors would give the class away."""
        longest = xpbd.longest_step(
            takes.STIFFEST, takes.STIFFEST * takes.BENDING_PER_STRETCH, self._spacing
        )
        return round(solver.refinement * math.ceil(1 / (xpbd.TICKS_PER_SECOND * longest)))

    def kind_of(self, take: Take) -> tuple[str, takes.Solver]:
        return take.scene, take.solver

    def scene(self, take: Take) -> poses.Pose:
        return poses.POSES[take.scene](square(self.mesh), take.dice("pose"))

    def solve(self, batch: Sequence[Take]) -> list[Motion]:
        """Returns the particles at each frame of each take."""
        ((_, solver),) = set(map(self.kind_of, batch))
        each = map(self._cloth, self.padded(batch))
        cloths = jax.tree.map(lambda *values: np.stack(values, axis=-1), *each)
        ticks = math.ceil(self.duration * xpbd.TICKS_PER_SECOND) + 1
        paths = xpbd.simulate(
            cloths, self._spacing, ticks, self.steps_per_tick(solver), solver.iterations
        )
        return list(map(self._at_frames, batch, np.asarray(paths)))

    def write(self, take: Take, motion: Motion, path: Path) -> None:
        seeds = itertools.count(zlib.crc32(take.name.encode()) // 2)

        def noisy(frames: Array) -> Array:
            return _noisy_planes(frames, take.noise, np.uint32(next(seeds)))

        write_video(path, self.render(take, motion, noisy), take.frame_rate, take.compression)

    @property
    def _spacing(self) -> float:
        return takes.SIDE / (self.mesh - 1)

    @property
    def cloths_at_once(self) -> int:
        return 32 if jax.default_backend() == "cpu" else 256

    @property
    def frames_at_once(self) -> int:
        return 12 if jax.default_backend() == "cpu" else 96

    def _cloth(self, take: Take) -> xpbd.Cloths:
        pose = self.scene(take)
        values: dict[str, Any] = dict(
            stretch=take.stiffness,
            bending=take.bending,
            damping=take.damping,
            start=pose.start.reshape(3, self.mesh, self.mesh),
            pinned=pose.pinned.reshape(self.mesh, self.mesh),
            wind=take.wind * pose.wind,
            gust_phase=take.dice("gusts").uniform(0, 2 * np.pi),
            ball_radius=pose.ball_radius or None,
        )
        return xpbd.Cloths(**values)

    def _at_frames(self, take: Take, path: Motion) -> Motion:
        frames = np.arange(math.ceil(self.duration * take.frame_rate))
        return interpolated(path, frames * xpbd.TICKS_PER_SECOND / take.frame_rate)

    def backdrop(self, take: Take, motion: Motion) -> renderer.Backdrop:
        pose, dice = self.scene(take), take.dice("look")
        distance = take.distance * pose.distance
        view = camera.aimed(np.array(pose.target), take.azimuth, take.elevation, distance)
        if take.pattern == takes.STUDIO:
            return renderer.studio(view, take.azimuth, pose.ball_radius, self.size)
        pattern = textures.paint(take.pattern, _PATTERN_SIZE, dice)
        look = renderer.Look(
            light=-camera.axes(take.azimuth + dice.uniform(-80, 80), dice.uniform(10, 70))[2],
            ambient=dice.uniform(0.15, 0.5),
            colours=np.array([colour(dice), colour(dice)]),
            pattern=jax.tree_util.Partial(textures.printed, pattern),
        )
        first, second = (np.array(colour(dice), np.float32)[:, None, None] for _ in range(2))
        background = first + (second - first) * textures.paint(take.background, self.size, dice)
        ball = renderer.Ball(np.zeros(3), pose.ball_radius, np.array(colour(dice)))
        return renderer.stage(view, look, background, ball)


@jax.jit
def _noisy_planes(
    frames: UInt8[Array, "frames size size 4"], noise: float, seed: np.uint32
) -> UInt8[Array, "frames rows size"]:
    planes = renderer.to_yuv420(frames)
    grain = noise * jax.random.normal(jax.random.key(seed), planes.shape)
    return jnp.clip(planes + grain + 0.5, 0, 255).astype(jnp.uint8)
