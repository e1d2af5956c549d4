"""Finding the examples that are fair to score a run on: its test split, or other data."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from vidjax.base import plugins
from vidjax.base.errors import UserError, bullets
from vidjax.config.loading import from_plain
from vidjax.data import given, labels, layouts, recordings, splits, survey, unseen
from vidjax.data.builder import VideoBuilder, load_builder, with_targets
from vidjax.data.examples import Dataset, Example, LeftOut, Listing, normalize_label
from vidjax.data.formats import wording
from vidjax.data.timelines import Renaming
from vidjax.runs.run import Run

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class OtherData:
    """Labelled data that is not a run's own, and what to make of its classes."""

    source: str | Path | Sequence[Example]
    rename: Sequence[str] = ()
    drop: Sequence[str] = ()


def to_score(runs: Sequence[Run], data: OtherData | None, known_classes: Sequence[str]) -> Dataset:
    """Returns a data set whose test split none of the runs has learnt from.

    Its `dropped` names what was left out. `known_classes` are all that the data may have.
    """
    first, *others = runs
    if data is None and first.folder.read_words():
        raise UserError(
            f"{first.path} is a zero-shot run, and has no test split. "
            "Give labelled data with --data PATH."
        )
    if data is None:
        own = first.folder.read_dataset()
        fair = unseen.unseen(_test_split(first, own), list(map(_seen_by, others)), first.classes)
        examples = fair.examples + own.split("validation")  # The qualifications speak of both.
        return dataclasses.replace(own, examples=examples, dropped=fair.dropped)
    for run in runs:
        run.check_reads_files("be scored on other data")
    listing = _listing(first, data)
    examples, left_out = _readable(first, listing, known_classes)
    fair = unseen.unseen(examples, list(map(_seen_by, runs)), first.classes, left_out)
    return dataclasses.replace(fair, timelines=listing.timelines, background=listing.background)


def _seen_by(run: Run) -> unseen.Seen:
    return unseen.Seen(
        run.folder.read_dataset(),
        run.config["data"]["near_duplicates"],
        unseen.load_descriptors(run.folder.descriptors),
        run.spec.weights.held_out_from("test"),
    )


def _builder_of(run: Run) -> tuple[type[VideoBuilder] | None, ConfigDict]:
    """Returns the run's builder and its `data` keys. A run folder alone cannot make code run."""
    name = run.config["data"]["builder"]
    if name not in plugins.bundled("data_builders"):
        name = plugins.trusted_copy(Path(name))
    builder = load_builder(str(name)) if name else None
    defaults = dict(builder.settings) if builder else {}
    return builder, from_plain({"data": defaults | run.config["data"]}).data


def _test_split(run: Run, dataset: Dataset) -> list[Example]:
    """Returns the test examples, having made sure that their features or files are at hand."""

    def lost(examples: list[Example]) -> list[str]:
        uncached = {request.example.id for s in run.stores for request in s.missing(examples)}
        return [e.path for e in examples if e.id in uncached and not recordings.is_at_hand(e)]

    examples = dataset.split("test")
    if lost(examples):
        builder, data = _builder_of(run)
        if builder is not None and builder.generates(data):
            examples = _generated_again(builder, data, examples)
    if lost(examples):
        raise UserError(
            "Files of the test split have moved or changed. "
            f"Say where the data is now with --data PATH.{bullets(lost(examples), 5)}"
        )
    return examples


def _generated_again(
    builder: type[VideoBuilder], data: ConfigDict, examples: list[Example]
) -> list[Example]:
    builder.create_test_files(data)
    paths = {example.id: example.path for example in builder.list_examples(data).examples}
    moved = [dataclasses.replace(e, path=paths[e.id], digest="") for e in examples]
    again = list(map(survey.with_digest, moved))
    if any(new.digest != old.digest for new, old in zip(again, examples, strict=True)):
        log.warning(
            "The test videos were simulated again, and other hardware or another version "
            "rounds otherwise. The score may differ a little from the run's own."
        )
    return again


def _listing(run: Run, data: OtherData) -> Listing:
    """Reads the data as the run read its own. The rules for this data come after the run's."""
    task = run.task.measure.kind
    found = _as_in_training(run, data.source)
    log.info("%s", wording.announcement(wording.reading_of(found), found.unused))
    found = labels.renamed(found, task, data.rename, data.drop, strict=True)
    return Renaming(data.rename, data.drop).of_timelines(found)


def _as_in_training(run: Run, source: str | Path | Sequence[Example]) -> Listing:
    builder, keys = _builder_of(run)
    keys.task = run.task.measure.kind
    if not isinstance(source, str | os.PathLike):
        return with_targets(Listing(given.checked(source)), keys, scoring=True)
    path = layouts.existing(os.path.expanduser(source))
    if builder is not None:
        return builder.listing_to_score(path, keys)
    try:
        return load_builder("folder").listing_to_score(path, keys)
    except UserError as error:
        raise UserError(
            f"{error}\nThe run's own builder, {keys.builder}, was not tried, since a run folder "
            "cannot make code run. To allow it, add that file to VIDJAX_PLUGINS."
        ) from error


def _readable(
    run: Run, listing: Listing, known_classes: Sequence[str]
) -> tuple[list[Example], list[LeftOut]]:
    """Returns the readable examples of a run's classes, in its spelling, and the files left out."""
    known = set(map(normalize_label, known_classes))
    unknown = [label for label in listing.classes if normalize_label(label) not in known]
    if unknown:
        raise UserError(
            f"The data has classes that the run does not know:{bullets(unknown)}\n"
            f"The run's classes are:{bullets(known_classes)}\n"
            "Match them with --rename OLD=NEW, or leave them out with --drop."
        )
    spellings = {normalize_label(name): name for name in run.classes}
    names = {
        c: spellings[normalize_label(c)] for c in listing.classes if normalize_label(c) in spellings
    }
    if listing.classes and not names:
        raise UserError(f"The data has none of the classes of {run.path}.")
    renamed = labels.relabelled(listing, names).examples
    readable, unreadable = survey.survey(renamed, run.sampler)
    readable, copies = splits.drop_leaks(readable)
    return readable, unreadable + copies + listing.ignored
