"""What finished runs got right, from their stored predictions, and scores that pair or pool it."""

import collections
import csv
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vidjax.base.errors import UserError
from vidjax.data.examples import Example, normalize_label
from vidjax.data.splits import join_groups
from vidjax.runs.folder import RunFolder
from vidjax.tasks import metrics


class Key(NamedTuple):
    """Names an example in any run, wherever its file lies and whatever it is called."""

    content: str
    label: str
    copy: int  # counts identical files


@dataclasses.dataclass(frozen=True)
class Outcome:
    example: Example
    correct: float  # 0 or 1; or for several runs, the share that were right
    predicted: str = ""  # by a single run


Outcomes = Mapping[Key, Outcome]


def read(folder: RunFolder, split: str) -> dict[Key, Outcome]:
    """Returns a finished run's outcomes on its "test" or "validation" split."""
    folder.read_manifest()
    if not folder.metrics.exists():
        raise UserError(f"{folder.path} is not finished. Repeat its command to finish it.")
    dataset = folder.read_dataset()
    examples = dataset.split(split)
    table = folder.predictions if split == "test" else folder.validation
    # Text that a spreadsheet would run is stored behind a quote.
    classes = {f"'{name}": name for name in dataset.classes} | {n: n for n in dataset.classes}
    try:
        with table.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        # By id, since a user may have sorted the table.
        guesses = {row["id"]: classes[row["predicted"]] for row in rows}
        ids = [_as_stored(example.id) for example in examples]
        predicted = [guesses.get(name) or guesses[f"'{name}"] for name in ids]
    except FileNotFoundError as error:
        raise UserError(f"{folder.path} lacks its {table.name}.") from error
    except (KeyError, ValueError, csv.Error) as error:
        raise UserError(f"{table} is damaged: it is not the run's {split} split.") from error

    copies: collections.Counter[tuple[str, str]] = collections.Counter()
    found = {}
    for example, guess in zip(examples, predicted, strict=True):
        name = example.content, normalize_label(example.label)
        found[Key(*name, copies[name])] = Outcome(example, float(guess == example.label), guess)
        copies[name] += 1
    return found


def _as_stored(text: str) -> str:
    """A file's name may hold bytes that are not text, which a table has as question marks."""
    return text.encode(errors="replace").decode()


def pooled(runs: Sequence[Outcomes]) -> dict[Key, Outcome]:
    """Returns every example that any run scored, with the mean of the runs that did."""
    each = collections.defaultdict(list)
    for run in runs:
        for key, outcome in run.items():
            each[key].append(outcome)
    return {
        key: Outcome(own[0].example, statistics.fmean(outcome.correct for outcome in own))
        for key, own in each.items()
    }


def groups_of(*runs: Outcomes) -> list[str]:
    """Returns a group for each example of the first run. What any run groups stays together."""
    keys = list(runs[0])
    return join_groups([run[key].example for run in runs for key in keys])[: len(keys)]


def score(outcomes: Outcomes, groups: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns the accuracy, with a 95% interval over groups."""
    groups = groups or groups_of(outcomes)
    correct = np.array([outcome.correct for outcome in outcomes.values()])
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": metrics.mean_interval(correct, groups),
        "count": len(correct),
        "groups": len(set(groups)),
    }


def gap(outcomes: Outcomes, other: Outcomes, groups: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns one accuracy minus the other, with a paired 95% interval over groups."""
    gaps = np.array([outcome.correct - other[key].correct for key, outcome in outcomes.items()])
    interval = metrics.mean_interval(gaps, groups or groups_of(outcomes, other), (-1, 1))
    return {"mean": float(gaps.mean()), "interval": interval}
