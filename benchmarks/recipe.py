"""How configs/folder.py was chosen and scored: python -m benchmarks.recipe PART DATA WORKDIR"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.training import train, write_table

PLAIN = {
    "data.num_frames": 8,
    "model.backbone": "dinov2-small",
    "model.frame_size": 224,
    "model.head": "moments",
    "train.label_smoothing": 0.0,
}
CANDIDATES: dict[str, dict[str, Any]] = {
    "ResNet-50, `mean`": {"model.backbone": "resnet50", "model.head": "mean"},
    "ResNet-50, `moments`": {"model.backbone": "resnet50"},
    "DINOv2, `mean`": {"model.head": "mean"},
    "DINOv2, `moments`": {},
    "DINOv2, `moments`, smoothing 0.1": {"train.label_smoothing": 0.1},
    "DINOv2, `transformer`": {
        "model.head": "transformer",
        "model.width": 256,
        "model.key_size": 64,
        "train.learning_rate": 3e-4,
    },
    "DINOv2, `moments`, smoothing 0.1, 4 frames of 336 px": {
        "train.label_smoothing": 0.1,
        "data.num_frames": 4,
        "model.frame_size": 336,
    },
}
FOLDS = 4


def choose(data: Path, workdir: Path, spec: str) -> Iterator[list[str]]:
    """Yields the candidates' cross-validation accuracy. No test split is looked at."""
    sets = {
        "UCF101": {"data.path": str(data / "ucf101")},
        "Weizmann": {"data.path": str(data / "weizmann"), "data.group_pattern": "^([a-z]+)_"},
        "cricket": {"data.path": str(data / "cricket" / "stills")},
    }
    yield ["validation accuracy", *sets, "mean"]
    for name, candidate in CANDIDATES.items():
        means = []
        for where in sets.values():
            folds = [
                PLAIN | candidate | where | {"data.folds": FOLDS, "data.fold": n}
                for n in range(FOLDS)
            ]
            scores = [train(spec, keys, workdir)["validation"] for keys in folds]
            counts = [one["count"] for one in scores]
            means.append(statistics.fmean([one["accuracy"] for one in scores], counts))
        yield [name, *(f"{value:.1%}" for value in [*means, statistics.mean(means)])]


def score(data: Path, workdir: Path, spec: str) -> Iterator[list[str]]:
    """Yields test accuracy on UCF101's three splits, and on Weizmann leaving one person out."""
    ucf101 = [{"data.path": str(data / "ucf101"), "data.split": split} for split in (1, 2, 3)]
    videos = {file: file.stem.split("_")[0] for file in sorted(data.glob("weizmann/*/*.avi"))}
    weizmann: list[dict[str, Any]] = []
    for held_out in sorted(set(videos.values())):
        rows = [
            (file, file.parent.name, "test" if person == held_out else "train", person)
            for file, person in videos.items()
        ]
        weizmann.append({"data.path": write_table(workdir / f"without-{held_out}.csv", rows)})
    yield ["test accuracy", "mean", "each"]
    for name, runs in [("UCF101", ucf101), ("Weizmann", weizmann)]:
        each = [train(spec, keys, workdir)["test"]["accuracy"] for keys in runs]
        yield [name, f"{statistics.mean(each):.1%}", ", ".join(f"{value:.1%}" for value in each)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["choose", "score"])
    parser.add_argument("data", type=Path, help="has ucf101/, weizmann/ and cricket/stills/")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--config", default="folder:small")
    args = parser.parse_args()
    part = choose if args.part == "choose" else score
    for row in part(args.data.absolute(), args.workdir.absolute(), args.config):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
