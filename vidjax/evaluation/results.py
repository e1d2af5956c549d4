"""Scoring a trained run once, and writing its results."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vidjax.base import storage
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import baselines, metrics, report
from vidjax.runs.ensemble import Ensemble
from vidjax.runs.run import Answers, Run, load_run


def write_results(
    run: Run, dataset: Dataset, history: list[dict[str, float]], best_epoch: int
) -> None:
    train, test = dataset.split("train"), dataset.split("test")
    results: dict[str, Any] = {}
    for split, table in [("validation", run.folder.validation), ("test", run.folder.predictions)]:
        answers = run.score(examples := dataset.split(split))
        results[split] = metrics.summarize(examples, answers.probabilities, run.classes)
        results[split] |= metrics.summarize_estimates(examples, answers.estimates, run.quantity)
        write_predictions(table, run, examples, answers)
    if dataset.target:
        write_predictions(run.folder.target, run, dataset.target, run.score(dataset.target))
    tuned_on = run.extractor.weights.held_out_from("test")
    if labelled := [e for e in dataset.target if e.label and not e.fingerprints & tuned_on]:
        for name, one in [("target", run), ("target_unadapted", load_run(run.folder.unadapted))]:
            results[name] = metrics.summarize(
                labelled, one.score(labelled).probabilities, run.classes
            )
    results |= {
        "baselines": {
            "majority": baselines.majority(train, test),
            "nearest_thumbnail": baselines.nearest_thumbnail(train, test, run.sampler),
        },
        "best_epoch": best_epoch,
        "temperature": run.temperature,
        "leaky": dataset.leaky,
        "train": {"count": len(train)},
        **{
            kind: {"count": len(files), "files": list(map(dataclasses.asdict, files))}
            for kind, files in [("unreadable", dataset.unreadable), ("dropped", dataset.dropped)]
        },
    }
    storage.write_text(run.folder.report, report.render(run, results, history, test, answers))
    storage.write_json(run.folder.metrics, results)


def write_predictions(
    path: Path, run: Run | Ensemble, examples: Sequence[Example], answers: Answers
) -> None:
    header: list[object] = ["id", "path", "group", "label", "predicted", "correct"]
    header += [f"p({name})" for name in run.classes]
    rows: list[list[object]] = []
    for example, row in zip(examples, answers.probabilities, strict=True):
        predicted = run.classes[row.argmax()]
        facts = [example.id, example.path, example.group, example.label]
        correct = int(predicted == example.label) if example.label else ""
        rows.append([*facts, predicted, correct, *row])
    if run.quantity is not None and answers.estimates is not None:
        header += [run.quantity.name, "estimate", "low", "high", "novelty"]
        for cells, example, *numbers in zip(rows, examples, *answers.estimates, strict=True):
            cells.extend([example.parameters.get(run.quantity.name, ""), *numbers])
    storage.write_csv(path, [header, *rows])
