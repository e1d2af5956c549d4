"""The block classifier's ablations and speed: python -m benchmarks.blocks UCF101 WORKDIR"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import vidjax
from benchmarks import worker
from benchmarks.training import train
from vidjax.runs.run import Run

BLOCKS, CNN = "sports_blocks_rbm:small", "ucf101_resnet50_tf:small"  # both take 8 frames
ABLATIONS: dict[str, dict[str, Any]] = {
    "as configured": {},
    "brightness alone": {"model.backbone": "blocks-brightness"},
    "colour alone": {"model.backbone": "blocks-colour"},
    "without fine-tuning": {"model.finetune_codes": False},
    **{f"dictionary of {size}": {"model.hidden": size} for size in (16, 64, 1024)},
}


def classifying(run: Run, clips: int) -> worker.Task:
    """Returns a task that takes decoded clips to probabilities."""
    examples = run.folder.read_dataset().examples[:clips]
    sampled = [
        run.sampler.read_example(example, run.spec.input_size).frames for example in examples
    ]

    def classify() -> int:
        return len(run.predict(sampled))

    classify()  # compiles
    return classify


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("workdir", type=Path)
    args = parser.parse_args()

    def trained(spec: str, keys: dict[str, Any], split: int = 1) -> dict[str, Any]:
        return train(spec, keys | {"data.path": args.data, "data.split": split}, args.workdir)

    for name, keys in ABLATIONS.items():
        each = [trained(BLOCKS, keys, split)["test"]["accuracy"] for split in (1, 2, 3)]
        print(
            f"| {name} | {statistics.mean(each):.1%} | {', '.join(f'{v:.1%}' for v in each)} |",
            flush=True,
        )
    runs = [vidjax.load_run(trained(spec, {})["run"]) for spec in (BLOCKS, CNN)]
    tasks = classifying(runs[0], 240), classifying(runs[1], 16)
    rounds = [list(map(worker.rate, tasks)) for _ in range(3)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    print(f"{ours:.0f} against {peer:.1f} videos a second: {ours / peer:.0f} times")


if __name__ == "__main__":
    main()
