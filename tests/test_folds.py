"""Cross-validation in which the test split rotates."""

import collections
import dataclasses
import shutil

import media
import pytest

from vidjax.base.errors import UserError
from vidjax.data.checking import checked_dataset
from vidjax.training import checking


def fold_of(data, fold, examples=None, **keys):
    changes = {f"data__{key}": value for key, value in keys.items()}
    plan = checking.check(media.config(data, data__fold=fold, **changes), examples)
    return checked_dataset(plan.listing, plan.config.data)


def ids(dataset, split):
    return [example.id for example in dataset.split(split)]


def with_people(colours):
    """Returns the examples as those of five people, of whom the first is the given test split."""
    listed = checking.check(media.config(colours)).listing.examples
    return [
        dataclasses.replace(e, group=f"p{n % 5}", split="train" if n % 5 else "test")
        for n, e in enumerate(listed)
    ]


def test_every_example_is_tested_once_and_never_beside_its_copy(colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    shutil.copy(data / "red/red0.mp4", data / "red/again.mp4")
    datasets = [fold_of(data, fold, test_folds=4) for fold in range(4)]
    tested = collections.Counter(name for one in datasets for name in ids(one, "test"))
    assert len(tested) == 31 and set(tested.values()) == {1}
    for dataset in datasets:
        assert len(dataset.examples) == 31 and 6 <= len(dataset.split("test")) <= 10
        assert {e.label for e in dataset.split("test")} == set(dataset.classes)
        assert (
            len({e.split for e in dataset.examples if e.id[4:] in ("red0.mp4", "again.mp4")}) == 1
        )


@pytest.mark.parametrize("keys", [{"leave_one_group_out": True}, {"test_folds": 5}])
def test_given_splits_are_pooled_and_groups_stay_whole(colours, keys):
    tested = []
    for fold in range(5):
        dataset = fold_of("", fold, with_people(colours), **keys)
        assert len({(e.group, e.split) for e in dataset.examples}) == 5
        tested += {e.group for e in dataset.split("test")}
    assert sorted(tested) == ["p0", "p1", "p2", "p3", "p4"]


def test_weizmann_leaves_out_each_person(real_data):
    datasets = [fold_of(real_data / "weizmann", n, leave_one_group_out=True) for n in (0, 8)]
    assert [[e.group for e in one.split("test")] for one in datasets] == [
        ["daria"] * 4,
        ["shahar"] * 4,
    ]
    assert [len(one.examples) for one in datasets] == [36, 36]


@pytest.mark.parametrize(
    ("fold", "keys", "message"),
    [
        (0, {"test_folds": 1}, "at least 2"),
        (3, {"test_folds": 3}, "counts them from 0"),
        (5, {"leave_one_group_out": True}, "has 5 groups"),
        (0, {"test_folds": 6}, "5 independent groups"),
        (0, {"test_folds": 3, "folds": 2}, "Set only one"),
        (0, {"test_folds": 3, "test_fraction": 0.5}, "test_fraction would have no effect"),
    ],
)
def test_impossible_folds_are_named(colours, fold, keys, message):
    with pytest.raises(UserError, match=message):
        fold_of("", fold, with_people(colours), **keys)


@pytest.mark.parametrize("keys", [{"leave_one_group_out": True}, {"test_folds": 3}])
def test_a_class_within_one_group_is_named_in_every_fold(colours, keys):
    examples = [
        dataclasses.replace(e, group="p4") if e.label == "red" else e for e in with_people(colours)
    ]
    with pytest.raises(UserError, match=r"within one group.*\n  red$"):
        fold_of("", 0, examples, **keys)


def test_leaving_a_group_out_needs_groups(colours):
    with pytest.raises(UserError, match="needs a group for every example"):
        fold_of(colours, 0, leave_one_group_out=True)
