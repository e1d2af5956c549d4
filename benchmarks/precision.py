"""How much a frozen backbone's bfloat16 changes accuracy: python -m benchmarks.precision DATA DIR

Each set is trained on in both precisions, and scored on a validation split of nearly half of it.
"""

import argparse
from pathlib import Path

import vidjax

SPLIT = {"data.test_fraction": 0.08, "data.validation_fraction": 0.5}
STILLS = {"model.head": "mean", "data.num_frames": 1}
CASES: dict[str, tuple[str, dict[str, object]]] = {
    "UCF101, xclip-base": ("ucf101/UCF-101", {}),
    "Office pictures, resnet50": ("office/amazon", STILLS | {"model.backbone": "resnet50"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="for the runs")
    args = parser.parse_args()
    print("| | examples | float32 | bfloat16 | labels that differ |\n|" + " --- |" * 5)
    for number, (name, (path, keys)) in enumerate(CASES.items()):
        labels, accuracies = [], []
        for precision in ("float32", "bfloat16"):
            chosen = {"data.path": str(args.data / path), "train.precision": precision}
            config = vidjax.load_config("folder:small", keys | chosen | SPLIT)
            run = vidjax.train(config, args.folder / f"{number}-{precision}")
            examples = run.folder.read_dataset().split("validation")
            labels.append(run.cached_outputs(examples).logits.argmax(axis=1))
            accuracies.append(f"{run.metrics['validation']['accuracy']:.1%}")
        cells = name, len(examples), *accuracies, (labels[0] != labels[1]).sum()
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
