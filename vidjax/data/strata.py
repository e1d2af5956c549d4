"""What a split keeps in proportion: classes, tags, or bands of a number."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vidjax.data.examples import Example

_MOST_BANDS, _GROUPS_PER_BAND = 5, 8


def of(examples: Sequence[Example]) -> list[tuple[str, ...]]:
    """Returns the strata that each example is in. Those without any tag form one of their own."""
    return [example.labels or ("",) for example in _with_bands(examples)]


def as_classes(examples: Sequence[Example]) -> Sequence[Example]:
    """Gives each labelled example one class: its own, its set of tags, or its band."""
    return [
        e if e.tags is None else dataclasses.replace(e, tags=None, label=e.caption)
        for e in _with_bands(examples)
    ]


def _with_bands(examples: Sequence[Example]) -> Sequence[Example]:
    """Labels the examples that have only a number with its band. The bands are equally full."""
    numbered = [example for example in examples if example.is_plain_number]
    if not numbered:
        return examples
    groups = {example.group or example.digest or example.id for example in numbered}
    count = np.clip(len(groups) // _GROUPS_PER_BAND, 1, _MOST_BANDS)
    edges = np.quantile([e.value or 0 for e in numbered], np.arange(1, count) / count)
    return [
        dataclasses.replace(e, label=f"band {np.sum(edges < e.value)}") if e.is_plain_number else e
        for e in examples
    ]
