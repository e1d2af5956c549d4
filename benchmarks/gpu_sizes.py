"""What both sides of the GPU check time, and how they report it. It needs neither's libraries."""

import contextlib
import dataclasses
import json
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

ROW_MARK = "ROW "
CLASSES = 5


@dataclasses.dataclass(frozen=True)
class Sizes:
    backbones: tuple[str, ...]
    tuned: str  # the backbone that is fine-tuned, whole
    side: int  # of a frame, in pixels
    frames: int  # that a backbone embeds in a round
    clips: int  # in a step of fine-tuning
    clip_frames: int
    steps: int  # in a round


SIZES = {
    "full": Sizes(("vgg19", "resnet50", "dinov2-small"), "resnet50", 224, 4096, 8, 8, 20),
    "tiny": Sizes(("resnet18",), "resnet18", 32, 8, 2, 1, 1),
}


def report(name: str, **row: Any) -> None:
    print(ROW_MARK + json.dumps({"name": name, **row}) + "\n", end="", flush=True)


@contextlib.contextmanager
def reporting_failure(name: str) -> Iterator[None]:
    """Lets the next row go ahead if this one raises."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        cause = str(error).partition("\n")[0][:200]
        report(name, text=f"{type(error).__name__}: {cause}", failed=True)


def report_speeds(
    sizes: Sizes,
    embedding: Callable[[str, Sizes], Callable[[], None]],
    fine_tuning: Callable[[Sizes], Callable[[], None]],
) -> None:
    """Each function prepares a round of work, which returns only once the device has done it."""
    for backbone in sizes.backbones:
        name = f"{backbone} features"
        with reporting_failure(name):
            rate = sizes.frames / _seconds(embedding(backbone, sizes))
            report(name, rate=rate, unit="frames/s")
    name = f"{sizes.tuned} fine-tuning, {sizes.clips} clips of {sizes.clip_frames} frames"
    with reporting_failure(name):
        report(name, rate=sizes.steps / _seconds(fine_tuning(sizes)), unit="steps/s")


def _seconds(one_round: Callable[[], None]) -> float:
    """Returns the median of three rounds, after one that compiles."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        one_round()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
