"""Renaming classes, reading labels as tags or numbers, and splitting those."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidjax.base.errors import UserError
from vidjax.data import groups, labels, numbers, splits
from vidjax.data.examples import Example, Listing


def listing(texts):
    return Listing([Example(str(n), f"{n}.mp4", str(text)) for n, text in enumerate(texts)])


def targets(found):
    return [example.target for example in found.examples]


def read(*texts):
    values, unit = numbers.read({text: f"row {n}" for n, text in enumerate(texts, 1)})
    return [values[text] for text in texts], unit


@pytest.mark.parametrize(
    ("texts", "values", "unit"),
    [
        (["-3", "0", "+2.5", ".5", "1e-3"], [-3, 0, 2.5, 0.5, 0.001], ""),
        (["1,5", "1,250", "\N{MINUS SIGN}2", "1,5E-03"], [1.5, 1.25, -2, 0.0015], ""),
        (["0,125", "1,250"], [0.125, 1.25], ""),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7], ""),
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567], ""),
        (["1\N{NO-BREAK SPACE}234,5", "1'000"], [1234.5, 1000], ""),
        (["1.250", "2.125", "3"], [1.25, 2.125, 3], ""),
        (["12 kg", "3.5kg"], [12, 3.5], "kg"),
        (["40%", "2,5 %"], [40, 2.5], "%"),
        (["$1,200.50", "($3)", "-$4", "$-5"], [1200.5, -3, -4, -5], "$"),
        (["'-3", " 4 ", "\uff11\uff0e\uff15"], [-3, 4, 1.5], ""),
    ],
)
def test_numbers_are_read_as_people_write_them(texts, values, unit):
    assert read(*texts) == (values, unit)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,250", "3"], "row 1: the label '1,250' could be 1250 or 1.25"),
        (["1.250", "980"], "could be 1.25 or 1250"),
        (["1,5", "2.5"], "'1,5' has a decimal comma, but '2.5' has a decimal point"),
        (["1 kg", "500 g"], "row 2: .* not in one unit"),
        *(
            (["1", text], "row 2: .* is not a number")
            for text in ["", "n/a", "nan", "inf", "1e999", "1-2", "1:30", "1.2.3", "1 2", "--1"]
        ),
        (["1/2", "3/2"], "is not a number"),
        (["1m30", "2m30"], "is not a number"),
    ],
)
def test_what_is_no_plain_number_is_named(texts, message):
    with pytest.raises(UserError, match=message):
        read(*texts)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ", ", ".'"]),
    st.sampled_from([0, 1, 2, 3, 4]),
    st.booleans(),
)
def test_a_column_is_read_rightly_or_refused(wholes, marks, decimals, grouped):
    values = [whole / 10**decimals for whole in wholes]
    texts = [f"{value:{',' if grouped else ''}.{decimals}f}" for value in values]
    texts = [text.translate(str.maketrans(".,", marks)) for text in texts]
    try:
        found = read(*texts)[0]
    except UserError as error:
        assert "could be" in str(error) and decimals in (0, 3)
        return
    # Nothing tells 1.250 and 2.500 from decimals, and those are far more common.
    is_hidden = marks == ",." and grouped and not decimals and all(t.count(".") < 2 for t in texts)
    assert is_hidden or found == values


@pytest.mark.parametrize(
    "texts",
    [
        np.linspace(-1, 1, 30).round(2),
        list(range(18, 60)) * 5,
        [f"{n},5" for n in range(12)] * 4 + ["n/a"],
        list(range(12)) * 4 + [12],
        [f"{n} kg" for n in range(5)],
    ],
)
def test_many_different_numbers_never_become_classes_by_themselves(texts):
    with pytest.raises(UserError, match=r"data\.task=number"):
        labels.for_task(listing(texts), "")
    assert len(labels.for_task(listing(texts), "class").classes) == len(set(texts))


@pytest.mark.parametrize(
    "texts",
    [
        list(range(101)) * 3,
        [5, 20, 300] * 2,
        [f"c{n:03}" for n in range(50)],
        [f"{n}_{name}" for n, name in enumerate("abcdefghijklmnop", 5)],
        ["a; b", "c"],
    ],
)
def test_class_numbers_and_names_stay_classes(texts):
    assert labels.for_task(listing(texts), "") == listing(texts)


def test_labels_that_look_like_tags_need_a_word():
    found = listing(["a;b", " b ; a ;", "a", ""])
    with pytest.raises(UserError, match=r"'a;b' looks like 2 tags"):
        labels.for_task(listing(["a;b", "a"]), "")
    tagged = labels.for_task(found, "tags")
    assert [e.tags for e in tagged.examples] == [("a", "b"), ("a", "b"), ("a",), ()]
    with pytest.raises(UserError, match=r"0\.mp4 has 2"):
        labels.for_task(tagged, "class")
    with pytest.raises(UserError, match="differ only in case"):
        labels.for_task(listing(["a; B", "b"]), "tags")


def test_examples_from_python_bring_their_task():
    assert labels.for_task(Listing([Example(tags=("a",)), Example(label="b")]), "").task == "tags"
    assert labels.for_task(Listing([Example(value=0)]), "").task == "number"


def test_classes_are_renamed_merged_swapped_and_dropped():
    found = listing(["jog", "Sprint", "Run", "a", "b", "other"])
    rules = ["jog=run", "sprint = run", "a=b", "b=a"]
    assert targets(labels.renamed(found, "", rules, ["Other"], True)) == [*["Run"] * 3, "b", "a"]
    tagged = labels.renamed(listing(["jog; sprint; x", "x"]), "tags", rules[:2], ["x"], True)
    assert [example.tags for example in tagged.examples] == [("run",), ()]
    assert targets(labels.renamed(found, "", ["skip=hop"], ["hop"])) == targets(found)
    for rename, drop, message in [
        (["jig=run"], [], "data.rename: there is no class 'jig'"),
        ([], ["otter"], "data.drop: there is no class 'otter'"),
        (["jog"], [], "such as jog=run"),
        (["jog="], [], "name it in data.drop"),
        (["a=b", "A=c"], [], "two new names"),
        ([], found.classes, "No example is left"),
    ]:
        with pytest.raises(UserError, match=message):
            labels.renamed(found, "", rename, drop, True)


def test_two_labels_of_a_stretch_that_are_merged_count_once():
    found = Listing([Example(name, "a.mp4", name, start=1, end=2) for name in ("jog", "run")])
    assert targets(labels.renamed(found, "", ["jog=run"], [])) == ["run"]


def assigned(examples, seed):
    named = [dataclasses.replace(e, id=str(n), digest=str(n)) for n, e in enumerate(examples)]
    found = splits.assign(named, seed, 0.2, 0.16)
    return [[e for e in found if e.split == split] for split in ("train", "validation", "test")]


@pytest.mark.parametrize("seed", range(5))
def test_a_split_has_each_tag_in_proportion_however_rare(seed):
    random = np.random.default_rng(seed)
    sizes = {"common": 240, "usual": 150, "some": 30, "rare": 5, "three": 3}
    holders = {tag: set(random.permutation(300)[:size]) for tag, size in sizes.items()}
    parts = assigned(
        [Example(tags=[t for t in sizes if n in holders[t]]) for n in range(300)], seed
    )
    assert len(parts[2]) == pytest.approx(60, abs=6)
    for tag, size in sizes.items():
        counts = [sum(tag in example.tags for example in part) for part in parts]
        assert min(counts) >= 1 and counts[2] == pytest.approx(0.2 * size, rel=0.15, abs=1.5)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_has_low_and_high_numbers_in_proportion(seed):
    examples = [Example(value=1.1**n, group=str(n // 2)) for n in range(100)]
    train, _, test = assigned(examples, seed)
    assert np.bincount([int(example.id) // 20 for example in test]).tolist() == [4] * 5
    assert {e.group for e in train}.isdisjoint(e.group for e in test)


def test_a_person_with_one_number_in_all_their_files_is_a_group():
    people = {"ann": 31, "bob": 45, "eve": 45}
    examples = [Example(path=f"{p}_{n}.mp4", value=age) for p, age in people.items() for n in "ab"]
    assert {e.group for e in groups.with_groups(Listing(examples), "auto").examples} == set(people)
