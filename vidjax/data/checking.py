"""From a list of labelled files to a checked, split data set."""

import logging

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, bullets
from vidjax.data import splits
from vidjax.data.examples import Dataset, Listing
from vidjax.data.sampler import Sampler
from vidjax.data.survey import survey

log = logging.getLogger(__name__)


def checked_dataset(listing: Listing, data: ConfigDict) -> Dataset:
    """Reads every listed file once, and splits the examples as a config's `data` says."""
    if len(listing.classes) < 2:
        raise UserError(f"Training needs two classes or more, but the data has {listing.classes}.")
    readable, unreadable = survey(listing.examples, Sampler.of(data))
    examples, leaks = splits.split(readable, data, listing.leaky)
    trained = {example.label for example in examples if example.split == "train"}
    if untrained := [name for name in listing.classes if name not in trained]:
        raise UserError(f"These classes have no usable training example:{bullets(untrained)}")
    dataset = Dataset(
        listing.classes,
        examples,
        unreadable,
        leaks + listing.ignored,
        listing.quantity,
        listing.leaky,
    )
    if left_out := dataset.unreadable + dataset.dropped:
        log.warning("Left out:%s", bullets(left_out))
    return dataset
