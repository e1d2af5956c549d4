"""Adaptation's gain on Office-Caltech10: python -m benchmarks.transfer SOURCE TARGET WORKDIR"""

import argparse
import statistics
from pathlib import Path

from benchmarks.training import train

SEEDS = (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("workdir", type=Path)
    parser.add_argument(
        "--weights", type=float, nargs="*", help="of the MMD, in place of the default"
    )
    args = parser.parse_args()
    for choice in [{"adapt.weight": weight} for weight in args.weights or []] or [{}]:
        keys = {"data.path": args.source, "adapt.target_path": args.target, **choice}
        runs = [train("sports_vgg13_mmd:small", keys | {"seed": s}, args.workdir) for s in SEEDS]
        plain, adapted = (
            [run[key]["accuracy"] for run in runs] for key in ("target_unadapted", "target")
        )
        gains = [100 * (after - before) for before, after in zip(plain, adapted, strict=True)]
        print(
            f"| {choice.get('adapt.weight', 'default')} | {statistics.mean(plain):.1%} | "
            f"{statistics.mean(adapted):.1%} | {statistics.mean(gains):+.1f} | "
            f"{', '.join(f'{gain:+.1f}' for gain in gains)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
