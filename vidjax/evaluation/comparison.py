"""Which of several runs is better, and whether the difference is real."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vidjax.base import outputs, storage
from vidjax.base.errors import UserError, bullets, check_type
from vidjax.base.paths import short_names
from vidjax.data.examples import Dataset, Example, natural, normalize_label
from vidjax.data.qualifications import qualifications
from vidjax.evaluation import outcomes, pages, rescoring
from vidjax.evaluation.outcomes import Key, Outcomes
from vidjax.runs import bundled
from vidjax.runs.display import in_notebook
from vidjax.runs.folder import RunFolder
from vidjax.runs.run import Run
from vidjax.tasks import measures

Data = str | Path | Sequence[Example] | None

MAX_RUNS = 20
_PAGE, _DISAGREEMENTS = "comparison.html", "disagreements.csv"


class Comparison(dict[str, Any]):
    """What `compare` found. It is a dict that a notebook shows as tables."""

    def _repr_html_(self) -> str:
        measure = measures.of([self["measure"]])
        tables = pages.render("comparison_scores.html", found=self, measure=measure, heading="h4")
        return in_notebook(tables)


def compare(
    runs: Sequence[Run | str | Path],
    out: str | Path | None = None,
    *,
    data: Data = None,
    overwrite: bool = False,
) -> Comparison:
    """Compares finished runs on the test examples that they share, from their stored predictions.

    Returns each run's score, the gap of each pair with a paired 95% interval over groups, in
    all and by class, and the examples on which the runs disagree.

    Args:
        runs: Two or more, each a Run or its folder.
        out: A folder for comparison.html and disagreements.csv.
        data: Other labelled data to score them on, as a path or as examples.
        overwrite: Replace files in `out` that vidjax did not write, or that have changed since.
    """
    check_type("runs", runs, list, tuple)
    check_type("out", out, str, os.PathLike, type(None))
    places = [run.path if isinstance(run, Run) else bundled.locate(run) for run in runs]
    folders = _by_name(list(map(RunFolder, places)))
    if out is None:
        return Comparison(_compare(folders, data), files={})
    with outputs.claim(out, "compare", [_PAGE, _DISAGREEMENTS], overwrite=overwrite) as writer:
        found = _compare(folders, data)
        measure = measures.of([found["measure"]])
        page = pages.render(
            "comparison.html", name="Comparison of runs", found=found, measure=measure
        )
        columns = ["id", "path", "group", "label"]
        rows = [[*map(one.get, columns), *one["predicted"]] for one in found["disagreements"]]
        header = [*columns, *(f"predicted by {name}" for name in folders)]
        files = {
            "report": writer.write(_PAGE, storage.write_text, page),
            "disagreements": writer.write(_DISAGREEMENTS, storage.write_csv, [header, *rows]),
        }
    return Comparison(found, files={kind: str(path) for kind, path in files.items()})


def _by_name(folders: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """Names each run by the part of its path that it does not share with all the others."""
    if not 2 <= len(folders) <= MAX_RUNS:
        raise UserError(f"Name from 2 to {MAX_RUNS} runs to compare, not {len(folders)}.")
    paths = [folder.path.resolve() for folder in folders]
    for path in paths:
        if paths.count(path) > 1:
            raise UserError(f"{path} is named twice.")
    return dict(zip(short_names(paths), folders, strict=True))


def _compare(folders: Mapping[str, RunFolder], data: Data) -> dict[str, Any]:
    measure = _shared_measure(folders)
    classes = {name: folder.read_manifest()["classes"] for name, folder in folders.items()}
    if data is None:
        scored = rescoring.on_test_splits(folders)
    else:
        scored = rescoring.on_other_data(folders, data)
    datasets = {name: one.dataset for name, one in scored.items()}
    tested = {name: one.outcomes for name, one in scored.items()}
    first, *others = tested.values()
    keys = [key for key in first if all(key in other for other in others)]
    sizes = [f"{name} has {len(own)}" for name, own in tested.items()]
    if not keys:
        raise UserError(
            "These runs have no test example in common, so their scores cannot be paired. Train "
            f"them on the same data with the same data.seed and data.fold.{bullets(sizes)}"
        )
    notes = []
    if any(len(own) > len(keys) for own in tested.values()):
        notes.append(
            f"The test splits differ: {', '.join(sizes)}. Only the {len(keys)} examples that all "
            "have, with the same label, are compared, so the scores may not be the runs' own."
        )
    shared = {name: _only(own, keys) for name, own in tested.items()}
    groups = dict(zip(keys, outcomes.groups_of(*shared.values()), strict=True))
    return {
        "measure": measure.key,
        "count": len(keys),
        "groups": len(set(groups.values())),
        "runs": [
            {
                "name": name,
                "path": str(folders[name].path),
                "test_count": len(tested[name]),
                **outcomes.score(own, list(groups.values())),
            }
            for name, own in shared.items()
        ],
        "gaps": [
            _gap(name, other, shared, classes, groups)
            for other, name in itertools.combinations(shared, 2)
        ],
        "disagreements": _disagreements(list(shared.values())),
        "qualifications": notes + _qualifications(datasets, shared),
    }


def _shared_measure(folders: Mapping[str, RunFolder]) -> measures.Measure:
    each = {name: outcomes.measure_of(folder) for name, folder in folders.items()}
    first, *others = set(each.values())
    if others:
        scores = [f"{name} is scored by its {measure.title}" for name, measure in each.items()]
        raise UserError(
            f"These runs have different tasks, so no score compares them.{bullets(scores)}"
        )
    return first


def _only(own: Outcomes, keys: Sequence[Key]) -> Outcomes:
    return {key: own[key] for key in keys}


def _gap(
    name: str,
    other: str,
    runs: Mapping[str, Outcomes],
    classes: Mapping[str, Sequence[str]],
    groups: Mapping[Key, str],
) -> dict[str, Any]:
    def between(own: Outcomes, others: Outcomes) -> dict[str, Any]:
        return outcomes.gap(own, others, [groups[key] for key in own])

    overall = between(runs[name], runs[other])
    low, high = overall["interval"]
    better = name if low > 0 else other if high < 0 else None
    own_parts, other_parts = (outcomes.by_class(runs[run], classes[run]) for run in (name, other))
    own_parts = {normalize_label(label): part for label, part in own_parts.items()}
    by_class = {
        label: between(own_parts[normalize_label(label)], other_parts[label])
        | {"count": sum(label in outcome.example.labels for outcome in runs[other].values())}
        for label in sorted(other_parts, key=lambda label: natural(normalize_label(label)))
    }
    return {
        "run": name,
        "other": other,
        **overall,
        "count": len(groups),
        "better": better,
        "classes": by_class,
    }


def _disagreements(runs: Sequence[Outcomes]) -> list[dict[str, Any]]:
    found = []
    for key, outcome in runs[0].items():
        example, measure, rows = outcome.example, outcome.measure, [run[key].row for run in runs]
        if measure.disagree(rows):
            place = {field: getattr(example, field) for field in ("id", "path", "group")}
            label = example.value if example.is_plain_number else example.label
            found.append(
                place | {"label": label, "predicted": list(map(measure.stored_label, rows))}
            )
    return found


def _qualifications(datasets: Mapping[str, Dataset], shared: Mapping[str, Outcomes]) -> list[str]:
    """Returns what qualifies the scores, with the runs' names where it does not hold for all."""
    holds_for: dict[str, list[str]] = {}
    for name, dataset in datasets.items():
        examples = [outcome.example for outcome in shared[name].values()]
        for sentence in qualifications(dataset, examples):
            holds_for.setdefault(sentence, []).append(name)
    sentences = [
        sentence if len(names) == len(datasets) else f"{', '.join(names)}: {sentence}"
        for sentence, names in holds_for.items()
    ]
    if len({frozenset(map(normalize_label, one.classes)) for one in datasets.values()}) > 1:
        sentences.append("The runs choose among different classes, which is easier with fewer.")
    return sentences
