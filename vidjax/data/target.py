"""The examples of another domain, which a run adapts to without their labels."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from vidjax.base.errors import UserError, bullets
from vidjax.data import layouts, survey, twins
from vidjax.data.examples import Dataset, Example, LeftOut, Listing, find_class, normalize_label
from vidjax.data.formats import records
from vidjax.data.groups import with_groups
from vidjax.data.sampler import Sampler
from vidjax.video import clips, companions, find_media

log = logging.getLogger(__name__)


def listed(name: str, classes: list[str], group_pattern: str, pictures: str = "") -> list[Example]:
    """Returns the files at a path, labelled if its folders or its table name the run's classes.

    `pictures` is as `data.pictures`.
    """
    path = layouts.existing(name)
    if records.is_records(path):
        return _labelled(layouts.discover(path), classes)
    media = find_media(path) if path.is_dir() else []
    has_table = path.is_file() or layouts.label_tables(path)
    if not (media or has_table):
        raise UserError(f"{path}, the adapt.target_path, has no videos or stills.")
    folders = {
        normalize_label(part) for file in media for part in file.relative_to(path).parts[:-1]
    }
    if not (has_table or folders & set(map(normalize_label, classes))):
        return _unlabelled(media if pictures == "stills" else clips.find_clips(path), path)
    options = layouts.Options(scoring=True, pictures=pictures)
    found = with_groups(layouts.discover(path, options), group_pattern, strict=False)
    labelled = [Path(example.path) for example in found.examples]
    ignored = [Path(file.path) for file in found.ignored]
    return _labelled(found, classes) + _unlabelled(ignored, path, beside=labelled)


def _labelled(listing: Listing, classes: list[str]) -> list[Example]:
    return [
        dataclasses.replace(e, label=find_class(e.label, classes, e.path), split="target")
        for e in listing.examples
    ]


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
    others = [dataclasses.replace(e, label="") for e in examples if e.id not in reasons]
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
