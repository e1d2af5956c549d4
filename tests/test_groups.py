"""Groups from file names, and the sentences that qualify a score."""

import dataclasses

import pytest

from vidjax.data import groups, unseen
from vidjax.data.examples import Dataset, Example, Listing
from vidjax.data.qualifications import are_independent, qualifications

CLASSES = ("bend", "wave", "cover drive")


def listing(template, count=6):
    """Fills in the template for so many files of each class."""
    people = ("Eli", "ido", "zoë")
    examples = []
    for label in CLASSES:
        for n in range(count):
            stem = template.format(person=people[n % 3], third=n % 3 + 1, n=n, label=label)
            examples.append(Example(f"{label}/{stem}", f"/data/{label}/{stem}.mp4", label))
    return Listing(examples)


@pytest.mark.parametrize(
    ("template", "first"),
    [
        ("{person}_{label}{n}", "eli"),
        ("{person} - {n}", "eli"),
        ("s{third}_{n}", "s1"),
        ("person0{third}_{label}_d{n}", "person01"),
        ("subject_{third}_{n}", "subject_1"),
        ("0{third}_{label}_{n}", "01"),
        ("video{third}_clip{n}", "video1"),
        ("2024-05-0{third}_{n}", "2024-05-01"),
        ("2024050{third}_10150{n}", "20240501"),
    ],
)
def test_a_first_part_that_recurs_across_classes_is_a_group(template, first):
    found = groups.with_groups(listing(template), "auto")
    assert found.examples[0].group == first and len({e.group for e in found.examples}) == 3
    assert groups.describe(found.examples, found.grouped_by).startswith(
        f"Groups come from the first part of the file names (3: {first}, "
    )
    assert not any(e.group for e in groups.with_groups(listing(template), "").examples)


@pytest.mark.parametrize(
    "template",
    [
        "IMG_001{n}",
        "VID_2024050{third}_{n}",
        "clip_{n}",
        "video{n}",
        "video{n}_final",
        "{n}_{label}_main",
        "part{third}_{n}",
        "20240501_10150{n}",
        "2024-05-01 10.15.0{n}",
        "{label}_{n}",
        "{label}{third}_{n}",
        "myproject_{n}",
    ],
)
def test_other_first_parts_are_not(template):
    assert groups.with_groups(listing(template), "auto") == listing(template)


def test_the_prefixes_of_several_cameras_are_not_groups():
    examples = [
        Example(f"{label}{prefix}{n}", f"{prefix}_{n}.mp4", label)
        for label in CLASSES
        for prefix in ("IMG", "VID", "PXL", "MVI")
        for n in range(2)
    ]
    assert not any(e.group for e in groups.with_groups(Listing(examples), "auto").examples)


def test_a_person_of_training_is_known_in_new_data_that_shows_no_pattern():
    found = groups.with_groups(listing("{person}_{n}"), "auto")
    trained = [dataclasses.replace(e, digest=e.id, split="train") for e in found.examples]
    seen = unseen.Seen(Dataset(found.classes, trained, [], [], grouped_by=found.grouped_by), 0)
    new = [Example(name, f"{name}_9.mp4", "bend", digest=name) for name in ("eli", "ann")]
    fair = unseen.unseen(new, [seen], found.classes)
    assert [(example.id, example.group) for example in fair.examples] == [("ann", "ann")]
    assert fair.dropped[0].reason == "the run trained on its group, eli"


def dataset(group, missing=(), **fields):
    examples = [
        Example(f"{label} {split}", "clip.mp4", label, group and f"{group}{n}", split)
        for label in "ab"
        for n, split in enumerate(("train", "validation", "test"))
        if (label, split) not in missing
    ]
    return Dataset(["a", "b"], examples, [], [], **fields)


@pytest.mark.parametrize(
    ("data", "independent", "words"),
    [
        (dataset("person"), True, []),
        (dataset("", generated=True), True, []),
        (dataset(""), False, ["assumes unrelated clips"]),
        (dataset("like 0123456789a"), False, ["assumes unrelated clips"]),
        (dataset("person", leaky=True), False, ["leaky"]),
        (dataset("person", [("b", "test")]), True, ["no test example of b"]),
        (dataset("person", [("a", "validation")]), True, ["no validation example of a"]),
        (dataset("person", same_scene=["a test", "a validation"]), True, ["1 of the 2 scored"]),
    ],
)
def test_a_score_comes_with_its_qualifications(data, independent, words):
    sentences = qualifications(data, data.split("test"))
    assert are_independent(data, data.split("test")) == independent
    assert all(word in sentence for word, sentence in zip(words, sentences, strict=True))
