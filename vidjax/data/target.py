"""The examples of another domain, which a run adapts to without their labels."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, bullets
from vidjax.data import labels, layouts, survey, twins
from vidjax.data.examples import Dataset, Example, LeftOut, Listing, find_class, normalize_label
from vidjax.data.formats import records
from vidjax.data.groups import with_groups
from vidjax.data.sampler import Sampler
from vidjax.video import clips, companions, find_media

log = logging.getLogger(__name__)


def listed(
    name: str, classes: list[str], task: str, data: ConfigDict, pictures: str = ""
) -> list[Example]:
    """Returns the files at a path, labelled if it has a table, or folders of the run's classes.

    `pictures` is as `data.pictures`.
    """
    path = layouts.existing(name)

    def read() -> Listing:
        found = layouts.discover(path, layouts.Options(task=task, scoring=True, pictures=pictures))
        return labels.for_task(labels.renamed(found, task, data.rename, data.drop), task)

    if records.is_records(path):
        return _labelled(read(), classes)
    media = find_media(path) if path.is_dir() else []
    has_table = path.is_file() or layouts.label_tables(path)
    if not (media or has_table):
        raise UserError(f"{path}, the adapt.target_path, has no videos or stills.")
    folders = {
        normalize_label(part) for file in media for part in file.relative_to(path).parts[:-1]
    }
    old_names = [labels.parse_rule(rule)[0] for rule in data.rename]
    if not (has_table or folders & set(map(normalize_label, classes + old_names))):
        return _unlabelled(media if pictures == "stills" else clips.find_clips(path), path)
    found = with_groups(read(), data.group_pattern, strict=False)
    labelled = [Path(example.path) for example in found.examples]
    ignored = [Path(file.path) for file in found.ignored]
    return _labelled(found, classes) + _unlabelled(ignored, path, beside=labelled)


def _labelled(listing: Listing, classes: list[str]) -> list[Example]:
    places = {label: example.path for example in listing.examples for label in example.labels}
    spellings = {label: find_class(label, classes, path) for label, path in places.items()}
    examples = labels.relabelled(listing, spellings).examples
    return [dataclasses.replace(example, split="target") for example in examples]


def _unlabelled(media: list[Path], root: Path, beside: Sequence[Path] = ()) -> list[Example]:
    left_out = companions.among([*media, *beside], root) if media else {}
    return [
        Example(file.relative_to(root).as_posix(), str(file), "", split="target")
        for file in media
        if file not in left_out
    ]


def added(dataset: Dataset, examples: list[Example], sampler: Sampler) -> Dataset:
    """Returns the data set with the examples that read, and that are not its own, as its target."""
    readable, unreadable = survey.read_all(examples, sampler)
    survey.check_enough(readable, unreadable)
    reasons = _shared_with(dataset, readable)
    shared = [LeftOut(e.name, reasons[e.id]) for e in readable if e.id in reasons]
    # In the order of their content: that of their paths would give the labels away.
    target = sorted((e for e in readable if e.id not in reasons), key=lambda e: (e.content, e.id))
    if len(target) < 2:
        raise UserError(
            f"adapt.target_path needs two files or more of its own.{bullets(shared, 5)}"
        )
    if unreadable + shared:
        log.warning("Left out:%s", bullets(unreadable + shared))
    return dataclasses.replace(
        dataset,
        target=target,
        unreadable=dataset.unreadable + unreadable,
        dropped=dataset.dropped + shared,
    )


def _shared_with(dataset: Dataset, examples: list[Example]) -> dict[str, str]:
    """Returns, by id, a reason for each example that is a copy or relative of the data set's."""
    own = {example.digest: example.id for example in dataset.examples}
    reasons = {
        example.id: f"is in the target, and identical to {own[example.digest]}"
        for example in examples
        if example.digest in own
    }
    # The target's labels are for scoring alone, and may not decide what is trained on.
    others = [e.without_target() for e in examples if e.id not in reasons]
    others.sort(key=lambda example: example.content)
    if others and dataset.near_duplicates:
        related, _ = twins.among(
            others,
            survey.describe(others),
            dataset.examples,
            survey.describe(dataset.examples),
            dataset.near_duplicates,
        )
        for name, twin in related.items():
            reasons[name] = f"is in the target, and nearly identical to {twin.id}"
    return reasons
