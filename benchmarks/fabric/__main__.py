"""Measures `vidjax predict fabric` on woven swatches that Blender simulates and renders.

    python -m benchmarks.fabric make sets/test --split test
    python -m benchmarks.fabric score sets/test
    python -m benchmarks.fabric settings

`make` and `settings` need Blender 3.4, and `make` needs xvfb-run too.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.fabric import exported, score, sets
from benchmarks.fabric.launch import start_blender

# The simulations of each split, and the cameras that film each.
SPLITS = {
    "validation": (30, {"ball": 2, "curtain": 2}),
    "calibration": (48, {"ball": 2, "curtain": 2}),
    "test": (60, {"ball": 1, "curtain": 1}),
    "phone": (3, {"ball": 1, "curtain": 1}),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    make = commands.add_parser("make", help="make a set of videos, or carry on with one")
    make.add_argument("folder", type=Path)
    make.add_argument("--split", choices=SPLITS, required=True)
    make.add_argument("--simulations", type=int, help="make this many, instead of the whole split")
    scoring = commands.add_parser("score", help="score a run on a set")
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--run", default="fabric")
    scoring.add_argument("--json", action="store_true", help="print each video's estimate too")
    commands.add_parser("settings", help="test the exported settings in Blender")
    return parser.parse_args()


def main() -> None:
    args = parse()
    if args.command == "make":
        simulations, cameras = SPLITS[args.split]
        with start_blender(display=True) as run:
            sets.make(run, args.folder, args.split, args.simulations or simulations, cameras)
    elif args.command == "score":
        rows = score.predict(args.folder, args.run)
        scenes = score.score_scenes(rows)
        print(json.dumps({"scenes": scenes, "videos": rows}) if args.json else score.table(scenes))
    else:
        with start_blender() as run:
            rows = exported.check(run)
        print(exported.table(rows))
        if not all(row["worst_error"] <= exported.TOLERANCE for row in rows):
            sys.exit(f"A bending length is off by more than {exported.TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
