"""The outcomes of runs that are to be compared, where they are not simply the stored ones."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example, find_class
from vidjax.evaluation import held_out, outcomes, results
from vidjax.runs.folder import RunFolder
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run


class Tested(NamedTuple):
    dataset: Dataset
    outcomes: outcomes.Outcomes


def on_test_splits(folders: Mapping[str, RunFolder]) -> dict[str, Tested]:
    """A zero-shot run has no test split, and is scored on that of the first trained run."""
    trained = {
        name: Tested(folder.read_dataset(), outcomes.read(folder, "test"))
        for name, folder in folders.items()
        if not folder.read_words()
    }
    if not trained:
        raise UserError("Zero-shot runs have no test split. Give labelled data with --data PATH.")
    borrowed = next(iter(trained.values())).dataset
    return {
        name: trained.get(name) or _on_test_split_of(borrowed, load_run(folder.path))
        for name, folder in folders.items()
    }


def on_other_data(
    folders: Mapping[str, RunFolder], data: str | Path | Sequence[Example]
) -> dict[str, Tested]:
    """Scores every run on the examples that none of them has learnt from."""
    runs = {name: load_run(folder.path) for name, folder in folders.items()}
    tested = {}
    for name, run in runs.items():
        others = [other for other in runs.values() if other is not run]
        dataset = held_out.to_score([run, *others], held_out.OtherData(data), run.classes)
        tested[name] = _scored(run, dataset)
    return tested


def _on_test_split_of(dataset: Dataset, run: Run) -> Tested:
    where = f"{run.path} cannot be scored on the other run's test split"
    examples = [
        dataclasses.replace(example, label=find_class(example.label, run.classes, where))
        for example in dataset.split("test")
    ]
    return _scored(run, dataclasses.replace(dataset, classes=run.classes, examples=examples))


def _scored(run: Run, dataset: Dataset) -> Tested:
    """Goes by way of a table of predictions, so that it is judged just as stored ones are."""
    examples = dataset.split("test")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "predictions.csv")
        results.write_predictions(table, run.task, examples, run.score(examples))
        return Tested(dataset, outcomes.in_table(table, run.task.measure, dataset, "test"))
