"""What both sides of benchmarks/decoding.py read."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SIZE = 224
PEERS = ("TorchCodec", "decord", "OpenCV")


class Case(NamedTuple):
    title: str
    file: str
    recipe: str  # "cloth" takes the centre square, and the others the whole frame
    copies: int  # that each core reads in a round, or 0 for one file on all the cores
    keyframe_interval: int = 25

    def count(self, cores: int) -> int:
        return self.copies * cores or 1

    def expected(self, folder: Path) -> Path:
        return folder / f"{self.file}-{self.recipe}.npz"


CASES = {
    "small-sparse": Case("320x240, 10 s, `folder`", "small.mp4", "folder", 8, 250),
    "small-dense": Case("320x240, 10 s, every third frame", "small.mp4", "cloth", 6, 250),
    "camera": Case("320x240, 10 s without B-frames, `folder`", "camera.mp4", "folder", 8),
    "hour": Case("320x240, one file of an hour, 64 frames", "hour.mp4", "64", 0, 50),
    "simulated": Case("224x224 as simulated, every third frame", "simulated.mp4", "cloth", 2, 250),
    "4k-sparse": Case("4K, one file of 10 s, `folder`", "4k-10.mp4", "folder", 0),
    "4k-dense": Case("4K, 3 s, every third frame", "4k-3.mp4", "cloth", 1),
    "4k-long": Case("4K, one file of 2 minutes, 7 frames", "4k-120.mp4", "7", 0),
    "stills": Case("JPEG of 640x480", "still.jpg", "folder", 100),
    "photos": Case("JPEG of 12 megapixels", "photo.jpg", "folder", 4),
}


def after_set_up(task: Callable[[], int]) -> Callable[[], int]:
    """Leaves out the first round, which is there for compiling, and in which nobody takes turns."""
    calls = itertools.count()
    return lambda: task() if next(calls) else 0


def timed(case: str, peer: str) -> str:
    """Returns the name of a peer's task, which sorts next to vidjax's, so that they take turns."""
    return f"{case} by {peer}"
