"""Leaving out the classes of segments that would keep the recordings from being split.

A recording holds many classes, and goes to one split whole. So a class that only one group shows
ties that group to training, and a few such classes can leave nothing to hold out.
"""

import collections
import dataclasses

from vidjax.data import labels, timelines
from vidjax.data.examples import SPLITS, LeftOut, Listing

_MOST_LOST = 0.25  # the share of the examples; past it, the user must decide


def without_confined(listing: Listing, rotates_test: bool) -> Listing:
    """Leaves out the classes that lie within one group, if the data cannot be split with them."""
    has_given_split = not rotates_test and any(example.split for example in listing.examples)
    if not listing.timelines or has_given_split:
        return listing
    groups_of = collections.defaultdict(set)
    for example in listing.examples:
        for label in example.labels:
            groups_of[label].add(example.group or example.path)
    confined = [label for label in listing.classes if len(groups_of[label]) == 1]
    groups = {example.group or example.path for example in listing.examples}
    free_groups = groups.difference(*(groups_of[label] for label in confined))
    is_blocked = rotates_test or len(free_groups) < len(SPLITS) - 1
    if not confined or not is_blocked or len(groups) < len(SPLITS):
        return listing

    # An example that has only such labels shows none of the others, but may be a misspelt one.
    lost = [e for e in listing.examples if e.labels and set(e.labels).issubset(confined)]
    names = {label: label for label in listing.classes if label not in confined}
    if len(lost) > _MOST_LOST * len(listing.examples) or len(names) < 2:
        return listing
    lost_ids = {example.id for example in lost}
    kept = [example for example in listing.examples if example.id not in lost_ids]
    sentence = (
        f"Each of {', '.join(confined)} occurs in only one group, and cannot be both learnt and "
        "tested, so it is left out. data.rename merges it into another class."
    )
    found = dataclasses.replace(
        listing,
        examples=kept,
        ignored=listing.ignored + [LeftOut(e.name, f"only one group has {e.label}") for e in lost],
        reading=f"{listing.reading} {sentence}".strip(),
    )
    return timelines.pruned(labels.relabelled(found, names))
