"""From parameters to video files."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, UInt8

from vidjax import parallel
from vidjax.cloth import renderer, solver
from vidjax.cloth.grid import Parameters
from vidjax.cloth.scenes import Scene, make_scene
from vidjax.errors import UserError
from vidjax.video import sample, write_video

# Part of the cache key of simulated videos: raise it when the same film would look otherwise.
VERSION = 1

STEPS_PER_SECOND = 32
MAX_SIZE, MAX_STEPS = 2048, 20_000
_FRAMES_AT_ONCE, _CLOTHS_AT_ONCE = 16, 40


@dataclasses.dataclass(frozen=True)
class Film:
    """How cloths are filmed. With fewer frames than steps, the video is as long but less smooth."""

    scene_name: str
    mesh: int = 24
    size: int = 224
    steps: int = 960
    frames: int = 960
    seed: int = 0

    def __post_init__(self) -> None:
        make_scene(self.scene_name, self.mesh, self.seed)
        if not 16 <= self.size <= MAX_SIZE or self.size % 2:
            raise UserError(
                f"The picture size must be even, from 16 to {MAX_SIZE}, not {self.size}."
            )
        if not 1 <= self.frames <= self.steps <= MAX_STEPS:
            raise UserError(
                f"A cloth video has 1 to {MAX_STEPS:,} steps and at most one frame for each, "
                f"not {self.frames} frames of {self.steps} steps."
            )

    @property
    def scene(self) -> Scene:
        return make_scene(self.scene_name, self.mesh, self.seed)

    def simulate(
        self, cloths: Sequence[Parameters]
    ) -> Float[np.ndarray, "cloths steps 3 particles"]:
        columns = zip(*map(dataclasses.astuple, cloths), strict=True)
        settings = solver.Settings(*map(jnp.array, columns))
        return np.asarray(solver.simulate(self.scene, settings, self.steps))

    def render(
        self, motion: Float[np.ndarray, "steps 3 particles"]
    ) -> Iterator[UInt8[np.ndarray, "size size 4"]]:
        """Yields frames as red, green, blue and an unused byte."""
        behind = renderer.backdrop(self.scene, motion, self.size)
        shown = sample.spread(np.arange(self.steps) / STEPS_PER_SECOND, self.frames)
        at_once = min(_FRAMES_AT_ONCE, self.frames)
        for start in range(0, self.frames, at_once):
            steps = shown[start : start + at_once]
            frames = renderer.render(self.scene.mesh, motion[np.resize(steps, at_once)], behind)
            yield from np.asarray(frames)[: len(steps)]

    def write(self, motion: Float[np.ndarray, "steps 3 particles"], path: Path) -> None:
        write_video(path, self.render(motion), Fraction(STEPS_PER_SECOND * self.frames, self.steps))

    def write_missing(self, jobs: Sequence[Mapping[Parameters, Path]]) -> Iterator[Path]:
        """Films batches of cloths on all local devices, and yields each file as it is written.

        A batch is simulated whole even if only one file is missing, as rounding may depend on it.
        """
        devices = jax.local_devices()
        streams = parallel.cores() if jax.default_backend() == "cpu" else len(devices)
        jobs = [job for job in jobs if not all(path.exists() for path in job.values())]

        def simulate(number: int) -> list[tuple[jax.Device, np.ndarray, Path]]:
            with jax.default_device(device := devices[number % len(devices)]):
                motions = self.simulate(list(jobs[number]))
            takes = zip(motions, jobs[number].values(), strict=True)
            return [(device, motion, path) for motion, path in takes if not path.exists()]

        def write(take: tuple[jax.Device, np.ndarray, Path]) -> Path:
            device, motion, path = take
            with jax.default_device(device):
                self.write(motion, path)
            return path

        # A batch's motion takes hundreds of megabytes, so only one for each stream is held.
        for first in range(0, len(jobs), streams):
            numbers = range(first, min(first + streams, len(jobs)))
            takes = itertools.chain(*parallel.thread_map(simulate, numbers, streams))
            yield from parallel.thread_map(write, takes)


def batches(cloths: Sequence[Parameters]) -> list[list[Parameters]]:
    """Groups cloths by iteration count, since a batch takes as long as its slowest member."""
    ordered = sorted(cloths, key=lambda cloth: -cloth.iterations)
    size = _CLOTHS_AT_ONCE if jax.default_backend() == "cpu" else 4 * _CLOTHS_AT_ONCE
    return [ordered[first : first + size] for first in range(0, len(ordered), size)]
