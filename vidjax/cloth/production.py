"""Writing a data set's missing videos, shared among hosts, devices and threads."""

import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
import jax

from vidjax.base import hosts, parallel, progress

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class _Job(Generic[T]):
    batch: list[T]
    files: Mapping[T, Path]  # of those of its cloths that are to be filmed


def produce(
    batches: Sequence[list[T]],
    files: Mapping[T, Path],
    simulate: Callable[[list[T]], Any],
    write: Callable[[T, Any, Path], None],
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
    write: Callable[[T, Any, Path], None],
) -> Iterator[Path]:
    """Films batches of cloths on all local devices, and yields each file as it is written.

    A batch is simulated whole even if only one file is missing, as rounding may depend on it.
    """
    devices = jax.local_devices()
    streams = parallel.cores() if jax.default_backend() == "cpu" else len(devices)
    jobs = [job for job in jobs if not all(path.exists() for path in job.files.values())]

    def move(numbered_job: tuple[int, _Job[T]]) -> list[tuple[T, Any, Path]]:
        number, job = numbered_job
        with jax.default_device(devices[number % len(devices)]):
            motions = dict(zip(job.batch, simulate(job.batch), strict=True))
        missing = {cloth: path for cloth, path in job.files.items() if not path.exists()}
        return [(cloth, motions[cloth], path) for cloth, path in missing.items()]

    def shoot(numbered_take: tuple[int, tuple[T, Any, Path]]) -> Path:
        number, (cloth, motion, path) = numbered_take
        with jax.default_device(devices[number % len(devices)]):
            write(cloth, motion, path)
        return path

    # A batch's motion takes hundreds of megabytes, so only one for each stream is held.
    for some_jobs in parallel.chunks(enumerate(jobs), streams):
        takes = itertools.chain(*parallel.thread_map(move, some_jobs, streams))
        yield from parallel.thread_map(shoot, enumerate(takes))
