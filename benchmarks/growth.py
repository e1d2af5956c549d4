"""The time and memory of each command on some data and on ten times as much.

    python -m benchmarks.growth FOLDER

The backbone is tiny, so that vidjax's own work shows. Each command starts from an empty cache.
FOLDER gets the videos and stills, which are kept for the next run.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from benchmarks.whole_runs import measured
from vidjax.video import write_video

Picture = UInt8[np.ndarray, "height width 3"]

CLASSES, FRAMES_A_CLIP, RATE, SECONDS_A_SHOT = 4, 8, 10, 3
PLUGIN = Path(__file__).parent.parent / "tests/tiny_backbone.py"
RECIPE = [
    "--config=folder",
    "--config.model.backbone=tiny",
    "--config.model.weights=random",
    "--config.data.num_frames=4",
    "--config.train.epochs=3",
]
# The detector of people costs the same for every frame, and would hide all else.
NO_DETECTOR = """
import numpy, vidjax.apps.garments.find as find
find.load_detr = lambda *_: lambda frame: numpy.zeros((0, 4))
"""


class Command(NamedTuple):
    amount: str  # of data
    words: list[object]
    before: str = ""


def picture(number: int, height: int, width: int) -> Picture:
    """Returns a texture like no other, whose tint tells its class."""
    random = np.random.default_rng(number)
    coarse = random.integers(0, 130, (6, 8, 3)) + random.integers(0, 60, 3)
    coarse += 60 * np.eye(CLASSES, 3, dtype=int)[number % CLASSES]
    return np.asarray(cv2.resize(coarse.astype(np.uint8), (width, height)), np.uint8)


def drifting(texture: Picture, count: int) -> Iterator[Picture]:
    return (np.roll(texture, step, axis=1) for step in range(count))


def labelled(folder: Path, suffix: str, count: int, first: int = 0) -> Path:
    """Returns a folder of so many clips or stills, in a subfolder for each class."""
    home = folder / f"{suffix}-{first}-{count}"
    for number in range(first, first + count):
        path = home / f"class{'ABCD'[number % CLASSES]}" / f"{number:x}x{number}.{suffix}"
        if path.exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == "jpg":
            Image.fromarray(picture(number, 48, 64)).save(path)
        else:
            write_video(path, drifting(picture(number, 48, 64), FRAMES_A_CLIP), RATE)
    return home


def recording(folder: Path, seconds: int, has_cuts: bool = True) -> Path:
    """Returns a video of many shots, or of one room in which a thing appears now and then."""

    def frames() -> Iterator[Picture]:
        for number in range(seconds // SECONDS_A_SHOT):
            if has_cuts:
                yield from drifting(picture(number, 96, 128), SECONDS_A_SHOT * RATE)
                continue
            room = picture(0, 96, 128)
            if number % 4 == 2:
                room[30:70, 40:80] = picture(number, 40, 40)
            yield from [room] * (SECONDS_A_SHOT * RATE)

    path = folder / f"{'shots' if has_cuts else 'room'}-{seconds}.mp4"
    if not path.exists():
        write_video(path, frames(), RATE)
    return path


def commands(folder: Path, out: Path, clips: int, seconds: int) -> dict[str, Command]:
    """Returns each command on so much data. Those after `train` use its run."""
    videos, stills = labelled(folder, "mp4", clips), labelled(folder, "jpg", 2 * clips)
    others = labelled(folder, "mp4", clips // 2, first=10**7)
    video, room = recording(folder, seconds), recording(folder, seconds, has_cuts=False)
    example = next(others.rglob("*.mp4"))
    run, copy = out / "run", out / "copy"
    data, of_stills = f"--config.data.path={videos}", f"--config.data.path={stills}"
    count, fewer, length = f"{clips:,} clips", f"{clips // 2:,} clips", f"{seconds:,} s"
    garments = ["garments", room, "--out", out / "garments", "--config.words.check=False"]
    return {
        "train": Command(count, ["train", *RECIPE, data, "--workdir", run]),
        "train on stills": Command(
            f"{2 * clips:,} stills", ["train", *RECIPE, of_stills, "--workdir", out / "stills"]
        ),
        "inspect": Command(count, ["inspect", videos, *RECIPE, "--out", out / "sheet.png"]),
        "build": Command(count, ["build", *RECIPE, data, "--out", out / "records"]),
        "evaluate": Command(fewer, ["evaluate", run, "--data", others]),
        "predict": Command(count, ["predict", run, videos, "--json"]),
        "compare": Command(count, ["compare", run, copy, "--out", out / "comparison"]),
        "annotate": Command(length, ["annotate", run, video, "--step=1", "--out", out / "labels"]),
        "search": Command(
            length, ["search", run, video, "--like", example, "--out", out / "found"]
        ),
        "summarize": Command(length, ["summarize", run, video, "--out", out / "summary"]),
        "garments": Command(length, garments, NO_DETECTOR),
    }


def measure(name: str, command: Command, out: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {"VIDJAX_CACHE": cache, "VIDJAX_PLUGINS": str(PLUGIN)}
        costs = measured(*command.words, before=command.before, **environment)
    if name == "train":
        shutil.copytree(out / "run", out / "copy")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=150, help="in the smaller data")
    parser.add_argument("--seconds", type=int, default=60, help="of the shorter recording")
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="and train, which all need")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outs = [Path(scratch, size) for size in ("small", "large")]
        small, large = (
            commands(args.folder.absolute(), out, factor * args.clips, factor * args.seconds)
            for out, factor in zip(outs, (1, 10), strict=True)
        )
        print("| command | data | seconds | ratio | peak GB | ratio |\n" + "| --- " * 6 + "|")
        for name in small:
            if args.only and name not in ["train", *args.only]:
                continue
            seconds, peak = measure(name, small[name], outs[0])
            more_seconds, more_peak = measure(name, large[name], outs[1])
            cells = [
                name,
                f"{small[name].amount.split()[0]} and {large[name].amount}",
                f"{seconds:.1f} and {more_seconds:.1f}",
                f"**{more_seconds / seconds:.1f}**",
                f"{peak / 1e9:.2f} and {more_peak / 1e9:.2f}",
                f"**{more_peak / peak:.2f}**",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
