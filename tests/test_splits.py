import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidjax.base.errors import UserError
from vidjax.data import splits
from vidjax.data.examples import Example
from vidjax.tasks import metrics


def example(number, label, group="", digest=None, split=""):
    return Example(
        str(number),
        str(number),
        str(label),
        str(group),
        split,
        digest=str(number if digest is None else digest),
    )


def sides(examples, field):
    found = collections.defaultdict(set)
    for e in examples:
        found[getattr(e, field)].add(e.split)
    return found


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 300)), max_size=60),
    st.integers(0, 99),
)
def test_no_group_and_no_content_is_ever_on_two_sides(rows, seed):
    alone = [example(1000 + n, n % 3, f"own {n}") for n in range(12)]
    examples = alone + [example(n, *row) for n, row in enumerate(rows)]
    assigned = splits.assign(examples, seed, 0.2, 0.16)
    assert [dataclasses.replace(e, split="") for e in assigned] == examples
    assert all(
        len(s) == 1 for field in ("group", "digest") for s in sides(assigned, field).values()
    )
    assert all("train" in s for s in sides(assigned, "label").values())
    assert splits.assign(examples[::-1], seed, 0.2, 0.16) == assigned[::-1]


@given(st.lists(st.integers(3, 80), min_size=2, max_size=5), st.integers(0, 99))
def test_classes_stay_in_proportion(sizes, seed):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    assigned = splits.assign([example(n, label) for n, label in enumerate(labels)], seed, 0.2, 0.16)
    for label, size in enumerate(sizes):
        counts = collections.Counter(e.split for e in assigned if e.label == str(label))
        assert abs(counts["test"] - max(0.2 * size, 1)) <= 0.5
        assert abs(counts["validation"] - max(0.16 * (size - counts["test"]), 1)) <= 0.5


@given(st.integers(2, 6), st.integers(0, 99))
def test_folds_validate_on_every_example_once_and_share_the_test_split(folds, seed):
    examples = [example(n, n % 2, n // 4) for n in range(80)]
    runs = [splits.assign(examples, seed, 0.2, 0.16, folds, fold) for fold in range(folds)]
    for parts in zip(*runs, strict=True):
        assert sorted(e.split for e in parts) in (
            ["test"] * folds,
            ["train"] * (folds - 1) + ["validation"],
        )


def test_a_new_file_moves_few_others():
    examples = [example(n, n % 2) for n in range(200)]
    before, after = (
        splits.assign(e, 0, 0.2, 0.16) for e in (examples, [*examples, example(200, 0)])
    )
    assert sum(old != new for old, new in zip(before, after, strict=False)) <= 3


def test_the_training_copy_of_a_test_file_is_dropped_and_named():
    kept, dropped = splits.drop_leaks(
        [example(0, "a", digest="x", split="train"), example(1, "a", digest="x", split="test")]
    )
    assert [e.id for e in kept] == ["1"]
    assert list(map(str, dropped)) == ["0: is in train, and identical to 1 in test"]


def test_a_given_split_that_tears_a_group_is_refused():
    with pytest.raises(UserError, match="ann: test and train"):
        splits.assign(
            [example(0, "a", "ann", split="train"), example(1, "a", "ann", split="test")],
            0,
            0.2,
            0.16,
        )


def test_too_few_examples_get_a_message():
    with pytest.raises(UserError, match="at least three files"):
        splits.assign([example(n, n % 2) for n in range(4)], 0, 0.2, 0.16)


def test_intervals_resample_groups_not_copies():
    right = np.arange(40) < 32
    alone = metrics.mean_interval(right, np.arange(40))
    np.testing.assert_allclose(alone, [0.658, 0.901], atol=0.01)  # Jeffreys, for 32 of 40
    np.testing.assert_allclose(
        metrics.mean_interval(right.repeat(4), np.arange(40).repeat(4)), alone
    )
    low, high = metrics.mean_interval(np.ones(100), np.arange(100) // 5)
    assert low == pytest.approx(0.883, abs=0.01) and high == 1


def test_scores_agree_with_a_count_by_hand():
    examples = [example(n, label) for n, label in enumerate("aaab")]
    scores = metrics.of_classes(examples, np.eye(3)[[0, 0, 1, 1]], ["a", "b", "c"])
    assert scores["confusion"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert (scores["accuracy"], scores["macro_precision"]) == (0.75, 0.75)
    assert scores["macro_recall"] == pytest.approx(5 / 6)
    assert scores["macro_f1"] == pytest.approx((0.8 + 2 / 3) / 2)
