"""The examples of another domain, which a run adapts to without their labels."""

import dataclasses
import logging
from pathlib import Path

from vidjax.base.errors import UserError, bullets
from vidjax.data import layouts, survey
from vidjax.data.examples import Dataset, Example, LeftOut, find_class, normalize_label
from vidjax.data.groups import with_groups
from vidjax.data.sampler import Sampler
from vidjax.video import find_media

log = logging.getLogger(__name__)


def listed(name: str, classes: list[str], group_pattern: str) -> list[Example]:
    """Returns the files at a path, labelled if its folders or its table name the run's classes."""
    path = layouts.existing(name)
    media = find_media(path) if path.is_dir() else []
    has_table = path.is_file() or layouts.label_tables(path)
    if not (media or has_table):
        raise UserError(f"{path}, the adapt.target_path, has no videos or stills.")
    folders = {
        normalize_label(part) for file in media for part in file.relative_to(path).parts[:-1]
    }
    if not (has_table or folders & set(map(normalize_label, classes))):
        return [_unlabelled(file, path) for file in media]
    found = with_groups(layouts.discover(path), group_pattern, strict=False)
    return [
        dataclasses.replace(e, label=find_class(e.label, classes, e.path), split="target")
        for e in found.examples
    ] + [_unlabelled(Path(file.path), path) for file in found.ignored]


def _unlabelled(file: Path, root: Path) -> Example:
    return Example(file.relative_to(root).as_posix(), str(file), "", split="target")


def added(dataset: Dataset, examples: list[Example], sampler: Sampler) -> Dataset:
    """Returns the data set with the examples that read, and that are not its own, as its target."""
    readable, unreadable = survey.survey(examples, sampler)
    own = {example.digest: example.id for example in dataset.examples}
    shared = [
        LeftOut(example.path, f"is in the target, and identical to {own[example.digest]}")
        for example in readable
        if example.digest in own
    ]
    # In the order of their content: that of their paths would give the labels away.
    target = sorted((e for e in readable if e.digest not in own), key=lambda e: (e.digest, e.id))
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
