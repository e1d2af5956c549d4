"""This checkout's speed beside another's, in one run: python -m benchmarks.against CHECKOUT

Make the other with `git worktree add CHECKOUT COMMIT`. Both run in this Python's environment, each
with its own benchmark code. A ratio above 1 means that this checkout is faster.
"""

import argparse
import contextlib
import dataclasses
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import run, whole_runs, worker
from benchmarks.race import Race, spread

SIDES = ("this", "other")
HEADS = ("rnn", "gru", "lstm", "transformer")
BACKBONES = ("resnet50", "densenet121")

Row = tuple[str, list[float], list[float]]  # what is timed, and each side's seconds


@dataclasses.dataclass(kw_only=True)
class Duel(Race):
    checkouts: dict[str, Path]

    @contextlib.contextmanager
    def _worker(self, side: str, job: str, argument: str) -> Iterator[Any]:
        with contextlib.ExitStack() as stack:
            # `python -m` imports from the folder that it starts in.
            with contextlib.chdir(self.checkouts[side]):
                ask = stack.enter_context(super()._worker("vidjax", job, argument))
            yield ask

    def command(self, side: str, words: Sequence[object], cache: Path) -> float:
        """Returns the seconds that Python takes with these arguments, in one side's checkout."""
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=self.checkouts[side],
            env=os.environ | {"VIDJAX_CACHE": str(cache)},
            stdout=sys.stderr,
            check=True,
        )
        return time.perf_counter() - start

    def seconds(self, job: str, argument: str, task: str) -> tuple[list[float], list[float]]:
        timings = self.run([(side, job, argument) for side in SIDES])
        this, other = ([1 / rate for rate in timings[side, task].rates] for side in SIDES)
        return this, other


def features(duel: Duel) -> Iterator[Row]:
    whole_runs.make_videos(duel.folder, 32, worker.FRAMES_A_VIDEO * worker.STRIDE, 240, 320)
    for backbone in BACKBONES:
        yield (
            f"files to {backbone} features, a frame",
            *duel.seconds("features", backbone, "videos"),
        )


def heads(duel: Duel) -> Iterator[Row]:
    run.make_features(duel.folder)
    for name in HEADS:
        yield f"an epoch of the {name} head", *duel.seconds("head", name, "epoch")


def demo(duel: Duel) -> Iterator[Row]:
    """Each round starts from an empty cache, but for the backbone's downloaded weights."""
    seconds: dict[str, list[float]] = {side: [] for side in SIDES}
    for side in SIDES * duel.rounds:
        scratch = Path(tempfile.mkdtemp(dir=duel.folder))
        flags = ["--config=configs/cloth_densenet121_tf.py:small", f"--workdir={scratch}/run"]
        seconds[side].append(duel.command(side, ["launch.py", *flags], scratch / "cache"))
    yield "the demo", seconds["this"], seconds["other"]


def recipe(duel: Duel) -> Iterator[Row]:
    """Each checkout trains `folder:small`, and predicts by shell. This one also takes both runs.

    A first round, which fills the caches, is left out.
    """
    videos = duel.folder / "videos"
    table = whole_runs.make_labelled_videos(duel.folder, 32)

    def vidjax(side: str, *words: object) -> float:
        return duel.command(side, ["-m", "vidjax", *words], duel.folder / f"cache-{side}")

    for side in SIDES:
        flags = "--config=folder:small", f"--config.data.path={table}"
        vidjax(side, "train", *flags, "--workdir", duel.folder / side)
    sources = {"1 video": videos / "0000.mp4", "32 videos": videos}
    trainers = {"its own `folder:small`": SIDES, "the other checkout's": ("other", "other")}
    for name, whose in itertools.product(sources, trainers):
        seconds: dict[str, list[float]] = {side: [] for side in SIDES}
        for side, trainer in list(zip(SIDES, trainers[whose], strict=True)) * (1 + duel.rounds):
            seconds[side].append(vidjax(side, "predict", duel.folder / trainer, sources[name]))
        yield f"`predict` of {name}, with {whose}", seconds["this"][1:], seconds["other"][1:]


def main() -> None:
    parts = {part.__name__: part for part in (features, heads, demo, recipe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    checkouts = {"this": Path(__file__).parents[1], "other": args.checkout.absolute()}
    print("| seconds | this checkout | the other | ratio |\n| --- | --- | --- | --- |")
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            duel = Duel(sys.executable, args.rounds, Path(folder), checkouts=checkouts)
            for name, this, other in parts[part](duel):
                ratio = statistics.median(other) / statistics.median(this)
                cells = name, spread(this), spread(other), f"**{ratio:.2f}**"
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
