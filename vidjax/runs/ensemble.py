"""Several runs at once: averaged where they have the same classes, and else side by side."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vidjax.base import progress
from vidjax.base.errors import UnreadableFileError
from vidjax.data.examples import Example, normalize_label
from vidjax.data.quantity import Quantity
from vidjax.runs.run import Answers, Prediction, Run, load_run

Probabilities = Float[np.ndarray, "... classes"]


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Runs with the same classes, which have the first one's order and spelling."""

    runs: Sequence[Run]

    @property
    def classes(self) -> list[str]:
        return self.runs[0].classes

    @property
    def quantity(self) -> Quantity | None:
        """Intervals are calibrated for one run, so an average has none."""
        return self.runs[0].quantity if len(self.runs) == 1 else None

    def average(self, each: Iterable[Probabilities]) -> Probabilities:
        """Returns the mean of the runs' probabilities, given in their own orders of classes."""
        aligned = [
            values[
                ...,
                [
                    list(map(normalize_label, run.classes)).index(normalize_label(c))
                    for c in self.classes
                ],
            ]
            for run, values in zip(self.runs, each, strict=True)
        ]
        return np.mean(aligned, axis=0)

    def score(self, examples: Sequence[Example]) -> Answers:
        answers = [run.score(examples) for run in self.runs]
        estimates = answers[0].estimates if self.quantity else None
        return Answers(self.average(answer.probabilities for answer in answers), estimates)

    def join(self, each: Sequence[Prediction]) -> Prediction:
        if len(each) == 1:
            return each[0]
        row = self.average(np.array(list(one["probabilities"].values())) for one in each)
        return Prediction(
            path=each[0]["path"],
            label=self.classes[row.argmax()],
            probabilities=dict(zip(self.classes, row.tolist(), strict=True)),
        )


def load_ensembles(paths: Iterable[str | Path]) -> list[Ensemble]:
    alike = collections.defaultdict(list)
    for run in map(load_run, paths):
        alike[frozenset(map(normalize_label, run.classes))].append(run)
    return list(map(Ensemble, alike.values()))


def side_by_side(ensembles: Sequence[Ensemble], documents: Sequence[Any]) -> dict[str, Any]:
    """Returns the first document, with all of them under `side_by_side` if there are several."""
    every = [
        {"runs": [str(run.folder.path) for run in ensemble.runs], **document}
        for ensemble, document in zip(ensembles, documents, strict=True)
    ]
    return dict(documents[0]) | ({"side_by_side": every} if len(every) > 1 else {})


def predict(
    ensembles: Sequence[Ensemble], files: Sequence[str]
) -> tuple[list[dict[str, Any]], list[UnreadableFileError]]:
    """Returns a document for each file that every run can read, and an error for each other."""
    found: dict[tuple[Run, str], Prediction] = {}
    failures: dict[str, UnreadableFileError] = {}
    for run in (runs := [run for ensemble in ensembles for run in ensemble.runs]):
        for result in progress.bar(run.predict_all(files), "Predicting", "file", total=len(files)):
            if isinstance(result, UnreadableFileError):
                failures[result.path] = result
            else:
                found[run, result["path"]] = result
    documents = [
        side_by_side(ensembles, [e.join([found[run, file] for run in e.runs]) for e in ensembles])
        for file in files
        if all((run, file) in found for run in runs)
    ]
    return documents, list(failures.values())
