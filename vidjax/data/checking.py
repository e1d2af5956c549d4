"""From a list of labelled files to a checked, split data set."""

import logging
from collections.abc import Sequence

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, bullets
from vidjax.data import folds, groups, splits, survey, twins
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
    relatives = twins.find(usable, survey.describe(usable), tolerance) if tolerance else None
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


def _check_classes(listing: Listing) -> None:
    if listing.task == "class" and len(listing.classes) < 2:
        raise UserError(f"Training needs two classes or more, but the data has {listing.classes}.")
