"""`vidjax summarize` on clips joined at 360p: python -m benchmarks.summarize RUN CLIPS WORKDIR"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks import joined, whole_runs
from vidjax.base import storage
from vidjax.video import find_media

TOLERANCE = 0.1  # seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("clips", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--count", type=int, help="take so many clips, repeating them if need be")
    args = parser.parse_args()
    clips = find_media(args.clips)
    random.Random(0).shuffle(clips)
    clips = [clips[number % len(clips)] for number in range(args.count or len(clips))]
    video, out = args.workdir / "joined.mp4", args.workdir / "summary"
    ends = joined.join(clips, video, (640, 360))
    seconds, peak = whole_runs.measured("summarize", args.run, video, "--out", out, "--length=60")

    shots = storage.read_json(out / "segments.json")["segments"]
    cuts = np.array([shot["start"] for shot in shots[1:]])
    near = np.abs(cuts[:, None] - ends[:-1]) <= TOLERANCE
    keyed = np.unique(np.searchsorted(ends, [(shot["start"] + shot["end"]) / 2 for shot in shots]))
    print(
        f"| {len(clips)} clips, {ends[-1]:.0f} s | {near.any(axis=1).mean():.2f} | "
        f"{near.any(axis=0).mean():.2f} | {1 - len(keyed) / len(clips):.3f} | "
        f"{ends[-1] / seconds:.1f} | {peak / 1e9:.2f} GB |"
    )
    print("Cuts that are not joins:", cuts[~near.any(axis=1)].tolist())


if __name__ == "__main__":
    main()
