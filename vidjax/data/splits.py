"""Splits with whole groups, classes in proportion, and no file on two sides."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict
from scipy.cluster.hierarchy import DisjointSet

from vidjax.base import cache
from vidjax.base.errors import UserError, bullets
from vidjax.data import twins
from vidjax.data.examples import SPLITS, Example, LeftOut
from vidjax.data.sampler import Sampler


def split(
    examples: Sequence[Example], data: ConfigDict, leaky: bool = False
) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples split as the `data` part of a config says, and those that had to go."""
    ordered = sorted(examples, key=lambda example: example.id)
    if leaky:
        strangers = [dataclasses.replace(e, group="", digest=e.id) for e in ordered]
        sides = zip(ordered, split(strangers, data)[0], strict=True)
        return [dataclasses.replace(e, split=side.split) for e, side in sides], []
    kept, leaks = drop_leaks(ordered)
    turns = {}
    if bits := data.near_duplicates:
        kept, more = _drop_near_leaks(kept, Sampler.of(data), bits)
        leaks += more
        turns = twins.turns(kept, data.seed)
        kept = twins.grouped(kept, Sampler.of(data), bits)
    fractions = data.test_fraction, data.validation_fraction
    return assign(kept, data.seed, *fractions, data.folds, data.fold, turns), leaks


def drop_leaks(examples: Sequence[Example]) -> tuple[list[Example], list[LeftOut]]:
    """Of identical files in different given splits, keeps those in the most held-out split."""
    rank = {"": 0} | {split: place for place, split in enumerate(SPLITS)}
    keeper = {e.digest: e for e in sorted(examples, key=lambda example: rank[example.split])}
    kept = [e for e in examples if e.split == keeper[e.digest].split]
    dropped = [
        LeftOut(e.path, f"is in {e.split}, and identical to {other.id} in {other.split}")
        for e in examples
        if e.split != (other := keeper[e.digest]).split
    ]
    return kept, dropped


def _drop_near_leaks(
    examples: Sequence[Example], sampler: Sampler, bits: int
) -> tuple[list[Example], list[LeftOut]]:
    """Does the same for stills that are nearly identical."""
    found: dict[str, Example] = {}
    for place, side in enumerate(SPLITS[:-1], 1):
        own = [e for e in examples if e.split == side]
        later = [e for e in examples if e.split in SPLITS[place:]]
        found |= twins.near_copies(own, later, sampler, bits)
    dropped = [
        LeftOut(e.path, f"is in {e.split}, and nearly identical to {twin.id} in {twin.split}")
        for e in examples
        if (twin := found.get(e.id))
    ]
    return [e for e in examples if e.id not in found], dropped


def join_groups(examples: Sequence[Example]) -> list[str]:
    """Returns a name for each example that it shares with its group and with identical files."""
    own = [example.group or f"file {example.id}" for example in examples]
    sets = DisjointSet(own)
    first: dict[str, str] = {}
    for example, group in zip(examples, own, strict=True):
        sets.merge(first.setdefault(example.digest, group), group)
    names = {sets[min(subset)]: min(subset) for subset in sets.subsets()}
    return [names[sets[group]] for group in own]


def hold_out(
    examples: Sequence[Example], fraction: float, seed: int, turns: Mapping[str, float]
) -> set[int]:
    """Returns the places of about `fraction` of each class, in whole groups.

    Groups are tried in an order drawn from their names, so that a new file moves few others;
    or by their examples' `turns`, if those have any. Every class keeps at least one example.
    """
    _, labels = np.unique([example.label for example in examples], return_inverse=True)
    members = collections.defaultdict(list)
    for place, group in enumerate(join_groups(examples)):
        members[group].append(place)
    total = np.bincount(labels)
    target, taken = np.maximum(fraction * total, 1), np.zeros_like(total)
    chosen: set[int] = set()
    turn = {g: min(turns.get(examples[n].id, -1) for n in own) for g, own in members.items()}
    order = sorted(members, key=lambda group: (turn[group], cache.key(seed, group)))
    # The second pass serves classes whose groups are all larger than their share.
    for fill_gaps in (False, True):
        for group in sorted(order, key=lambda g: len(members[g])) if fill_gaps else order:
            after = taken + np.bincount(labels[members[group]], minlength=len(total))
            if fill_gaps:
                wanted = not taken[labels[members[group]]].any()
            else:
                wanted = ((after - target) ** 2).sum() < ((taken - target) ** 2).sum()
            if wanted and (after < total).all():
                taken = after
                chosen.update(members[group])
    return chosen


def assign(
    examples: Sequence[Example],
    seed: int,
    test_fraction: float,
    validation_fraction: float,
    folds: int = 0,
    fold: int = 0,
    turns: Mapping[str, float] | None = None,
) -> list[Example]:
    """Keeps the splits that are given, and takes those that are not out of the training examples.

    With `folds`, validation is part number `fold` of everything outside the test split.
    """
    _check_given(examples)
    pooled = ("", "validation") if folds else ("",)
    splits = ["train" if example.split in pooled else example.split for example in examples]

    def move(fraction: float, to: str) -> None:
        pool = [place for place, split in enumerate(splits) if split == "train"]
        if not pool:
            raise UserError("The data has no training examples.")
        for chosen in hold_out([examples[place] for place in pool], fraction, seed, turns or {}):
            splits[pool[chosen]] = to

    if "test" not in splits:
        move(test_fraction, "test")
    if folds:
        for number in range(min(fold + 1, folds - 1)):
            move(1 / (folds - number), "validation" if number == fold else "other fold")
        rest = {"other fold": "train", "train": "validation" if fold == folds - 1 else "train"}
        splits = [rest.get(split, split) for split in splits]
    elif "validation" not in splits:
        move(validation_fraction, "validation")

    assigned = [
        dataclasses.replace(e, split=split) for e, split in zip(examples, splits, strict=True)
    ]
    if empty := [split for split in SPLITS if split not in splits]:
        raise UserError(
            f"There are too few independent examples for a {empty[0]} split. Each class needs at "
            "least three files that differ in content and in group."
        )
    return assigned


def _check_given(examples: Sequence[Example]) -> None:
    sides = collections.defaultdict(set)
    for example in examples:
        if example.group:
            sides[example.group].add(example.split or "train")
    if torn := [f"{group}: {' and '.join(sorted(s))}" for group, s in sides.items() if len(s) > 1]:
        raise UserError(
            "The given split puts parts of one group on different sides, which inflates the score. "
            "Move each to one side, or if file names only look like groups, pass "
            f"--config.data.group_pattern=''.{bullets(torn, 5)}"
        )
