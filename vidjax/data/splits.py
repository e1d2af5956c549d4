"""Splits with whole groups, classes in proportion, and no relatives on two sides."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import scipy
from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import UserError, bullets
from vidjax.data import groups, strata, twins
from vidjax.data.examples import SPLITS, Example, LeftOut
from vidjax.data.twins import Relatives

_MOST_EXCESS = 1.5  # A split may grow to this multiple of its share, to gain a tag that it lacks.


def split(
    examples: Sequence[Example],
    data: ConfigDict,
    leaky: bool = False,
    relatives: Relatives | None = None,
) -> tuple[list[Example], list[LeftOut]]:
    """Returns the examples split as the `data` part of a config says, and those that had to go."""
    ordered = sorted(examples, key=lambda example: example.id)
    if leaky:
        return _with_splits_of(ordered, split(as_strangers(ordered), data)[0]), []
    settings = data.seed, data.test_fraction, data.validation_fraction, data.folds, data.fold
    kept, leaks = drop_leaks(ordered, relatives)
    if leaks:
        check_trained({label for e in ordered for label in e.labels}, kept, leaks)
    if relatives is None:
        return assign(kept, *settings), leaks

    _check_given(kept)
    holdout_order = twins.holdout_order(kept, data.seed)
    joined = grouped_by_content(kept, relatives)
    assigned = assign(joined, *settings, holdout_order)
    # A given group keeps its name, by which new data is checked against the run.
    named = [
        dataclasses.replace(placed, group=example.group or placed.group)
        for example, placed in zip(kept, assigned, strict=True)
    ]
    # Relatives in two given groups are still apart if joining those would leave too few groups.
    kept, remaining_leaks = drop_leaks(named, relatives)
    return kept, leaks + remaining_leaks


def as_strangers(examples: Sequence[Example]) -> list[Example]:
    """Returns examples that nothing ties together, except a group within a recording."""
    return [
        dataclasses.replace(e, group=e.group if e.is_stretch else "", digest=e.id) for e in examples
    ]


def _with_splits_of(examples: Sequence[Example], others: Sequence[Example]) -> list[Example]:
    pairs = zip(examples, others, strict=True)
    return [dataclasses.replace(example, split=other.split) for example, other in pairs]


def grouped_by_content(examples: Sequence[Example], relatives: Relatives) -> list[Example]:
    """Gives one group to the likely relatives on each side of the given split."""
    members = collections.defaultdict(list)
    for example in examples:
        members[relatives.likely[example.id], _side(example)].append(example)
    names = {}
    for alike in members.values():
        given = [example.group for example in alike if example.group]
        if given or len({example.digest for example in alike}) > 1:
            name = min(given) if given else groups.by_content(alike)
            names.update({example.id: name for example in alike})
    return [dataclasses.replace(e, group=names.get(e.id, "")) for e in examples]


def _side(example: Example) -> str:
    """Returns the split that an example is in, or will be taken from."""
    return example.split or "train"


def drop_leaks(
    examples: Sequence[Example], relatives: Relatives | None = None
) -> tuple[list[Example], list[LeftOut]]:
    """Of identical files or sure relatives in several splits, keeps those in the most held-out."""
    held_out_last = sorted(examples, key=lambda example: SPLITS.index(_side(example)))
    clusters = relatives.sure if relatives else {example.id: example.id for example in examples}
    same_file = {example.digest: example for example in held_out_last}
    related = {clusters[example.id]: example for example in held_out_last}
    kept, dropped = [], []
    for example in examples:
        other, relation = same_file[example.digest], "identical to"
        if _side(other) == _side(example):
            other, relation = related[clusters[example.id]], "nearly identical to"
        elif other.content != example.content:
            relation = "from the same recording as"
        if _side(other) == _side(example):
            kept.append(example)
        else:
            reason = f"is in {_side(example)}, and {relation} {other.id} in {other.split}"
            dropped.append(LeftOut(example.name, reason))
    return kept, dropped


def check_trained(
    classes: Iterable[str], examples: Sequence[Example], leaks: Sequence[LeftOut]
) -> None:
    """Raises unless every class has an example to train on."""
    trained = {label for e in examples if _side(e) == "train" for label in e.labels}
    untrained = sorted(set(classes) - trained)
    if not untrained:
        return
    message = f"These classes have no usable training example:{bullets(untrained)}"
    if leaks:
        message += f"\nThe split leaks, so these were left out:{bullets(leaks, 5)}"
    raise UserError(message)


def join_groups(examples: Sequence[Example]) -> list[str]:
    """Returns a name for each example that it shares with its group and with its recording."""
    own = [example.group or f"file {example.id}" for example in examples]
    sets = scipy.cluster.hierarchy.DisjointSet(own)
    first: dict[str, str] = {}
    for example, group in zip(examples, own, strict=True):
        sets.merge(first.setdefault(example.digest, group), group)
    names = {sets[min(subset)]: min(subset) for subset in sets.subsets()}
    return [names[sets[group]] for group in own]


def hold_out(
    examples: Sequence[Example], fraction: float, seed: int, holdout_order: Mapping[str, float]
) -> set[int]:
    """Returns the places of about `fraction` of each stratum, in whole groups.

    Groups are tried in an order drawn from their names, so that a new file moves few others; or
    in `holdout_order`, if their examples are in it. Every class keeps at least one example.
    """
    numbers: dict[str, int] = {}
    members = collections.defaultdict(list)
    group_strata: dict[str, list[int]] = collections.defaultdict(list)
    in_strata = strata.of(examples)
    for place, group in enumerate(join_groups(examples)):
        members[group].append(place)
        group_strata[group] += [numbers.setdefault(name, len(numbers)) for name in in_strata[place]]

    def rank(group: str) -> tuple[float, str]:
        earliest = min(holdout_order.get(examples[place].id, -1) for place in members[group])
        return earliest, cache.key(seed, group)

    total = np.bincount(np.concatenate(list(group_strata.values())))
    target, taken = np.maximum(fraction * total, 1), np.zeros_like(total)
    chosen: set[int] = set()
    order = sorted(members, key=rank)
    overlap, weights = total.sum() > len(examples), np.ones(len(total))
    if overlap:
        # As in iterative stratification (Sechidis et al., 2011), the rarest tags are served first.
        # The common ones come along with them, and are easy to make up later.
        order.sort(key=lambda group: total[group_strata[group]].min())
        weights = 1 / total
    smallest_first = sorted(order, key=lambda group: len(members[group]))

    def misfit(counts: np.ndarray) -> float:
        return np.sum(weights * (counts - target) ** 2)

    # The second pass serves classes whose groups are all larger than their share.
    for fill_gaps, candidates in ((False, order), (True, smallest_first)):
        for group in candidates:
            own_strata = group_strata[group]
            after = taken + np.bincount(own_strata, minlength=len(total))
            if fill_gaps:
                fits = len(chosen) + len(members[group]) <= _MOST_EXCESS * fraction * len(examples)
                missing = taken[own_strata] == 0
                wanted = missing.all() or (overlap and fits and missing.any())
            else:
                rarest = min(own_strata, key=total.__getitem__)
                serves_rarest = after[rarest] - target[rarest] < target[rarest] - taken[rarest]
                wanted = misfit(after) < misfit(taken) and (serves_rarest or not overlap)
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
    holdout_order: Mapping[str, float] | None = None,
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
        candidates = [examples[place] for place in pool]
        for chosen in hold_out(candidates, fraction, seed, holdout_order or {}):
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

    empty = [split for split in SPLITS if split not in splits]
    if empty:
        scarce = _scarce_classes(examples)
        details = f" These have fewer:{bullets(scarce)}" if scarce else ""
        raise UserError(
            f"There are too few independent examples for a {empty[0]} split. Each class needs at "
            "least three files that differ in content and in group. Copies, and pieces or frames "
            f"of one take, count as one.{details}"
        )
    return [dataclasses.replace(e, split=split) for e, split in zip(examples, splits, strict=True)]


def _scarce_classes(examples: Sequence[Example]) -> list[str]:
    """Returns the classes that have fewer groups than there are splits, with their numbers."""
    counts = groups_per_class(examples)
    return [f"{label}: {n}" for label, n in sorted(counts.items()) if n < len(SPLITS)]


def groups_per_class(examples: Sequence[Example]) -> dict[str, int]:
    """Returns in how many groups each class or tag occurs."""
    grouped = zip(examples, join_groups(examples), strict=True)
    pairs = {(label, group) for example, group in grouped for label in example.labels}
    return collections.Counter(label for label, _ in pairs)


def _check_given(examples: Sequence[Example]) -> None:
    sides = collections.defaultdict(set)
    for example in examples:
        if example.group:
            sides[example.group].add(_side(example))
    torn = [f"{group}: {' and '.join(sorted(s))}" for group, s in sides.items() if len(s) > 1]
    if torn:
        raise UserError(
            "The given split puts parts of one group on different sides, which inflates the score. "
            "Move each to one side, or if file names only look like groups, pass "
            f"--config.data.group_pattern=''.{bullets(torn, 5)}"
        )
