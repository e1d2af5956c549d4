"""What a label table's columns of groups and of times do to its examples."""

import collections

import media
import pytest

from vidjax.base.errors import UserError
from vidjax.data import layouts


def listed(folder, count=24, scoring=False, **columns):
    """Lists a table of two classes, in which each column is a function of the row's number."""
    lines = [",".join(["path", "label", *columns])]
    for row in range(count):
        (folder / f"{row}.mp4").touch()
        cells = [f"{row}.mp4", "ab"[row % 2], *(value(row) for value in columns.values())]
        lines.append(",".join(map(str, cells)))
    (folder / "labels.csv").write_text("\n".join(lines))
    return layouts.discover(folder, layouts.Options(scoring=scoring))


def sizes(listing):
    return sorted(collections.Counter(example.group for example in listing.examples).values())


@pytest.mark.parametrize(
    "name", "subject Person patient_id site Session_No participantID actor group match_id".split()
)
def test_a_column_of_people_or_occasions_gives_the_groups(tmp_path, name):
    listing = listed(tmp_path, **{name: lambda row: row // 4})
    assert [example.group for example in listing.examples] == [str(n // 4) for n in range(24)]
    assert listing.grouped_by == f"the column {name}"


def test_one_number_spelled_in_three_ways_is_one_person(tmp_path):
    spellings = ["{}", "0{}", "{}.0", " {} "]
    assert sizes(listed(tmp_path, subject=lambda n: spellings[n % 4].format(n // 4))) == [4] * 6


def test_people_within_sites_keep_both_whole(tmp_path):
    listing = listed(tmp_path, site=lambda row: row // 8, patient=lambda row: row // 2)
    assert (sizes(listing), listing.grouped_by) == ([8] * 3, "the columns patient and site")


@pytest.mark.parametrize(
    "other",
    [
        {"session": lambda row: row % 4 // 2},  # numbered afresh for each person
        {"site": lambda row: row // 12},  # only two
    ],
)
def test_a_column_that_would_join_too_much_is_named_and_people_stay_whole(tmp_path, other):
    listing = listed(tmp_path, subject=lambda row: row // 4, **other)
    assert (sizes(listing), listing.grouped_by) == ([4] * 6, "the column subject")
    assert f"{next(iter(other))} of labels.csv (for groups, it would leave" in listing.unused[0]


def test_a_given_split_may_share_sites_but_not_people(tmp_path):
    def split(row):
        return "test" if row < 8 else "train"

    listing = listed(tmp_path, split=split, site=lambda n: n // 2 % 4, person=lambda n: n // 4)
    assert listing.grouped_by == "the column person"
    assert "site of labels.csv (for groups, the given split" in listing.unused[0]
    with pytest.raises(
        UserError, match=r"(?s)puts one person on different sides.*1: test and train"
    ):
        listed(tmp_path, split=split, person=lambda row: row // 6)


def test_too_few_people_to_split_can_still_be_scored(tmp_path):
    assert listed(tmp_path, subject=lambda row: "ann").grouped_by == ""
    assert sizes(listed(tmp_path, scoring=True, subject=lambda row: row // 12)) == [12, 12]
    with pytest.raises(UserError, match="subject has only two values"):
        listed(tmp_path, subject=lambda row: row // 12)


def test_one_person_is_one_group_across_the_tables_of_the_splits(tmp_path):
    for name in ("train", "test"):
        rows = [f"{name}{n}.mp4,x,{person}\n" for n, person in enumerate(["ann", f"{name}er"])]
        (tmp_path / f"{name}.csv").write_text("path,label,actor\n" + "".join(rows))
        for row in rows:
            (tmp_path / row.split(",")[0]).touch()
    with pytest.raises(UserError, match="ann: test and train"):
        layouts.discover(tmp_path)


def test_every_column_that_was_not_used_is_named(tmp_path):
    found = listed(tmp_path, camera=str, tag=str, blank=lambda row: "", subject=str, **{"": str})
    names = ["the column camera", "the column tag", "column 7"]
    assert found.unused == [f"{name} of labels.csv" for name in names]


def stretches(folder, rows):
    for name in ("a", "b"):
        media.joined(folder / f"{name}.mp4", [("red", 4), ("blue", 6)])
    (folder / "labels.csv").write_text("video,label,start,end\n" + rows)
    return sorted((e.id, e.start, e.end) for e in layouts.discover(folder).examples)


def test_start_and_end_make_stretches_with_ids_of_their_own(tmp_path):
    rows = "a.mp4,red,0,4\na.mp4,blue,0:04,10.4\na.mp4,red,0.0,4.0\nb.mp4,x,,\nb.mp4,y,9,end\n"
    assert stretches(tmp_path, rows) == [
        ("a.mp4@0-4 (labels.csv, line 2)", 0, 4),
        ("a.mp4@4-10.4 (labels.csv, line 3)", 4, 10.4),
        ("b.mp4", 0, None),
        ("b.mp4@9-end (labels.csv, line 6)", 9, None),
    ]


def test_the_times_of_clips_that_are_already_cut_are_not_applied_again(tmp_path):
    rows = "a.mp4,x,417,427\nb.mp4,y,5,15\n"
    assert stretches(tmp_path, rows) == [("a.mp4", 0, None), ("b.mp4", 0, None)]


@pytest.mark.parametrize(
    "rows", ["a.mp4,x,0,100\nb.mp4,y,0,40\n", "a.mp4,x,0,4\na.mp4,y,20,30\n", "a.mp4,x,10,inf\n"]
)
def test_frame_numbers_and_times_past_the_end_are_refused(tmp_path, rows):
    with pytest.raises(UserError, match=r"line \d: .*a\.mp4 lasts 10\.00 s.*not as frame numbers"):
        stretches(tmp_path, rows)


def test_a_still_has_no_stretch(tmp_path):
    (tmp_path / "c.jpg").touch()
    with pytest.raises(UserError, match=r"line 2: c\.jpg is a still"):
        stretches(tmp_path, "c.jpg,x,0,1\n")


def test_real_falls_are_stretches_of_four_people(real_data):
    listing = layouts.discover(real_data / "falls")
    assert len({example.id for example in listing.examples}) == len(listing.examples) == 48
    assert {example.group for example in listing.examples} == set("1234")
    (fall,) = (e for e in listing.examples if e.id.startswith("videos/Fall/s1_15.mp4@1.8-6 "))
    assert (fall.label, fall.start, fall.end) == ("Falling (SW)", 1.8, 6)
