"""Benchmarks of `vidjax train` as a whole: how soon it starts, and how it grows with the data."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from vidjax.video import write_video

_MAIN = "import sys; from vidjax.cli.main import main; sys.exit(main())"
_STOP_AFTER_FIRST_STEP = """
import os, jax
from vidjax.training.slices import CompiledStep
take_step = CompiledStep.__call__
def stop(*arguments):
    after_step = take_step(*arguments)
    jax.block_until_ready(after_step)
    os._exit(0)
CompiledStep.__call__ = stop
"""


def make_videos(folder: Path, count: int, frames: int, height: int, width: int) -> None:
    """Writes videos of a drifting texture, all different."""
    for number in range(count):
        coarse = np.random.RandomState(number).randint(
            0, 255, (height // 8, width // 8, 3), np.uint8
        )
        texture = coarse.repeat(8, 0).repeat(8, 1)
        write_video(
            folder / f"{number:04d}.mp4",
            (np.roll(texture, (t, 2 * t), (0, 1)) for t in range(frames)),
            25,
        )


def make_labelled_videos(folder: Path, count: int) -> Path:
    """Writes videos of six seconds into videos/, and returns a table that labels 12 of them."""
    make_videos(folder / "videos", count, 150, 240, 320)
    table = folder / "labels.csv"
    table.write_text("path,label\n" + "".join(f"videos/{n:04d}.mp4,{n % 2}\n" for n in range(12)))
    return table


def _train(folder: Path, cache: Path, flags: list[str], before: str = "") -> tuple[float, float]:
    """Returns the seconds and the peak bytes of one run in a new run folder."""
    command = ["train", "--workdir", tempfile.mkdtemp(dir=folder), "--config.model.weights=random"]
    return measured(*command, *flags, before=before, VIDJAX_CACHE=str(cache))


def measured(*command: object, before: str = "", **environment: str) -> tuple[float, float]:
    """Returns the seconds and the peak bytes of one command, from the start of its process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", before + _MAIN, *map(str, command)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def second_start(folder: Path, rounds: int) -> list[float]:
    """Returns the seconds to the end of the first training step, once the demo's cache is full."""
    flags = ["--config", "cloth_densenet121_tf:small"]
    return [
        _train(folder, folder / "cache", flags, _STOP_AFTER_FIRST_STEP)[0]
        for _ in range(1 + rounds)
    ][1:]


def growth(folder: Path, count: int) -> list[tuple[float, float]]:
    """Returns the seconds and peak bytes of runs on `count` and on ten times as many videos."""
    make_videos(folder / "all", 10 * count, 16, 128, 128)
    results = []
    for size in (count, 10 * count):
        table = folder / f"{size}.csv"
        table.write_text(
            "path,label\n" + "".join(f"all/{n:04d}.mp4,{n % 2}\n" for n in range(size))
        )
        flags = [
            "--config",
            "folder",
            f"--config.data.path={table}",
            "--config.model.backbone=densenet121",
            "--config.model.head=mean",
            "--config.data.num_frames=16",
        ]
        results.append(_train(folder, folder / f"cache-{size}", flags))
    return results
