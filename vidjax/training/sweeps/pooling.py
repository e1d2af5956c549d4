"""One score from folds whose test splits rotate.

Any fold's validation examples are test examples in another. So no setting is chosen over all the
folds: each fold chooses on its own validation split, and its test split scores that choice.
"""

import collections
import dataclasses
import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.data.qualifications import qualifications
from vidjax.evaluation import outcomes
from vidjax.runs.folder import RunFolder
from vidjax.tasks.measures import Measure
from vidjax.training.sweeps import depth
from vidjax.training.sweeps.plan import Trial, setting_name

Rows = Mapping[str, Mapping[str, Any]]  # those of results.csv, by trial
TestSplits = dict[int, frozenset[outcomes.Key]]  # by fold


@dataclasses.dataclass(frozen=True)
class Fold:
    """A setting's finished trials in one fold, averaged over their seeds."""

    folder: RunFolder  # of one of them
    test: outcomes.Outcomes
    merit: tuple[float, float]  # the validation score, and for ties the negated validation loss


@dataclasses.dataclass(frozen=True)
class Setting:
    name: str
    folds: dict[int, Fold]
    is_complete: bool  # It has finished every fold of its data.

    @property
    def test_splits(self) -> TestSplits:
        return {number: frozenset(fold.test) for number, fold in self.folds.items()}


def pool(workdir: Path, trials: Sequence[Trial], rows: Rows) -> list[dict[str, Any]]:
    """Returns a pooled score for each data set on which a setting has finished every fold."""
    by_setting = collections.defaultdict(list)
    planned_folds = collections.defaultdict(set)
    for trial in trials:
        by_setting[json.dumps(trial.setting)].append(trial)
        planned_folds[_apart_from_depth(trial)].add(trial.fold)
    settings = []
    for own in by_setting.values():
        folds = _finished_folds(workdir, own, rows)
        is_complete = folds.keys() == planned_folds[_apart_from_depth(own[0])]
        settings.append(Setting(setting_name(own[0].setting), folds, is_complete))

    data_sets: list[TestSplits] = []
    for setting in settings:
        if setting.is_complete and setting.test_splits not in data_sets:
            data_sets.append(setting.test_splits)
    return [
        _nested([s for s in settings if s.folds and s.test_splits.items() <= splits.items()])
        for splits in data_sets
    ]


def _apart_from_depth(trial: Trial) -> str:
    """A depth search plans a level only for the folds that call for it."""
    return json.dumps({key: value for key, value in trial.setting.items() if key != depth.KEY})


def _finished_folds(workdir: Path, trials: Sequence[Trial], rows: Rows) -> dict[int, Fold]:
    by_fold = collections.defaultdict(list)
    for trial in trials:
        if not rows[trial.name]["error"]:
            by_fold[trial.fold].append(trial.name)
    folds = {}
    for number, names in sorted(by_fold.items()):
        folders = [RunFolder(workdir / name) for name in names]
        test = outcomes.pooled([outcomes.read(folder, "test") for folder in folders])
        key = outcomes.measure_of(folders[0]).key
        score = statistics.fmean(rows[name][f"validation_{key}"] for name in names)
        loss = statistics.fmean(rows[name]["validation_loss"] for name in names)
        folds[number] = Fold(folders[0], test, (score, -loss))
    return folds


def _nested(settings: Sequence[Setting]) -> dict[str, Any]:
    """Scores settings that share their test splits, and the choice that each fold makes of them."""
    first = next(setting for setting in settings if setting.is_complete)
    chosen = {number: _best(settings, number) for number in first.folds}
    chosen_folds = [setting.folds[number] for number, setting in chosen.items()]
    reference = _pooled_test(first)
    described = []
    for setting in settings:
        votes = sum(one is setting for one in chosen.values())
        entry: dict[str, Any] = {"name": setting.name, "chosen_by": votes}
        if setting.is_complete:
            test = _pooled_test(setting)
            entry |= outcomes.score(test)
            entry["gap"] = None if setting is first else outcomes.gap(test, reference)
        described.append(entry)
    return {
        **outcomes.score(outcomes.pooled([fold.test for fold in chosen_folds])),
        "folds": len(chosen),
        "chosen": [setting.name for setting in chosen.values()],
        "settings": described,
        "qualifications": _qualifications(chosen_folds),
    }


def _best(settings: Sequence[Setting], fold: int) -> Setting:
    candidates = [setting for setting in settings if fold in setting.folds]
    return max(candidates, key=lambda setting: setting.folds[fold].merit)


def _pooled_test(setting: Setting) -> outcomes.Outcomes:
    return outcomes.pooled([fold.test for fold in setting.folds.values()])


def _qualifications(folds: Sequence[Fold]) -> list[str]:
    datasets = [fold.folder.read_dataset() for fold in folds]
    tested = [example for dataset in datasets for example in dataset.split("test")]
    same_scene = [
        name
        for dataset in datasets
        for name in {example.id for example in dataset.split("test")} & set(dataset.same_scene)
    ]
    whole = dataclasses.replace(datasets[0], examples=tested, same_scene=same_scene)
    return qualifications(whole, tested)


def table(pooled: Sequence[Mapping[str, Any]], measure: Measure) -> list[list[object]]:
    """Returns the rows of pooled.csv."""

    def row(name: str, score: Mapping[str, Any]) -> list[object]:
        low, high = score[f"{measure.key}_interval"]
        gap = score.get("gap")
        gap_cells = [gap["mean"], *gap["interval"]] if gap else [None] * 3
        return [name, score[measure.key], low, high, score["count"], score["groups"], *gap_cells]

    rows: list[list[object]] = [
        ["setting", measure.key, "low", "high", "count", "groups", "gap", "gap_low", "gap_high"]
    ]
    for one in pooled:
        if len(one["settings"]) > 1:
            rows.append(row("chosen in each fold", one))
        rows += [row(s["name"], s) for s in one["settings"] if measure.key in s]
    return rows
