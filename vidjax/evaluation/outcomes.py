"""What finished runs answered, from their stored predictions, and scores that pair or pool it."""

import collections
import csv
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example, normalize_label
from vidjax.data.splits import join_groups
from vidjax.runs.folder import RunFolder
from vidjax.tasks import measures
from vidjax.tasks.measures import Measure

_ROUNDING = 12  # decimals of a gap, beyond which a difference of two floats is noise


class Key(NamedTuple):
    """Names an example in any run, wherever its file lies and whatever it is called."""

    content: str
    target: str | float
    copy: int  # counts identical files


@dataclasses.dataclass(frozen=True)
class Outcome:
    example: Example
    measure: Measure
    truth: Float[np.ndarray, " columns"]
    answers: Float[np.ndarray, "runs columns"]
    row: Mapping[str, str]  # in the first run's table, without its probabilities


Outcomes = Mapping[Key, Outcome]


def measure_of(folder: RunFolder) -> Measure:
    """Returns what a finished run is scored by. That needs none of its plugins."""
    folder.read_manifest()
    if not folder.metrics.exists():
        raise UserError(f"{folder.path} is not finished. Repeat its command to finish it.")
    if folder.read_words():
        return measures.ACCURACY
    return measures.of(folder.read(folder.metrics)["test"])


def read(folder: RunFolder, split: str) -> dict[Key, Outcome]:
    """Returns a finished run's outcomes on its "test" or "validation" split."""
    table = folder.predictions if split == "test" else folder.validation
    return in_table(table, measure_of(folder), folder.read_dataset(), split)


def in_table(table: Path, measure: Measure, dataset: Dataset, split: str) -> dict[Key, Outcome]:
    """Returns the outcomes in a table of predictions for one split."""
    examples = dataset.split(split)
    try:
        with table.open(newline="", encoding="utf-8-sig") as file:
            by_id = {row["id"]: row for row in csv.DictReader(file)}  # A user may have sorted it.
        # Text that a spreadsheet would run is stored behind a quote.
        ids = [_as_stored(example.id) for example in examples]
        rows = [by_id.get(name) or by_id[f"'{name}"] for name in ids]
        answers = np.array([[measure.stored_answer(row, dataset.classes)] for row in rows])
    except FileNotFoundError as error:
        raise UserError(f"{table.parent} lacks its {table.name}.") from error
    except (KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise UserError(f"{table} is damaged: it is not the run's {split} split.") from error

    copies: collections.Counter[tuple[str, str | float]] = collections.Counter()
    truth, found = measure.truth(examples, dataset.classes), {}
    for n, example in enumerate(examples):
        target = example.target if example.is_plain_number else normalize_label(example.label)
        name = example.content, target
        row = {column: cell for column, cell in rows[n].items() if not str(column).startswith("p(")}
        found[Key(*name, copies[name])] = Outcome(example, measure, truth[n], answers[n], row)
        copies[name] += 1
    return found


def _as_stored(text: str) -> str:
    """A file's name may hold bytes that are not text, which a table has as question marks."""
    return text.encode(errors="replace").decode()


def pooled(runs: Sequence[Outcomes]) -> dict[Key, Outcome]:
    """Returns every example that any of some runs with the same classes scored, with all answers.

    The answers stay apart, since their mean would be an ensemble's, and score better than any run.
    """
    each = collections.defaultdict(list)
    for run in runs:
        for key, outcome in run.items():
            each[key].append(outcome)
    return {
        key: dataclasses.replace(own[0], answers=np.concatenate([one.answers for one in own]))
        for key, own in each.items()
    }


def groups_of(*runs: Outcomes) -> list[str]:
    """Returns a group for each example of the first run. What any run groups stays together."""
    keys = list(runs[0])
    return join_groups([run[key].example for run in runs for key in keys])[: len(keys)]


def score(outcomes: Outcomes, groups: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns the leading score, with a 95% interval over groups."""
    own = list(outcomes.values())
    measure = own[0].measure
    members, sizes = _numbered(groups or groups_of(outcomes))
    value, interval = measures.bootstrap(
        _statistic(own, members), sizes, measure.bounds, measure.draws
    )
    return {
        measure.key: value,
        f"{measure.key}_interval": interval,
        "count": len(own),
        "groups": len(sizes),
    }


def gap(outcomes: Outcomes, other: Outcomes, groups: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns one score minus the other, with a paired 95% interval over groups."""
    own = list(outcomes.values())
    members, sizes = _numbered(groups or groups_of(outcomes, other))
    first, second = _statistic(own, members), _statistic([other[key] for key in outcomes], members)
    value, interval = measures.bootstrap(
        lambda weights: first(weights) - second(weights), sizes, (-1, 1), own[0].measure.draws
    )
    return {"mean": round(value, _ROUNDING), "interval": interval}


def by_class(outcomes: Outcomes, classes: Sequence[str]) -> dict[str, Outcomes]:
    """Returns, for each class or tag that occurs, the part of the outcomes that scores it alone."""
    own = list(outcomes.values())
    parts = own[0].measure.parts(np.array([outcome.truth for outcome in own]))
    return {
        classes[number]: {
            key: dataclasses.replace(one, truth=one.truth[columns], answers=one.answers[:, columns])
            for (key, one), is_chosen in zip(outcomes.items(), rows, strict=True)
            if is_chosen
        }
        for number, (rows, columns) in parts.items()
    }


def _numbered(groups: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the number of each example's group, and the groups' sizes."""
    return np.unique(groups, return_inverse=True, return_counts=True)[1:]


def _statistic(outcomes: Sequence[Outcome], members: measures.Members) -> measures.Statistic:
    """An example counts once, however many runs answered it."""
    runs = np.array([len(outcome.answers) for outcome in outcomes])
    truth = np.repeat([outcome.truth for outcome in outcomes], runs, axis=0)
    answers = np.concatenate([outcome.answers for outcome in outcomes])
    shares = np.repeat(1 / runs, runs)
    return outcomes[0].measure.statistic(truth, answers, members.repeat(runs), shares)
