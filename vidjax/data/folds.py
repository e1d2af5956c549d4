"""Cross-validation: how many folds there are, and the test split of each where that rotates."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from vidjax.base.errors import UserError, bullets
from vidjax.data import groups, splits, twins
from vidjax.data.examples import Example, Listing, natural

log = logging.getLogger(__name__)

KEYS = ("data.folds", "data.test_folds", "data.leave_one_group_out")

Keys = Mapping[str, Any]  # the `data` part of a config


def check(data: Keys) -> None:
    chosen = [key for key in KEYS if data[key.removeprefix("data.")]]
    if len(chosen) > 1:
        raise UserError(f"{' and '.join(chosen)} are different kinds of folds. Set only one.")
    name = "test_folds" if data["test_folds"] else "folds"
    is_beyond = data["fold"] >= max(data[name], 1) and not data["leave_one_group_out"]
    if data[name] == 1 or is_beyond:
        raise UserError(f"data.{name} must be 0 or at least 2, and data.fold counts them from 0.")


def rotates_test(data: Keys) -> bool:
    return bool(data["test_folds"] or data["leave_one_group_out"])


def group_names(listing: Listing) -> list[str]:
    """Returns the group that each fold leaves out."""
    ungrouped = [e.name for e in listing.examples if not groups.is_given(e.group)]
    if ungrouped:
        raise UserError(
            "data.leave_one_group_out needs a group for every example. Give groups in a label "
            "table or with data.group_pattern, or use data.test_folds. These have none:"
            + bullets(ungrouped, 5)
        )
    return sorted({example.group for example in listing.examples}, key=natural)


def pooled(examples: Sequence[Example]) -> list[Example]:
    """Returns the examples without the splits that the data gives them."""
    if any(example.split for example in examples):
        log.info("The test split rotates over all the examples, so the data's splits are pooled.")
    return [dataclasses.replace(example, split="") for example in examples]


def with_test_split(
    examples: Sequence[Example],
    listing: Listing,
    data: ConfigDict,
    relatives: twins.Relatives | None,
) -> list[Example]:
    """Puts the examples of `data.fold` in the test split. Each is in that of exactly one fold."""
    if data.leave_one_group_out:
        tested = _of_one_group(examples, group_names(listing), data.fold)
        _check_spread(examples)
    else:
        grouped = _with_units(examples, listing.leaky, relatives)
        _check_spread(grouped)
        tested = _parts(grouped, data)[data.fold]
    return [dataclasses.replace(e, split="test") if e.id in tested else e for e in examples]


def _check_spread(examples: Sequence[Example]) -> None:
    """Raises in every fold for a class that one of them could not learn."""
    counts = splits.groups_per_class(examples)
    confined = sorted(label for label, count in counts.items() if count == 1)
    if confined:
        raise UserError(
            "These classes lie within one group each, so the fold that tests it could not learn "
            f"them. Add data, or name the other classes in data.classes:{bullets(confined)}"
        )


def _of_one_group(examples: Sequence[Example], names: Sequence[str], fold: int) -> set[str]:
    if fold >= len(names):
        raise UserError(f"The data has {len(names)} groups, and data.fold counts them from 0.")
    ids = {example.id for example in examples if example.group == names[fold]}
    if not ids:
        raise UserError(f"The group {names[fold]} has no usable file. Take it out of the data.")
    return ids


def _with_units(
    examples: Sequence[Example], leaky: bool, relatives: twins.Relatives | None
) -> Sequence[Example]:
    """Returns the examples with one group for all that must stay together."""
    if leaky:
        return splits.as_strangers(examples)
    return splits.grouped_by_content(examples, relatives) if relatives else examples


def _parts(examples: Sequence[Example], data: ConfigDict) -> list[set[str]]:
    """Deals whole groups into `data.test_folds` parts with the classes in proportion."""
    order = twins.holdout_order(examples, data.seed)
    rest, parts = list(examples), []
    for parts_left in range(data.test_folds, 1, -1):
        places = splits.hold_out(rest, 1 / parts_left, data.seed, order)
        if not places:
            count = len(set(splits.join_groups(examples)))
            raise UserError(
                f"The data has {count} independent groups, which do not fill {data.test_folds} "
                "folds with whole groups. Lower data.test_folds, or set data.leave_one_group_out."
            )
        parts.append({rest[place].id for place in places})
        rest = [example for place, example in enumerate(rest) if place not in places]
    return [*parts, {example.id for example in rest}]
