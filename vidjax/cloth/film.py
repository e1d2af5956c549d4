"""From parameters to video files."""

import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from vidjax.base import hosts, parallel, progress
from vidjax.base.errors import UserError
from vidjax.cloth import renderer, solver
from vidjax.cloth.grid import Parameters
from vidjax.cloth.scenes import Scene, make_scene
from vidjax.video import sample, write_video

# Part of the cache key of simulated videos: raise it when the same film would look otherwise.
VERSION = 1

STEPS_PER_SECOND = 32
MAX_SIZE, MAX_STEPS = 2048, 20_000
# The same on all hardware, since rounding may depend on it. A scene has work for eight devices.
_CLOTHS_A_BATCH = 40

T = TypeVar("T")
Motion = Float[np.ndarray, "steps 3 particles"]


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
        check_size(self.size)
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

    def render(self, motion: Motion) -> Iterator[UInt8[np.ndarray, "size size 4"]]:
        """Yields frames as red, green, blue and an unused byte."""
        return self._drawn(motion, lambda frames: frames)

    def write(self, motion: Motion, path: Path) -> None:
        rate = Fraction(STEPS_PER_SECOND * self.frames, self.steps)
        write_video(path, self._drawn(motion, renderer.to_yuv420), rate)

    def produce(
        self, batches: Sequence[list[Parameters]], files: Mapping[Parameters, Path]
    ) -> None:
        produce(batches, files, self.simulate, lambda _, motion, path: self.write(motion, path))

    def _drawn(self, motion: Motion, finish: Callable[[Array], Array]) -> Iterator[np.ndarray]:
        behind = renderer.backdrop(self.scene, motion, self.size)
        shown = sample.spread(np.arange(self.steps) / STEPS_PER_SECOND, self.frames)
        at_once = 16 if jax.default_backend() == "cpu" else max(240 * 224**2 // self.size**2, 1)
        return in_chunks(
            lambda positions: finish(renderer.render(self.scene.mesh, positions, behind)),
            motion[shown],
            min(at_once, self.frames),
        )


def check_size(size: int) -> None:
    if not 16 <= size <= MAX_SIZE or size % 2:
        raise UserError(f"The picture size must be even, from 16 to {MAX_SIZE}, not {size}.")


def batches(cloths: Sequence[Parameters]) -> list[list[Parameters]]:
    """Groups cloths by iteration count, since a batch takes as long as its slowest member."""
    ordered = sorted(cloths, key=lambda cloth: -cloth.iterations)
    return list(parallel.chunks(ordered, _CLOTHS_A_BATCH))


def in_chunks(draw: Callable[[Motion], Array], motion: Motion, size: int) -> Iterator[np.ndarray]:
    """Yields each frame that `draw` makes. All chunks have one size, so that it compiles once."""
    for start in range(0, len(motion), size):
        chunk = motion[start : start + size]
        yield from np.asarray(draw(np.resize(chunk, (size, *chunk.shape[1:]))))[: len(chunk)]


@dataclasses.dataclass(frozen=True)
class _Job(Generic[T]):
    batch: list[T]
    files: Mapping[T, Path]  # of those of its cloths that are to be filmed


def produce(
    batches: Sequence[list[T]],
    files: Mapping[T, Path],
    simulate: Callable[[list[T]], Any],
    write: Callable[[T, Motion, Path], None],
) -> None:
    """Films the cloths whose files are missing, sharing the work among hosts and devices."""

    def film(jobs: Sequence[_Job[T]]) -> None:
        missing = sum(not path.exists() for job in jobs for path in job.files.values())
        written = _write_missing(jobs, simulate, write)
        for _ in progress.bar(written, "Simulating", "video", total=missing):
            pass

    def as_jobs(parts: int) -> list[_Job[T]]:
        return [
            _Job(batch, {cloth: files[cloth] for cloth in batch[part::parts]})
            for batch in batches
            for part in range(parts)
        ]

    folder = next(iter(files.values())).parent
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f"lock-{jax.process_index()}"):
        for path in files.values():
            if _is_cut_short(path):
                path.unlink(missing_ok=True)
        # Where hosts outnumber batches, several simulate the same one and each films a part of it.
        film(hosts.share(as_jobs(parts=math.ceil(jax.process_count() / len(batches)))))
        hosts.wait("cloth")
        film(as_jobs(parts=1))  # Finds work only where hosts share no cache.


def _is_cut_short(path: Path) -> bool:
    """Returns whether an MP4 file exists, but does not end with a whole index, as ours do.

    Following the sizes of its boxes takes microseconds, where opening it as video takes a hundred
    times as long, and a data set has up to a million files.
    """
    try:
        with path.open("rb") as file:
            length, position, kind = path.stat().st_size, 0, b""
            while position + 8 <= length:
                file.seek(position)
                size, kind = struct.unpack(">I4s", file.read(8))
                position += max(size, 8)
    except FileNotFoundError:
        return False
    return position != length or kind != b"moov"


def _write_missing(
    jobs: Sequence[_Job[T]],
    simulate: Callable[[list[T]], Any],
    write: Callable[[T, Motion, Path], None],
) -> Iterator[Path]:
    """Films batches of cloths on all local devices, and yields each file as it is written.

    A batch is simulated whole even if only one file is missing, as rounding may depend on it.
    """
    devices = jax.local_devices()
    streams = parallel.cores() if jax.default_backend() == "cpu" else len(devices)
    jobs = [job for job in jobs if not all(path.exists() for path in job.files.values())]

    def move(numbered_job: tuple[int, _Job[T]]) -> list[tuple[T, Motion, Path]]:
        number, job = numbered_job
        with jax.default_device(devices[number % len(devices)]):
            motions = dict(zip(job.batch, simulate(job.batch), strict=True))
        missing = {cloth: path for cloth, path in job.files.items() if not path.exists()}
        return [(cloth, motions[cloth], path) for cloth, path in missing.items()]

    def shoot(numbered_take: tuple[int, tuple[T, Motion, Path]]) -> Path:
        number, (cloth, motion, path) = numbered_take
        with jax.default_device(devices[number % len(devices)]):
            write(cloth, motion, path)
        return path

    # A batch's motion takes hundreds of megabytes, so only one for each stream is held.
    for some_jobs in parallel.chunks(enumerate(jobs), streams):
        takes = itertools.chain(*parallel.thread_map(move, some_jobs, streams))
        yield from parallel.thread_map(shoot, enumerate(takes))
