"""Scoring a trained run once, and writing its results."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.base import storage
from vidjax.data import unseen
from vidjax.data.examples import Dataset, Example
from vidjax.data.qualifications import are_independent, qualifications
from vidjax.evaluation import baselines, mislabelled, report
from vidjax.evaluation.probe import RunProbe, averaged
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions, Task


def write_results(
    run: Run, dataset: Dataset, history: Sequence[Mapping[str, float]], best_epoch: int
) -> None:
    """Writes the tables and the report, and last of all metrics.json."""
    folder, train = run.folder, dataset.split("train")
    results: dict[str, Any] = {}
    for split, table in [("validation", folder.validation), ("test", folder.predictions)]:
        examples = dataset.split(split)
        predictions = run.score(examples)
        results[split] = qualified_metrics(run.task, predictions, examples, dataset)
        write_predictions(table, run.task, examples, predictions)
    results |= _score_other_domain(run, dataset)
    probe = RunProbe.of(run, dataset)
    review = _review_labels(run, dataset, probe)
    results |= {
        "baselines": {
            **baselines.scores(run.task.measure, dataset, run.sampler),
            **_probe_scores(run, dataset, probe),
        },
        "mislabelled": review and {"count": len(review.disputed), "probe_score": review.score},
        "best_epoch": best_epoch,
        "temperature": float(run.calibration.get("temperature", 1)),
        "leaky": dataset.leaky,
        "train": {"count": len(train)},
    }
    for kind, files in [("unreadable", dataset.unreadable), ("dropped", dataset.dropped)]:
        results[kind] = {"count": len(files), "files": list(map(dataclasses.asdict, files))}
    unseen.save_descriptors(folder.descriptors, dataset)
    page = report.render(run, results, history, dataset, predictions, review)
    storage.write_text(folder.report, page)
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
    return [e for e in dataset.target if e.is_labelled and not e.fingerprints & tuned_on]


def _review_labels(run: Run, dataset: Dataset, probe: RunProbe | None) -> mislabelled.Review | None:
    """Writes mislabelled.csv, if there are pretrained features and no builder made the labels."""
    if probe is None or dataset.generated:
        return None
    train = dataset.split("train")
    review = mislabelled.review(run.task.measure, train, run.classes, averaged(probe.store, train))
    if review is not None:
        mislabelled.write(run.folder.mislabelled, review)
    return review


def _probe_scores(run: Run, dataset: Dataset, probe: RunProbe | None) -> dict[str, float | None]:
    """A run without pretrained features has no probe, and so scores of None."""
    splits = {
        "linear_probe": dataset.split("test"),
        "linear_probe_target": _scored_target(run, dataset),
    }
    return {
        name: probe.score(examples) if probe else None
        for name, examples in splits.items()
        if examples
    }


def write_predictions(
    path: Path, task: Task, examples: Sequence[Example], predictions: Predictions
) -> None:
    columns: dict[str, Sequence[Any]] = {
        name: [getattr(example, name) for example in examples] for name in ("id", "path", "group")
    }
    columns |= task.table(predictions, examples)
    if any(example.is_stretch for example in examples):
        columns |= {side: [getattr(e, side) for e in examples] for side in ("start", "end")}
    storage.write_csv(path, [list(columns), *zip(*columns.values(), strict=True)])
