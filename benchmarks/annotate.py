"""`vidjax annotate` on a run's held-out clips, joined: python -m benchmarks.annotate RUN WORKDIR

For long events, give it a run on UCF101. For short events from one fixed camera, give it a run on
the Weizmann clips that was split by person, with --seconds 2 and --by-group. One person then does
all the actions in turn, so that few of the joins look like cuts.
"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks import joined, whole_runs
from vidjax.base import storage
from vidjax.runs.folder import RunFolder
from vidjax.video import read_video
from vidjax.video.footage import Footage
from vidjax.video.shots import find_shots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--seconds", type=float, default=np.inf, help="cut each clip to so many")
    parser.add_argument("--by-group", action="store_true", help="keep a group's clips together")
    parser.add_argument("--seed", type=int, default=0, help="of the order of the clips")
    args = parser.parse_args()
    examples = RunFolder(args.run).read_dataset().split(args.split)
    random.Random(args.seed).shuffle(examples)
    if args.by_group:
        examples.sort(key=lambda example: example.group)
    video, out = args.workdir / "joined.mp4", args.workdir / "annotated"
    clips = [example.path for example in examples]
    height, width = read_video(clips[0], 1).frames.shape[1:3]
    ends = joined.join(clips, video, (width, height), args.seconds)
    cuts = len(find_shots(Footage(video))) - 1
    seconds, peak = whole_runs.measured("annotate", args.run, video, "--out", out)

    document = storage.read_json(out / "segments.json")
    segments = document["segments"]
    labels = np.array([example.label for example in examples])
    labels_found = np.array([segment["label"] for segment in segments])
    ends_found = [segment["end"] for segment in segments]

    def shares(interval: float) -> tuple[float, float]:
        """Returns the shares right and unknown, judged at the middle of every interval."""
        moments = np.arange(interval / 2, ends[-1], interval)
        truth = labels[np.searchsorted(ends, moments)]
        said = labels_found[np.searchsorted(ends_found, moments)]
        return float(np.mean(said == truth)), float(np.mean(said == "unknown"))

    right, unknown = shares(1)
    # The middles of whole seconds can all lie far from the joins, so every frame is judged too.
    frames_right, _ = shares(1 / joined.RATE)
    events = 1 + np.count_nonzero(labels[1:] != labels[:-1])
    print(f"{len(examples)} clips, {ends[-1]:.0f} s, in which {cuts} cuts were found")
    print(f"step {document['step']} s, window {document['window']} s")
    print(f"{len(segments)} segments for {events} events")
    print(f"{right:.1%} of the seconds right, and {frames_right:.1%} of the frames")
    print(f"{unknown:.1%} of the seconds unknown")
    print(f"{ends[-1] / seconds:.1f} times real time, in {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
