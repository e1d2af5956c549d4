"""Scoring a trained run once, and writing its results."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax import storage
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import baselines, metrics, report
from vidjax.runs.run import Run


def write_results(
    run: Run, dataset: Dataset, history: list[dict[str, float]], best_epoch: int
) -> None:
    train, test = dataset.split("train"), dataset.split("test")
    results: dict[str, Any] = {}
    for split, table in [("validation", run.folder.validation), ("test", run.folder.predictions)]:
        probabilities = run.score(examples := dataset.split(split))
        results[split] = metrics.summarize(examples, probabilities, run.classes)
        write_predictions(table, examples, probabilities, run.classes)
    results |= {
        "baselines": {
            "majority": baselines.majority(train, test),
            "nearest_thumbnail": baselines.nearest_thumbnail(train, test, run.sampler),
        },
        "best_epoch": best_epoch,
        "train": {"count": len(train)},
        **{
            kind: {"count": len(files), "files": list(map(dataclasses.asdict, files))}
            for kind, files in [("unreadable", dataset.unreadable), ("dropped", dataset.dropped)]
        },
    }
    storage.write_text(run.folder.report, report.render(run, results, history, test, probabilities))
    storage.write_json(run.folder.metrics, results)


def write_predictions(
    path: Path,
    examples: Sequence[Example],
    probabilities: Float[np.ndarray, "examples classes"],
    classes: Sequence[str],
) -> None:
    rows: list[list[object]] = [
        [
            "id",
            "path",
            "group",
            "label",
            "predicted",
            "correct",
            *(f"p({name})" for name in classes),
        ]
    ]
    for example, row in zip(examples, probabilities, strict=True):
        predicted = classes[row.argmax()]
        facts = [example.id, example.path, example.group, example.label]
        rows.append([*facts, predicted, int(predicted == example.label), *row])
    storage.write_csv(path, rows)
