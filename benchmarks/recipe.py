"""How configs/folder.py was chosen and scored: python -m benchmarks.recipe PART DATA WORKDIR"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import vidjax
from benchmarks import recipe_data
from benchmarks.training import train

CANDIDATES: dict[str, dict[str, Any]] = {
    "DINOv2, `moments`, 4 frames": {
        "model.backbone": "dinov2-small",
        "model.head": "moments",
        "data.num_frames": 4,
    },
    "X-CLIP, `statistics`, 12 frames": {},
}
FOLDS = 3
_PEOPLE = {"data.group_pattern": "^([a-z]+)_"}


def choose(data: Path, workdir: Path, spec: str) -> Iterator[list[str]]:
    """Yields the candidates' cross-validation accuracy. No test split is looked at."""
    sets: dict[str, dict[str, Any]] = {
        "UCF101": {"data.path": data / "ucf101"},
        "Weizmann": {"data.path": data / "weizmann"} | _PEOPLE,
        "cricket clips": {"data.path": data / "cricket" / "clips"},
        "falls": {"data.path": recipe_data.falls(data, workdir / "falls"), "data.task": "class"},
        "reverses": {"data.path": recipe_data.reverses(data, workdir / "reverses")},
        "cricket stills": {"data.path": data / "cricket" / "stills"},
    }
    yield ["validation accuracy", *sets, "mean"]
    for name, candidate in CANDIDATES.items():
        means = []
        for where in sets.values():
            folds = [
                candidate | where | {"data.folds": FOLDS, "data.fold": n} for n in range(FOLDS)
            ]
            scores = [train(spec, keys, workdir)["validation"] for keys in folds]
            counts = [one["count"] for one in scores]
            means.append(statistics.fmean([one["accuracy"] for one in scores], counts))
        yield [name, *(f"{value:.1%}" for value in [*means, statistics.mean(means)])]


def score(data: Path, workdir: Path, spec: str) -> Iterator[list[str]]:
    """Yields the test accuracy on each data set, as a mean of its splits."""

    def by_person(clips: Path) -> list[dict[str, Any]]:
        tables = recipe_data.without_each_person(clips, workdir / "people" / clips.name)
        return [{"data.path": table} for table in tables]

    sets = {
        "UCF101": [{"data.path": data / "ucf101", "data.split": split} for split in (1, 2, 3)],
        "Weizmann": by_person(data / "weizmann"),
        "reverses": [{"data.path": recipe_data.reverses(data, workdir / "reverses")}],
        "far side": by_person(recipe_data.far_side(data, workdir / "far")),
        "short actions": by_person(recipe_data.short_actions(data, workdir / "short")),
    }
    yield ["test accuracy", "mean", "each"]
    for name, runs in sets.items():
        each = [train(spec, keys, workdir)["test"]["accuracy"] for keys in runs]
        yield [name, f"{statistics.mean(each):.1%}", ", ".join(f"{value:.1%}" for value in each)]


def unfamiliar(data: Path, workdir: Path, spec: str) -> Iterator[list[str]]:
    """Yields the share of each set that a run flags. Of its own set, the test split counts."""
    folders = {
        "UCF101": data / "ucf101",
        "Weizmann": data / "weizmann",
        "cricket clips": data / "cricket" / "clips",
        "falls": data / "falls" / "videos",
    }
    yield ["trained on", *folders]
    for name, keys in [("UCF101", {}), ("Weizmann", _PEOPLE)]:
        run = vidjax.load_run(train(spec, {"data.path": folders[name]} | keys, workdir)["run"])
        test = run.folder.read_dataset().split("test")
        shares = []
        for other, folder in folders.items():
            clips = test if other == name else run.clips_in(folder)
            answers = run.predict(clips[:: len(clips) // 50 + 1])
            shares.append(statistics.fmean(answer["unfamiliar"] for answer in answers))
        yield [name, *(f"{share:.0%}" for share in shares)]


def main() -> None:
    parts = {"choose": choose, "score": score, "unfamiliar": unfamiliar}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="has ucf101/, weizmann/, cricket/ and falls/")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--config", default="folder:small")
    args = parser.parse_args()
    for row in parts[args.part](args.data.absolute(), args.workdir.absolute(), args.config):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
