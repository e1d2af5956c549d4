"""Several runs at once: averaged where they have the same classes, and else side by side."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.base import progress
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data.examples import Example, normalize_label
from vidjax.runs import novelty
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.tasks import Task
from vidjax.tasks.base import Predictions

Probabilities = Float[np.ndarray, "... classes"]
Runs = Run | str | Path | Sequence[Run | str | Path]


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Runs with the same classes or tags, which have the first one's order and spelling."""

    runs: Sequence[Run]

    @property
    def classes(self) -> list[str]:
        return self.runs[0].classes

    @property
    def task(self) -> Task:
        return self.runs[0].task if len(self.runs) == 1 else self._averaged[0]

    @property
    def _averaged(self) -> tuple[Task, tuple[str, ...]]:
        averaged = self.runs[0].task.averaged()
        assert averaged is not None  # Other runs stand alone.
        return averaged

    def average(self, each: Iterable[Probabilities]) -> Probabilities:
        """Returns the mean of the runs' probabilities, given in their own orders of classes."""
        aligned = []
        for run, probabilities in zip(self.runs, each, strict=True):
            own_order = list(map(normalize_label, run.classes))
            columns = [own_order.index(normalize_label(name)) for name in self.classes]
            aligned.append(probabilities[..., columns])
        return np.mean(aligned, axis=0)

    def join(self, each: Sequence[Predictions]) -> Predictions:
        if len(each) == 1:
            return each[0]
        joined = {name: self.average(one[name] for one in each) for name in self._averaged[1]}
        novelties = [one["novelty"] for one in each if "novelty" in one]
        return joined | ({"novelty": np.mean(novelties, axis=0)} if novelties else {})

    def score(self, examples: Sequence[Example]) -> Predictions:
        return self.join([run.score(examples) for run in self.runs])


def load_ensembles(runs: Runs) -> list[Ensemble]:
    """Opens one run or several, each a Run or its path."""
    alike = collections.defaultdict(list)
    for run in map(load_run, runs if isinstance(runs, list | tuple) else [runs]):  # type: ignore[arg-type]
        question = run.task.measure, frozenset(map(normalize_label, run.classes))
        alike[question if run.task.averaged() else run].append(run)
    if not alike:
        raise UserError("Name at least one run.")
    return list(map(Ensemble, alike.values()))


def side_by_side(ensembles: Sequence[Ensemble], documents: Sequence[Any]) -> dict[str, Any]:
    """Returns the first document, with all of them under `side_by_side` if there are several."""
    if len(ensembles) == 1:
        return dict(documents[0])
    every = [
        {"runs": [str(run.path) for run in ensemble.runs], **document}
        for ensemble, document in zip(ensembles, documents, strict=True)
    ]
    return {**documents[0], "side_by_side": every}


def predict(
    ensembles: Sequence[Ensemble], files: Sequence[str]
) -> tuple[Iterator[dict[str, Any]], list[UnreadableFileError]]:
    """Returns a document for each file that every run can read, and an error for each other."""
    found: dict[tuple[Run, str], Predictions] = {}
    failures: dict[str, UnreadableFileError] = {}
    for run in (run for ensemble in ensembles for run in ensemble.runs):
        results = progress.bar(run.outputs(files), "Predicting", "file", total=len(files))
        for result, file in zip(results, files, strict=True):
            if isinstance(result, UnreadableFileError):
                failures[file] = result
            else:
                found[run, file] = run.predictions(result)

    def describe(ensemble: Ensemble, file: str) -> dict[str, Any]:
        predictions = ensemble.join([found[run, file] for run in ensemble.runs])
        return {"path": file, **novelty.described(ensemble.task, predictions, 0)}

    # A document takes many times the memory of its arrays, so each is made when it is wanted.
    documents = (
        side_by_side(ensembles, [describe(ensemble, file) for ensemble in ensembles])
        for file in files
        if file not in failures
    )
    return documents, list(failures.values())
