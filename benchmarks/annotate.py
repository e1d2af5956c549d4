"""`vidjax annotate` on a run's held-out clips, joined: python -m benchmarks.annotate RUN WORKDIR"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks import joined, whole_runs
from vidjax.base import storage
from vidjax.runs.folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    examples = RunFolder(args.run).read_dataset().split(args.split)
    random.Random(0).shuffle(examples)
    video, out = args.workdir / "joined.mp4", args.workdir / "annotated"
    ends = joined.join([example.path for example in examples], video, (320, 240))
    seconds, peak = whole_runs.measured("annotate", args.run, video, "--out", out)

    segments = storage.read_json(out / "segments.json")["segments"]
    moments = np.arange(0.5, ends[-1])
    truth = np.array([example.label for example in examples])[np.searchsorted(ends, moments)]
    places = np.searchsorted([segment["end"] for segment in segments], moments)
    said = np.array([segment["label"] for segment in segments])[places]
    print(
        f"{len(examples)} clips, {ends[-1]:.0f} s: {np.mean(said == truth):.1%} of the seconds "
        f"right, {np.mean(said == 'unknown'):.1%} unknown; {ends[-1] / seconds:.1f} times real "
        f"time, in {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
