"""From takes to their motion, frames and files."""

import collections
import colorsys
import dataclasses
import functools
import itertools
import math
import random
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from vidjax.base.errors import UserError
from vidjax.cloth import camera, film, mesh, renderer, scenes, xpbd
from vidjax.cloth.film import Motion
from vidjax.cloth.wild import poses, takes, textures
from vidjax.cloth.wild.takes import Take
from vidjax.video import write_video

# Part of the cache key of simulated videos: raise it when the same take would look otherwise.
VERSION = 1

MAX_SECONDS = 30
_PATTERN_SIZE = 96


@dataclasses.dataclass(frozen=True)
class Shoot:
    """What all the videos of a data set share."""

    mesh: int
    size: int
    duration: float

    def __post_init__(self) -> None:
        scenes.check_side(self.mesh)
        film.check_size(self.size)
        if not 0.1 <= self.duration <= MAX_SECONDS:
            raise UserError(f"A cloth video lasts 0.1 to {MAX_SECONDS} s, not {self.duration}.")

    def steps_per_tick(self, solver: takes.Solver) -> int:
        """Is the same for every material, or the solver's errors would give the class away."""
        longest = xpbd.longest_step(
            takes.STIFFEST, takes.STIFFEST * takes.BENDING_PER_STRETCH, self._spacing
        )
        return round(solver.refinement * math.ceil(1 / (xpbd.TICKS_PER_SECOND * longest)))

    def batches(self, chosen: Sequence[Take]) -> list[list[Take]]:
        """Groups takes that can be simulated together."""
        groups = collections.defaultdict(list)
        for take in chosen:
            groups[take.scene, take.solver].append(take)
        size = self._cloths_at_once
        return [g[at : at + size] for g in groups.values() for at in range(0, len(g), size)]

    def simulate(self, batch: Sequence[Take]) -> list[Motion]:
        """Returns the particles at each frame of each take of a batch."""
        ((_, solver),) = {(take.scene, take.solver) for take in batch}
        # Padded, so that a short batch needs no compiling of its own.
        each = [self._cloth(take) for take in batch]
        each += each[-1:] * (-len(each) % self._cloths_at_once)
        cloths = jax.tree.map(lambda *values: np.stack(values, axis=-1), *each)
        ticks = math.ceil(self.duration * xpbd.TICKS_PER_SECOND) + 1
        paths = xpbd.simulate(
            cloths, self._spacing, ticks, self.steps_per_tick(solver), solver.iterations
        )
        paths = np.asarray(paths)[: len(batch)]
        if not np.isfinite(paths).all():
            raise FloatingPointError(f"The simulation of {batch[0].name}'s batch has diverged.")
        return [self._at_frames(take, path) for take, path in zip(batch, paths, strict=True)]

    def render(self, take: Take, motion: Motion) -> Iterator[UInt8[np.ndarray, "size size 4"]]:
        """Yields frames as red, green, blue and an unused byte, before noise and compression."""
        draw = functools.partial(renderer.render, mesh.square(self.mesh), behind=self._behind(take))
        return film.in_chunks(draw, motion, self._frames_at_once)

    def write(self, take: Take, motion: Motion, path: Path) -> None:
        behind, seeds = self._behind(take), itertools.count(zlib.crc32(take.name.encode()) // 2)

        def draw(positions: Motion) -> Array:
            frames = renderer.render(mesh.square(self.mesh), positions, behind)
            return _noisy_planes(frames, take.noise, np.uint32(next(seeds)))

        frames = film.in_chunks(draw, motion, self._frames_at_once)
        write_video(path, frames, take.frame_rate, take.compression)

    @property
    def _spacing(self) -> float:
        return takes.SIDE / (self.mesh - 1)

    @property
    def _cloths_at_once(self) -> int:
        return 32 if jax.default_backend() == "cpu" else 256

    @property
    def _frames_at_once(self) -> int:
        return 12 if jax.default_backend() == "cpu" else 96

    def _cloth(self, take: Take) -> xpbd.Cloths:
        pose = poses.pose(take, self.mesh)
        values: dict[str, Any] = dict(
            stretch=take.stiffness,
            bending=take.bending,
            damping=take.damping,
            start=pose.start,
            pinned=pose.pinned,
            wind=take.wind * pose.wind,
            gust_phase=take.dice("gusts").uniform(0, 2 * np.pi),
            ball_radius=pose.ball_radius or None,
        )
        return xpbd.Cloths(**values)

    def _at_frames(self, take: Take, path: Float[np.ndarray, "ticks 3 particles"]) -> Motion:
        frames = np.arange(math.ceil(self.duration * take.frame_rate))
        part, tick = np.modf(frames * xpbd.TICKS_PER_SECOND / take.frame_rate)
        before, after = path[tick.astype(int)], path[tick.astype(int) + 1]
        return before + part.astype(np.float32)[:, None, None] * (after - before)

    def _behind(self, take: Take) -> renderer.Backdrop:
        pose, dice = poses.pose(take, self.mesh), take.dice("look")
        axes = camera.axes(take.azimuth, take.elevation)
        view = camera.Camera(np.array(pose.target) - take.distance * pose.distance * axes[2], axes)
        if take.pattern == takes.STUDIO:
            look = renderer.GINGHAM._replace(light=-camera.axes(take.azimuth - 50, 37)[2])
            sky = np.multiply.outer(renderer.SKY, np.ones((self.size, self.size)))
            ball = renderer.Ball(np.zeros(3), pose.ball_radius, np.array(renderer.BALL))
            return renderer.stage(view, look, sky, ball)
        pattern = textures.paint(take.pattern, _PATTERN_SIZE, dice)
        look = renderer.Look(
            light=-camera.axes(take.azimuth + dice.uniform(-80, 80), dice.uniform(10, 70))[2],
            ambient=dice.uniform(0.15, 0.5),
            colours=np.array([_colour(dice), _colour(dice)]),
            pattern=jax.tree_util.Partial(printed, pattern),
        )
        first, second = (np.array(_colour(dice), np.float32)[:, None, None] for _ in range(2))
        background = first + (second - first) * textures.paint(take.background, self.size, dice)
        ball = renderer.Ball(np.zeros(3), pose.ball_radius, np.array(_colour(dice)))
        return renderer.stage(view, look, background, ball)


def _colour(dice: random.Random) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(dice.random(), dice.uniform(0, 0.9), dice.uniform(0.2, 1))


def printed(pattern: Float[Array, "size size"], u: Array, v: Array) -> Array:
    row, column = (jnp.clip(x * len(pattern), 0, len(pattern) - 1).astype(int) for x in (v, u))
    return jnp.take(pattern.ravel(), row * len(pattern) + column, mode="clip")


@jax.jit
def _noisy_planes(
    frames: UInt8[Array, "frames size size 4"], noise: float, seed: np.uint32
) -> UInt8[Array, "frames rows size"]:
    planes = renderer.to_yuv420(frames)
    grain = noise * jax.random.normal(jax.random.key(seed), planes.shape)
    return jnp.clip(planes + grain + 0.5, 0, 255).astype(jnp.uint8)
