"""Scoring a trained run once, and writing its results."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.base import storage
from vidjax.data import unseen
from vidjax.data.examples import Dataset, Example
from vidjax.data.qualifications import are_independent, qualifications
from vidjax.evaluation import baselines, report
from vidjax.evaluation.probe import RunProbe
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions, Task


def write_results(
    run: Run, dataset: Dataset, history: Sequence[Mapping[str, float]], best_epoch: int
) -> None:
    """Writes the tables and the report, and last of all metrics.json."""
    folder, train, test = run.folder, dataset.split("train"), dataset.split("test")
    results: dict[str, Any] = {}
    for split, table in [("validation", folder.validation), ("test", folder.predictions)]:
        examples = dataset.split(split)
        predictions = run.score(examples)
        results[split] = qualified_metrics(run.task, predictions, examples, dataset)
        write_predictions(table, run.task, examples, predictions)
    results |= _score_other_domain(run, dataset)
    results |= {
        "baselines": {
            "majority": baselines.majority(train, test),
            "nearest_thumbnail": baselines.nearest_thumbnail(dataset, run.sampler),
            **_probe_scores(run, dataset),
        },
        "best_epoch": best_epoch,
        "temperature": float(run.calibration.get("temperature", 1)),
        "leaky": dataset.leaky,
        "train": {"count": len(train)},
    }
    for kind, files in [("unreadable", dataset.unreadable), ("dropped", dataset.dropped)]:
        results[kind] = {"count": len(files), "files": list(map(dataclasses.asdict, files))}
    unseen.save_descriptors(folder.descriptors, dataset)
    storage.write_text(folder.report, report.render(run, results, history, dataset, predictions))
    storage.write_json(folder.metrics, results)


def qualified_metrics(
    task: Task, predictions: Predictions, examples: Sequence[Example], dataset: Dataset
) -> dict[str, Any]:
    """Returns the task's metrics, with what a reader must know beside them."""
    return task.metrics(predictions, examples) | {
        "groups_are_independent": are_independent(dataset, examples),
        "qualifications": qualifications(dataset, examples),
    }


def _score_other_domain(run: Run, dataset: Dataset) -> dict[str, Any]:
    """Writes the predictions for an adaptation's target, and scores those that have labels."""
    if not dataset.target:
        return {}
    write_predictions(run.folder.target, run.task, dataset.target, run.score(dataset.target))
    labelled = _scored_target(run, dataset)
    if not labelled:
        return {}
    runs = {"target": run, "target_unadapted": load_run(run.folder.unadapted)}
    return {
        name: qualified_metrics(run.task, one.score(labelled), labelled, dataset)
        for name, one in runs.items()
    }


def _scored_target(run: Run, dataset: Dataset) -> list[Example]:
    tuned_on = run.spec.weights.held_out_from("test")
    return [e for e in dataset.target if e.label and not e.fingerprints & tuned_on]


def _probe_scores(run: Run, dataset: Dataset) -> dict[str, float | None]:
    """A run without pretrained features has no probe, and so scores of None."""
    probe = RunProbe.of(run, dataset, "class")
    splits = {
        "linear_probe": dataset.split("test"),
        "linear_probe_target": _scored_target(run, dataset),
    }
    return {name: probe and probe.score(examples) for name, examples in splits.items() if examples}


def write_predictions(
    path: Path, task: Task, examples: Sequence[Example], predictions: Predictions
) -> None:
    probabilities = predictions["probabilities"]
    predicted = [task.classes[number] for number in probabilities.argmax(axis=1)]
    columns: dict[str, Sequence[Any]] = {
        name: [getattr(example, name) for example in examples]
        for name in ("id", "path", "group", "label")
    }
    columns["predicted"] = predicted
    columns["correct"] = [
        int(guess == example.label) if example.label else ""
        for guess, example in zip(predicted, examples, strict=True)
    ]
    for number, name in enumerate(task.classes):
        columns[f"p({name})"] = list(probabilities[:, number])
    columns |= task.columns(predictions, examples)
    if any(example.is_stretch for example in examples):
        columns |= {side: [getattr(e, side) for e in examples] for side in ("start", "end")}
    storage.write_csv(path, [list(columns), *zip(*columns.values(), strict=True)])
