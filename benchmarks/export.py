"""An exported run beside `predict`: python -m benchmarks.export RUN WORKDIR --python PYTHON

The printed script and `vidjax predict` label the run's test videos, each in a process of its own.
PYTHON needs onnxruntime, av, numpy and pillow, and must not have JAX.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.run import spread
from vidjax.runs.folder import RunFolder

VIDJAX = [sys.executable, "-m", "vidjax"]


def timed(command: Sequence[object]) -> tuple[str, float]:
    """Returns what a command prints, and its seconds."""
    start = time.perf_counter()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("workdir", type=Path, help="for the model and its script")
    parser.add_argument("--python", required=True, help="one without JAX")
    parser.add_argument("--videos", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if not subprocess.run([args.python, "-c", "import jax"], capture_output=True).returncode:
        sys.exit(f"{args.python} has JAX.")

    run = RunFolder(args.run)
    tested = run.read_dataset().split("test")
    places = np.linspace(0, len(tested) - 1, min(args.videos, len(tested))).astype(int)
    videos = [tested[place].path for place in places]
    model, script = args.workdir / "model.onnx", args.workdir / "predict.py"
    text, exporting = timed([*VIDJAX, "export", run.path, "--out", model])
    script.write_text(text, encoding="utf-8")
    print(f"The export takes {exporting:.0f} s, and has {model.stat().st_size / 1e6:.0f} MB.\n")

    sides = {"script": [args.python, script], "predict": [*VIDJAX, "predict", "--json", run.path]}
    printed = {}
    print("| seconds | the script | `predict` | ratio |\n| --- | --- | --- | --- |")
    for files in (videos[:1], videos):
        seconds: dict[str, list[float]] = {side: [] for side in sides}
        for _ in range(args.rounds):
            for side, command in sides.items():
                printed[side], taken = timed([*command, *files])
                seconds[side].append(taken)
        ratio = statistics.median(seconds["predict"]) / statistics.median(seconds["script"])
        count = f"{len(files)} videos" if len(files) > 1 else "1 video"
        print(f"| {count} | {' | '.join(map(spread, seconds.values()))} | **{ratio:.2f}** |")

    ours, theirs = map(json.loads, printed["script"].splitlines()), json.loads(printed["predict"])
    pairs = list(zip(ours, theirs, strict=True))
    same = sum(one["label"] == other["label"] for one, other in pairs)
    largest = max(
        abs(one["probabilities"][name] - other["probabilities"][name])
        for one, other in pairs
        for name in other["probabilities"]
    )
    print(f"\nThe labels agree on {same} of {len(pairs)} videos.")
    print(f"The probabilities differ by at most {largest:.1g}.")


if __name__ == "__main__":
    main()
