"""Scoring a finished run again, on its test split or on other labelled data."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vidjax.base import cache, plugins
from vidjax.base.errors import UserError, bullets
from vidjax.config.loading import from_plain
from vidjax.data import layouts, splits, survey, unseen
from vidjax.data.builder import load_builder
from vidjax.data.examples import Example, LeftOut, normalize_label
from vidjax.data.groups import with_groups
from vidjax.evaluation import metrics, results
from vidjax.features.store import FeatureStore
from vidjax.runs.ensemble import Ensemble, side_by_side
from vidjax.runs.run import Run

log = logging.getLogger(__name__)


def evaluate(
    ensembles: Sequence[Ensemble], data: str | None = None, out: Path | None = None
) -> dict[str, Any]:
    """Returns the scores, and writes each example's prediction to the table `out` if given."""
    known = [name for ensemble in ensembles for name in ensemble.classes]
    documents = []
    for number, ensemble in enumerate(ensembles, 1):
        first, *others = ensemble.runs
        if data is None:
            examples, left_out = _unseen(others, _test_split(first), [])
        else:
            examples, left_out = _unseen(ensemble.runs, *_listed(first, data, known))
        answers = ensemble.score(examples)
        if out is not None:
            table = out.with_stem(f"{out.stem}-{number}") if number > 1 else out
            results.write_predictions(table, ensemble, examples, answers)
        scores = metrics.summarize(examples, answers.probabilities, ensemble.classes)
        scores |= metrics.summarize_estimates(examples, answers.estimates, ensemble.quantity)
        documents.append(scores | {"left_out": list(map(dataclasses.asdict, left_out))})
    return side_by_side(ensembles, documents)


def _is_bundled(builder: str) -> bool:
    """Only a bundled builder may run: a run folder must not be able to name code."""
    return builder in plugins.bundled("data_builders")


def _test_split(run: Run) -> list[Example]:
    """Returns the test examples, having made sure that their features or files are at hand."""
    examples = run.folder.read_dataset().split("test")
    stores = [FeatureStore(run.extractor, view) for view in run.views]
    data = from_plain(run.config).data

    def lost() -> list[str]:
        return [
            example.path
            for example in {
                e.id: e for store in stores for e, _ in store.missing(examples)
            }.values()
            if not _is_at_hand(example)
        ]

    if lost() and not data.path and _is_bundled(data.builder):
        builder = load_builder(data.builder)
        builder.create_test_files(data)
        paths = {example.id: example.path for example in builder.list_examples(data).examples}
        moved = [dataclasses.replace(e, path=paths[e.id], digest="") for e in examples]
        again = list(map(survey.with_digest, moved))
        if any(new.digest != old.digest for new, old in zip(again, examples, strict=True)):
            log.warning(
                "The test videos were simulated again, and other hardware or another version "
                "rounds otherwise. The score may differ a little from the run's own."
            )
        examples = again
    if files := lost():
        raise UserError(
            "Files of the test split have moved or changed. "
            f"Say where the data is now with --data PATH.{bullets(files, 5)}"
        )
    return examples


def _listed(run: Run, data: str, known: Sequence[str]) -> tuple[list[Example], list[LeftOut]]:
    """Returns the readable examples of a run's classes, and the files left out."""
    path, settings = layouts.existing(data), from_plain(run.config).data
    builder = load_builder(settings.builder if _is_bundled(settings.builder) else "folder")
    found = builder.discover(path, settings)
    listing = with_groups(found, settings.group_pattern, strict=False)
    if unknown := [
        label
        for label in listing.classes
        if normalize_label(label) not in map(normalize_label, known)
    ]:
        raise UserError(
            f"{path} has classes that the run does not know:{bullets(unknown)}\n"
            f"The run's classes are:{bullets(known)}"
        )
    names = {normalize_label(name): name for name in run.classes}
    renamed = [
        dataclasses.replace(example, label=names[normalize_label(example.label)])
        for example in listing.examples
        if normalize_label(example.label) in names
    ]
    if not renamed:
        raise UserError(f"{path} has none of the classes of {run.folder.path}.")
    readable, unreadable = survey.survey(renamed, run.sampler)
    readable, copies = splits.drop_leaks(readable)
    return readable, unreadable + copies + listing.ignored


def _is_at_hand(example: Example) -> bool:
    return os.path.isfile(example.path) and cache.file_digest(example.path) == example.digest


def _unseen(
    runs: Sequence[Run], examples: Sequence[Example], left_out: list[LeftOut]
) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples that are fair to score `runs` on, and the others with the reason."""
    models = [
        unseen.Seen(
            run.folder.read_dataset(),
            run.config["data"]["near_duplicates"],
            tuned_on=run.extractor.weights.held_out_from("test"),
        )
        for run in runs
    ]
    fair = unseen.unseen(examples, models, [], left_out)
    return fair.examples, fair.dropped
