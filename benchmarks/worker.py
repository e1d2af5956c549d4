"""One side of a benchmark, in its own process: python -m benchmarks.worker SIDE JOB ARGUMENT FOLDER

It sets up, then times one round of a task for each line of input. In between it is idle, so that
the sides take turns on the machine.
"""

import importlib
import json
import os
import resource
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
Task = Callable[[], int]  # does some work, and returns how many units
Pause = Callable[[], None]
Setup = tuple[dict[str, Task], str]  # tasks by name, and the settings chosen


class Backbone(NamedTuple):
    size: int  # pixels a side
    frames_a_round: int
    frames_a_piece: int = 1  # that it reads together


BACKBONES = {
    "vgg16": Backbone(224, 32),
    "vgg19": Backbone(224, 32),
    "resnet50": Backbone(224, 128),
    "densenet121": Backbone(128, 512),
    "inceptionv3": Backbone(299, 64),
    "dinov2-small": Backbone(336, 32),
    "siglip-base": Backbone(224, 32),
    "xclip-base": Backbone(224, 128, 16),
    "vjepa2-large": Backbone(256, 32, 16),
}


class Recipe(NamedTuple):
    """A config, and the videos with which it is timed."""

    backbone: str
    files: int
    frames: int
    shape: tuple[int, int]
    numbers: list[int]  # of the frames that it takes


RECIPES = {
    "cloth_vgg19_tf": Recipe("vgg19", 2, 96, (224, 224), list(range(0, 96, 3))),
    "folder": Recipe("xclip-base", 8, 160, (240, 320), list(range(5, 160, 10))),
}
FRAMES_A_VIDEO, STRIDE = 16, 3
# The cloth paper's size: VGG features of 320 frames, from 740 training and 140 validation videos.
TRAIN, VALIDATION, FRAMES, FEATURES, CLASSES, HIDDEN, BATCH = 740, 140, 320, 512, 5, 128, 32
# A batch of ucf101_conv3d: clips, frames, pixels a side, the first block's width, and depth.
VOLUMES = {"full": (4, 40, 80, 32, 2), "small": (8, 8, 80, 16, 1)}
STEPS_A_ROUND = {"full": 2, "small": 20}
# The first stage that is fine-tuned, which leaves half of each backbone frozen, and a batch of it.
FINE_TUNED = {"resnet50": "layer3", "dinov2-small": "block7"}
TUNING_CLIPS, TUNING_FRAMES, TUNING_SIDE, TUNING_STEPS = 4, 4, 224, 2


def random_pieces(backbone: str) -> np.ndarray:
    """Returns a round's frames, as uint8 [pieces, frames, size, size, 3]."""
    size, count, together = BACKBONES[backbone]
    shape = count // together, together, size, size, 3
    return np.random.default_rng(0).integers(0, 255, shape, np.uint8)


def videos(folder: Path, backbone: str) -> list[Path]:
    return sorted(folder.glob("*.mp4"))[: 2 * BACKBONES[backbone].frames_a_round // FRAMES_A_VIDEO]


def rate(task: Task) -> float:
    start = time.perf_counter()
    return task() / (time.perf_counter() - start)


def fastest(options: Mapping[T, Task]) -> T:
    """Returns the option whose task, once warm, has the best of two rounds."""
    return max(options, key=lambda o: max([rate(options[o]) for _ in range(3)][1:]))


def epochs_of(fit: Callable[[Pause], None]) -> Task:
    """Returns a task that lets one long `fit` go on for an epoch, so that no round starts it."""
    go, done = threading.Semaphore(0), threading.Semaphore(0)

    def pause() -> None:
        done.release()
        go.acquire()

    def run() -> None:
        go.acquire()
        try:
            fit(pause)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def epoch() -> int:
        go.release()
        done.acquire()
        return 1

    threading.Thread(target=run, daemon=True).start()
    return epoch


def main() -> None:
    side, job, argument, folder = sys.argv[1:]
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    tasks, settings = getattr(importlib.import_module(f"benchmarks.{side}_side"), job)(
        argument, Path(folder)
    )
    first = {}
    for name, task in tasks.items():
        start = time.perf_counter()
        units = task()
        first[name] = {"units": units, "seconds": time.perf_counter() - start}
    print(json.dumps({"first": first, "settings": settings}), file=replies)
    for line in sys.stdin:
        speed = rate(tasks[line.strip()])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
        print(json.dumps({"rate": speed, "peak": peak}), file=replies)


if __name__ == "__main__":
    main()
