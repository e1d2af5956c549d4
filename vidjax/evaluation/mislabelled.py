"""Finding the training examples whose labels are probably wrong.

A model that has trained on a wrong label may repeat it. So each example is judged by a linear
probe that was fitted to other groups, and has seen neither the example nor its relatives.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vidjax.base import storage
from vidjax.data.examples import Example
from vidjax.data.splits import join_groups
from vidjax.evaluation import probe
from vidjax.tasks.measures import Measure


@dataclasses.dataclass(frozen=True)
class Suspect:
    example: Example
    suggestion: str  # what the probe answers
    doubt: float
    is_disputed: bool  # whether that answer plainly differs from the label


@dataclasses.dataclass(frozen=True)
class Review:
    suspects: list[Suspect]  # every example, with the most doubtful first
    score: float  # of the probes against the labels. Where it is low, their doubts say little.

    @property
    def disputed(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.is_disputed]


def review(
    measure: Measure, examples: Sequence[Example], classes: Sequence[str], features: probe.Vectors
) -> Review | None:
    """Returns None if the examples are all of one group."""
    truth = measure.truth(examples, classes)
    answers = probe.out_of_fold(measure.kind, features, truth, join_groups(examples))
    if answers is None:
        return None
    doubts, disputes = measure.doubts(truth, answers), measure.disputes(truth, answers)
    suspects = [
        Suspect(examples[n], measure.caption(answers[n], classes), doubts[n], bool(disputes[n]))
        for n in np.argsort(-doubts, kind="stable")
    ]
    return Review(suspects, measure.score(truth, answers))


def write(path: Path, found: Review) -> None:
    has_stretches = any(suspect.example.is_stretch for suspect in found.suspects)
    place = ["id", "path", "group", *(["start", "end"] if has_stretches else [])]
    rows: list[list[object]] = [[*place, "label", "suggestion", "doubt", "disputed"]]
    for suspect in found.suspects:
        example = suspect.example
        label = example.value if example.is_plain_number else example.label
        verdict = [suspect.suggestion, round(float(suspect.doubt), 6), int(suspect.is_disputed)]
        rows.append([*(getattr(example, field) for field in place), label, *verdict])
    storage.write_csv(path, rows)
