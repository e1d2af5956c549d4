"""Scoring a finished run again, on its test split or on other labelled data."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from vidjax import cache, plugins
from vidjax.config.loading import from_plain
from vidjax.data import layouts, splits, survey
from vidjax.data.builder import load_builder
from vidjax.data.examples import Example, LeftOut, loose
from vidjax.errors import UserError, bullets
from vidjax.evaluation import metrics, results
from vidjax.features.store import FeatureStore
from vidjax.runs.run import Run

log = logging.getLogger(__name__)


def evaluate(run: Run, data: str | None = None, out: Path | None = None) -> dict[str, Any]:
    """Returns the scores, and writes each example's prediction to the table `out` if given."""
    examples, left_out = (
        (_test_split(run), []) if data is None else _unseen(run, layouts.existing(data))
    )
    answers = run.score(examples)
    if out is not None:
        results.write_predictions(out, run, examples, answers)
    scores = metrics.summarize(examples, answers.probabilities, run.classes)
    scores |= metrics.summarize_estimates(examples, answers.estimates, run.quantity)
    return scores | {"left_out": list(map(dataclasses.asdict, left_out))}


def _test_split(run: Run) -> list[Example]:
    """Returns the test examples, having made sure that their features or files are at hand."""
    examples = run.folder.read_dataset().split("test")
    store, data = FeatureStore(run.extractor, run.sampler), from_plain(run.config).data

    def lost() -> list[str]:
        return [
            example.path
            for example, _ in store.missing(examples)
            if not os.path.isfile(example.path) or cache.file_digest(example.path) != example.digest
        ]

    # Only a bundled builder may run: a run folder must not be able to name code.
    if lost() and not data.path and data.builder in plugins.bundled("data_builders"):
        builder = load_builder(data.builder)
        builder.create_test_files(data)
        paths = {example.id: example.path for example in builder.list_examples(data).examples}
        again = [survey.with_digest(dataclasses.replace(e, path=paths[e.id])) for e in examples]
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


def _unseen(run: Run, path: Path) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples at `path` that are fair to score, and the others with the reason."""
    data = run.config["data"]
    listing = layouts.with_groups(
        layouts.discover(path, data["split"]), data["group_pattern"], strict=False
    )
    names = {loose(name): name for name in run.classes}
    if unknown := [label for label in listing.classes if loose(label) not in names]:
        raise UserError(
            f"{path} has classes that the run does not know:{bullets(unknown)}\n"
            f"The run's classes are:{bullets(run.classes)}"
        )
    renamed = [dataclasses.replace(e, label=names[loose(e.label)]) for e in listing.examples]
    readable, unreadable = survey.survey(renamed, run.sampler)
    readable, twins = splits.drop_leaks(readable)

    used = [example for example in run.folder.read_dataset().examples if example.split != "test"]
    digests = {example.digest: example for example in used}
    groups = {example.group for example in used if example.group}
    examples, seen = [], []
    for example in readable:
        if same := digests.get(example.digest):
            seen.append(
                LeftOut(example.path, f"the run trained on it, as {same.id} in {same.split}")
            )
        elif example.group in groups:
            seen.append(LeftOut(example.path, f"the run trained on its group, {example.group}"))
        else:
            examples.append(example)
    left_out = unreadable + twins + seen + listing.ignored
    if not examples:
        raise UserError(f"Nothing in {path} can be scored:{bullets(left_out)}")
    if left_out:
        log.warning("Left out:%s", bullets(left_out))
    return examples, left_out
