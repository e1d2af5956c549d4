"""Scoring a finished run again: on its test split or on other data, at any epoch that it kept."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vidjax.base import hosts, outputs, progress
from vidjax.base.errors import UserError, check_type
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import curve, held_out, results
from vidjax.evaluation.timelines import recordings
from vidjax.runs import loading
from vidjax.runs.ensemble import Ensemble, Runs, load_ensembles, side_by_side


@progress.keeping_root_logger()
def evaluate(
    run: Runs,
    data: str | Path | Sequence[Example] | None = None,
    out: str | Path | None = None,
    *,
    checkpoint: int | str = "best",
    rename: Sequence[str] = (),
    drop: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns a run's scores, in the form of a split in metrics.json.

    Where the examples are segments, `score` has the scores of their whole recordings over time.

    Args:
        run: A Run or its folder; or several, which are averaged if their classes are the same.
        data: Other labelled data, as a path or as examples. By default, the run's test split.
        out: A CSV file for every prediction; or for the curve, which may also be a PNG. The
            timelines of recordings are drawn beside it.
        checkpoint: "best", an epoch that `train.keep_every` kept, or "all" for a curve over them.
        rename: Rules such as "jog=run" for the classes of `data`, after the run's own data.rename.
        drop: Classes of `data` to leave out.
        overwrite: Replace a file at `out` that vidjax did not write, or that has changed since.
    """
    check_type("out", out, str, os.PathLike, type(None))
    check_type("rename", rename, list, tuple)
    check_type("drop", drop, list, tuple)
    if data is None and (rename or drop):
        raise UserError("--rename and --drop act on the classes of --data, so give that too.")
    other = None if data is None else held_out.OtherData(data, rename, drop)
    ensembles = load_ensembles(run)
    is_curve = checkpoint == "all"
    if checkpoint != "best" and (len(ensembles) > 1 or len(ensembles[0].runs) > 1):
        raise UserError("A checkpoint belongs to one run, so name only one.")
    if checkpoint not in ("best", "all") and not str(checkpoint).isdecimal():
        raise UserError(
            f"The checkpoint is best, all or the number of an epoch, not {checkpoint!r}."
        )
    known_classes = [name for ensemble in ensembles for name in ensemble.classes]

    with _claim(out, ensembles, data, is_curve, overwrite) as (writer, names):
        files = [writer.scratch(name) for name in names] if writer else []
        if is_curve:
            return _score_all_epochs(ensembles[0], other, files)
        if checkpoint != "best":
            ensembles = [Ensemble([loading.at_epoch(ensembles[0].runs[0], int(checkpoint))])]
        documents = []
        for number, ensemble in enumerate(ensembles):
            dataset = held_out.to_score(ensemble.runs, other, known_classes)
            document = _score(ensemble, dataset, files[number] if files else None)
            if dataset.timelines:
                picture = f"{Path(names[number]).stem}-timeline.png" if writer else ""
                document = _with_score_over_time(document, ensemble, dataset, writer, picture)
            documents.append(document)
        return side_by_side(ensembles, documents)


def _score(ensemble: Ensemble, dataset: Dataset, table: Path | None) -> dict[str, Any]:
    examples = dataset.split("test")
    predictions = ensemble.score(examples)
    if table is not None:
        results.write_predictions(table, ensemble.task, examples, predictions)
    scores = results.qualified_metrics(ensemble.task, predictions, examples, dataset)
    return scores | {"left_out": list(map(dataclasses.asdict, dataset.dropped))}


def _with_score_over_time(
    document: dict[str, Any],
    ensemble: Ensemble,
    dataset: Dataset,
    writer: outputs.Writer | None,
    picture: str,
) -> dict[str, Any]:
    if writer is not None:
        writer.reserve([picture])
    found, notes = recordings.of_test_split(ensemble, dataset)
    if not found:
        return document | {"qualifications": document["qualifications"] + notes}
    score = recordings.scored(found)
    score["qualifications"] += notes
    if writer is not None:
        score["timeline"] = str(writer.write(picture, recordings.draw, found))
    return document | {"score": score}


def _score_all_epochs(
    ensemble: Ensemble, data: held_out.OtherData | None, files: Sequence[Path]
) -> dict[str, Any]:
    (run,) = ensemble.runs
    epochs = run.folder.checkpoints.epochs()
    if not epochs:
        raise UserError(f"{run.path} kept no earlier checkpoints. {loading.describe_kept(epochs)}")
    dataset = held_out.to_score([run], data, run.classes)
    points = [
        {"epoch": epoch, **_score(Ensemble([loading.at_epoch(run, epoch)]), dataset, None)}
        for epoch in progress.bar(epochs, "Scoring", "checkpoint")
    ]
    for file in files:
        curve.write(file, points)
    return {"checkpoints": points}


@contextlib.contextmanager
def _claim(
    out: str | Path | None,
    ensembles: Sequence[Ensemble],
    data: Any,
    is_curve: bool,
    overwrite: bool,
) -> Iterator[tuple[outputs.Writer | None, list[str]]]:
    """Yields a writer and the name of a file for each ensemble; neither, without `out`."""
    if out is None or not hosts.is_leader():
        yield None, []
        return
    out = Path(out).expanduser()
    siblings = [f"{out.stem}-{n}{out.suffix}" for n in range(2, len(ensembles) + 1)]
    inputs = [run.config["data"]["path"] for ensemble in ensembles for run in ensemble.runs]
    if isinstance(data, str | os.PathLike):
        inputs.append(data)
    suffixes = [".csv", ".png"] if is_curve else [".csv"]
    options: dict[str, Any] = {"inputs": filter(None, inputs), "overwrite": overwrite}
    with outputs.claim_file(out, suffixes, siblings, **options) as writer:
        yield writer, [out.name, *siblings]
