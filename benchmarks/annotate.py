"""Training from a table of segments, scored over time: python -m benchmarks.annotate CLIPS WORKDIR

The labelled clips of each split are joined into recordings, and a table gives their times. A run
is trained from that table, and labels the test recordings.

For long events, give it UCF101. For short events from one fixed camera, give it the Weizmann clips
with --seconds 2 and --by-group. One person then does all the actions in turn, so that few of the
joins look like cuts.
"""

import argparse
import itertools
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import vidjax
from benchmarks import joined, whole_runs
from vidjax.base import parallel, storage
from vidjax.cli import printing
from vidjax.data.builder import load_builder
from vidjax.data.examples import SPLITS, Example
from vidjax.video.footage import Footage

CLIPS_IN_A_RECORDING = 10


def recordings_of(clips: Sequence[Example], by_group: bool, seed: int) -> list[list[Example]]:
    shuffled = random.Random(seed).sample(clips, len(clips))
    if not by_group:
        return list(parallel.chunks(shuffled, CLIPS_IN_A_RECORDING))
    shuffled.sort(key=lambda clip: clip.group)
    return [list(own) for _, own in itertools.groupby(shuffled, lambda clip: clip.group)]


def write_data(table: Path, args: argparse.Namespace) -> None:
    """Writes the recordings, and last their table."""
    data = vidjax.load_config(args.config, {"data.path": args.clips}).data
    builder = load_builder("folder")
    dataset = builder.build(data, builder.listing(data))
    height, width = vidjax.read_video(dataset.examples[0].path, 1).frames.shape[1:3]
    rows: list[Sequence[object]] = [["path", "start", "end", "label", "split"]]
    for split in SPLITS:
        for number, clips in enumerate(
            recordings_of(dataset.split(split), args.by_group, args.seed)
        ):
            video = table.parent / f"{split}{number}.mp4"
            ends = joined.join([clip.path for clip in clips], video, (width, height), args.seconds)
            for clip, (start, end) in zip(clips, itertools.pairwise([0, *ends]), strict=True):
                rows.append([video.name, float(start), float(end), clip.label, split])
    storage.write_csv(table, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips")
    parser.add_argument("workdir", type=Path, help="what it already holds is used again")
    parser.add_argument("--config", default="folder:small")
    parser.add_argument("--seconds", type=float, default=np.inf, help="cut each clip to so many")
    parser.add_argument("--by-group", action="store_true", help="a recording for each group")
    parser.add_argument("--seed", type=int, default=0, help="of the order of the clips")
    parser.add_argument("--time", action="store_true", help="time annotate, in place of scoring")
    args = parser.parse_args()
    table = args.workdir / "recordings" / "segments.csv"
    if not table.exists():
        write_data(table, args)
    run = vidjax.train(vidjax.load_config(args.config, {"data.path": table}), args.workdir / "run")
    if not args.time:
        print(printing.evaluated(vidjax.evaluate(run, out=args.workdir / "test.csv")))
        return

    video = args.workdir / "joined.mp4"
    parts = sorted(table.parent.glob("test*.mp4"))
    height, width = vidjax.read_video(parts[0], 1).frames.shape[1:3]
    joined.join(parts, video, (width, height))
    seconds, peak = whole_runs.measured("annotate", run.path, video, "--out", args.workdir / "out")
    duration = Footage(video).duration
    print(f"{duration:.0f} s at {duration / seconds:.1f} times real time, in {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
