"""Reading the table that `vidjax annotate --truth` scores against."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError, bullets
from vidjax.data import layouts, numbers, segments, timelines
from vidjax.data.events import Row
from vidjax.data.examples import Example
from vidjax.evaluation.timelines import truth
from vidjax.evaluation.timelines.tracks import task_of
from vidjax.evaluation.timelines.truth import Truth
from vidjax.runs.ensemble import Ensemble
from vidjax.video import source
from vidjax.video.footage import Footage


def read(
    table: Path,
    footage: Footage,
    ensembles: Sequence[Ensemble],
    background: str | None,
    columns: Sequence[str],
) -> list[Truth | None]:
    """Returns the truth for each set of runs, or None where the table is not about its classes."""
    truths: list[Truth | None] = []
    for ensemble in ensembles:
        data, task = ensemble.runs[0].config["data"], task_of(ensemble)
        is_training_table = data["path"] and table.absolute().is_relative_to(data["path"])
        own_columns = columns or (data["columns"] if is_training_table else ())
        examples = _examples(table, footage, layouts.Options(columns=tuple(own_columns), task=task))
        renaming = timelines.Renaming(data["rename"], data["drop"], data["classes"])
        rows = renaming.of_rows(list(map(timelines.row_of, examples)), task == "tags")
        own_background = truth.background_of(ensemble, background)
        if not _are_about(rows, ensemble, own_background):
            truths.append(None)
            continue
        known = truth.of(rows, footage.duration, ensemble, own_background, str(table))
        notes = _qualifications(ensemble, footage.path, examples)
        truths.append(dataclasses.replace(known, qualifications=notes))
    if not any(truths):
        named = sorted({label for example in examples for label in example.labels})
        classes = [name for ensemble in ensembles for name in ensemble.classes]
        raise UserError(
            f"{table} gives {footage.path.name} no label that the run knows:{bullets(named)}\n"
            + (f"The run's classes are:{bullets(classes)}" if classes else "It estimates a number.")
        )
    return truths


def _examples(table: Path, footage: Footage, options: layouts.Options) -> list[Example]:
    try:
        examples = layouts.segments_of(table, [footage.path], options)
    except UserError as error:
        # The readers name a key of the config, which this command has as a flag.
        raise UserError(str(error).replace("--config.data.columns", "--columns")) from error
    if not examples:
        raise UserError(f"{table} has no row for {footage.path.name}.")
    for example in examples:
        segments.check_inside(example, footage.duration)
    return examples


def _are_about(rows: Sequence[Row], ensemble: Ensemble, background: str) -> bool:
    """Returns whether some rows speak of what a run predicts."""
    named = timelines.labels_in(rows)
    if not named:
        return bool(background) or any(own is not None for _, _, own in rows)
    if task_of(ensemble) == "number":
        return any(map(numbers.is_number, named))
    return any(truth.spelled(label, ensemble) in ensemble.classes for label in named)


def _qualifications(ensemble: Ensemble, video: Path, rows: Sequence[Example]) -> list[str]:
    """Returns a sentence for each run that has learnt from a video, or from its group."""
    digest, groups = source.digest(video), {row.group for row in rows} - {""}
    sentences = []
    for run in ensemble.runs:
        used = [e for e in run.folder.read_dataset().examples if e.split != "test"]
        shared_groups = groups.intersection(example.group for example in used)
        if any(example.digest == digest for example in used):
            seen = "this video"
        elif shared_groups:
            seen = f"this video's group, {min(shared_groups)}"
        else:
            continue
        sentences.append(f"{run.path} has learnt from {seen}, so the score is too high.")
    return sentences
