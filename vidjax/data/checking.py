"""From a list of labelled files to a checked, split data set."""

import contextlib
import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from vidjax.base import cache, tensors
from vidjax.base.errors import UserError, bullets
from vidjax.data import descriptors, folds, groups, neighbours, splits, survey, twins
from vidjax.data.examples import Dataset, Example, LeftOut, Listing
from vidjax.data.formats import wording
from vidjax.data.sampler import Sampler

log = logging.getLogger(__name__)


def checked_dataset(listing: Listing, data: ConfigDict) -> Dataset:
    """Reads every listed file once, and splits the examples as a config's `data` says."""
    _check_classes(listing)
    readable, unreadable = survey.read_all(listing.examples, Sampler.of(data), listing.generated)
    dataset = split_readable(listing, data, readable, unreadable)
    log.info("%s", groups.describe(dataset.examples, dataset.grouped_by))
    left_out = dataset.unreadable + dataset.dropped
    if left_out:
        log.warning("Left out:%s", bullets(left_out))
    return dataset


def split_readable(
    listing: Listing, data: ConfigDict, readable: Sequence[Example], unreadable: Sequence[LeftOut]
) -> Dataset:
    """Does what remains once the listed files have been read."""
    _check_classes(listing)
    usable, unusable = sorted(readable, key=lambda example: example.id), list(unreadable)
    if not listing.generated:
        usable, contradictory = survey.without_contradictions(usable)
        unusable += contradictory
    survey.check_enough(usable, unusable)

    if folds.rotates_test(data):
        usable = folds.pooled(usable)
    tolerance = 0 if listing.generated or listing.leaky else data.near_duplicates
    relatives = _relatives(usable, tolerance) if tolerance else None
    if folds.rotates_test(data):
        usable = folds.with_test_split(usable, listing, data, relatives)
    examples, leaks = splits.split(usable, data, listing.leaky, relatives)
    splits.check_trained(listing.classes, examples, leaks)
    trained = [example for example in examples if example.split == "train"]
    held_out = [example for example in examples if example.split != "train"]
    return Dataset(
        listing.classes,
        examples,
        unusable,
        leaks + listing.ignored,
        task=listing.task,
        task_settings=listing.task_settings,
        leaky=listing.leaky,
        generated=listing.generated,
        grouped_by=listing.grouped_by,
        timelines=listing.timelines,
        background=listing.background,
        near_duplicates=tolerance,
        reading=wording.reading_of(listing),
        unused=listing.unused,
        same_scene=relatives.sharing_a_scene(held_out, trained) if relatives else [],
    )


def _relatives(examples: Sequence[Example], tolerance: int) -> twins.Relatives:
    """Keeps those of a large data set in the cache, since each run on it asks for the same."""
    if len(examples) <= neighbours.EXACT_UP_TO:
        return twins.find(examples, survey.describe(examples), tolerance)
    facts = hashlib.sha256()
    for example in examples:
        facts.update(ascii(dataclasses.replace(example, path=Path(example.path).name)).encode())
    versions = twins.VERSION, descriptors.VERSION, survey.OVERVIEW.key
    name = cache.key(facts.hexdigest(), tolerance, versions)
    entry = cache.root() / "surveys" / f"{name}.safetensors"
    ids = [example.id for example in examples]
    with contextlib.suppress(FileNotFoundError, safetensors.SafetensorError):
        stored = safetensors.numpy.load(entry.read_bytes())
        by_id = {kind: dict(zip(ids, own.tolist(), strict=True)) for kind, own in stored.items()}
        return twins.Relatives(**by_id)
    found = twins.find(examples, survey.describe(examples), tolerance)
    tensors.write(entry, {kind: np.array(list(own.values())) for kind, own in vars(found).items()})
    return found


def _check_classes(listing: Listing) -> None:
    if listing.task == "class" and len(listing.classes) < 2:
        raise UserError(f"Training needs two classes or more, but the data has {listing.classes}.")
