"""From timed rows to examples."""

import itertools

import media
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vidjax
from vidjax import Example
from vidjax.data.builder import load_builder
from vidjax.data.given import builder_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four recordings of 20 s."""
    path = tmp_path_factory.mktemp("recordings")
    for seed, name in enumerate("abcd"):
        media.encode(path / f"{name}.mp4", media.numbered(100 + seed)[seed:], rate=5)
    return path


def listing(folder, rows, header="path,start,end,label", **keys):
    (folder / "segments.csv").write_text("\n".join([header, *rows.split()]))
    keys = {f"data.{key}": value for key, value in keys.items()}
    config = vidjax.load_config("folder", keys | {"data.path": folder / "segments.csv"})
    return load_builder("folder").listing(config.data)


def spans(found, name="a.mp4"):
    return sorted((e.start, e.end, e.label) for e in found.examples if e.path.endswith(name))


def test_a_row_is_an_example_and_its_recording_is_its_group(folder):
    found = listing(folder, "a.mp4,0,2,x a.mp4,2,4,x a.mp4,9,11,y b.mp4,1,3,y c.mp4,15,end,x")
    assert spans(found) == [(0, 2, "x"), (2, 4, "x"), (9, 11, "y")] and found.task == "class"
    assert [example.group for example in found.examples] == ["a.mp4"] * 3 + ["b.mp4", "c.mp4"]


def test_a_wider_group_counts(folder):
    rows = " ".join(
        f"{n}.mp4,0,2,x,{p} {n}.mp4,2,4,y,{p}" for n, p in zip("abcd", "1123", strict=True)
    )
    found = listing(folder, rows, "path,start,end,label,subject", background="rest")
    assert {(e.path[-5], e.group) for e in found.examples} == set(zip("abcd", "1123", strict=True))


def test_overlaps_are_tags_unless_they_come_from_rounding(folder):
    found = listing(folder, "a.mp4,0,2.04,x a.mp4,2,4,y")
    assert found.task == "class" and spans(found) == [(0, 2, "x"), (2.04, 4, "y")]
    found = listing(folder, "a.mp4,0,3,x a.mp4,2,4,y a.mp4,0.5,0.6,z b.mp4,0,2,x")
    assert found.task == "tags" and found.classes == ["x", "y", "z"]
    assert [(e.start, e.end, e.tags) for e in found.examples] == [
        (0, 0.5, ("x",)),
        (0.5, 0.6, ("x", "z")),
        (0.6, 2, ("x",)),
        (2, 3, ("x", "y")),
        (3, 4, ("y",)),
        (0, 2, ("x",)),
    ]


def test_one_class_or_number_leaves_out_the_time_that_has_two(folder):
    found = listing(folder, "a.mp4,0,3,1 a.mp4,2,4,2", task="class")
    assert spans(found) == [(0, 2, "1"), (3, 4, "2")]
    assert str(found.ignored[0]).endswith("a.mp4 (2 s to 3 s): is labelled both 1 and 2")
    found = listing(folder, "a.mp4,0,3,1 a.mp4,2,20,2", task="number", segment_length=1)
    assert [(e.start, e.end, e.value) for e in found.examples] == [(0, 2, 1), (3, 20, 2)]


def test_the_background_is_cut_to_the_length_of_the_events(folder):
    found = listing(folder, "a.mp4,4,6,x a.mp4,6.5,8.5,Rest a.mp4,14.5,19.5,x", background="rest")
    rest = [(0, 2), (2, 4), (6.5, 8.5), (8.5, 10.5), (10.5, 12.5), (12.5, 14.5)]
    assert [span[:2] for span in spans(found) if span[2] == "Rest"] == rest
    assert found.classes == ["Rest", "x"]


def test_a_recording_without_events_is_divided_too(folder):
    found = listing(folder, "a.mp4,0,5,x b.mp4,,,rest", background="rest")
    assert spans(found, "b.mp4") == [(start, start + 5, "rest") for start in range(0, 20, 5)]


@pytest.mark.parametrize("task", ["", "tags"])
def test_other_classes_become_background_but_dropped_ones_do_not(folder, task):
    rows = "a.mp4,0,5,x a.mp4,5,10,y a.mp4,10,15,unclear b.mp4,0,5,y"
    keys = {"background": "rest", "classes": ("x", "rest"), "drop": ("unclear",)}
    found = listing(folder, rows, task=task, **keys)
    assert spans(found) == [(0, 5, "x"), (5, 10, "rest"), (15, 20, "rest")]
    assert spans(found, "b.mp4") == [(start, start + 5, "rest") for start in range(0, 20, 5)]
    rows = [row for one in found.timelines for row in one["rows"] if row[2] != []]
    assert rows == [(0, 5, ["x"]), (10, 15, None)]


def test_a_long_segment_is_divided_and_gives_a_bounded_number_of_parts(folder):
    rows = "a.mp4,0,2,x a.mp4,2,4,x a.mp4,4,12,y"
    assert spans(listing(folder, rows))[2:] == [(start, start + 2, "y") for start in (4, 6, 8, 10)]
    parts = [span for span in spans(listing(folder, rows, segment_length=0.1)) if span[2] == "y"]
    assert len(parts) == 32 and (parts[0][0], parts[-1][1]) == (4, 12)


tenths = st.tuples(st.integers(0, 190), st.integers(1, 150), st.sampled_from("xyz"))


@settings(max_examples=40)
@given(st.lists(tenths, min_size=1, max_size=6, unique=True))
def test_examples_never_overlap_and_have_the_labels_of_their_time(folder, drawn):
    rows = [(start / 10, min(start + length, 200) / 10, label) for start, length, label in drawn]
    video = folder / "a.mp4"
    examples = [Example(str(n), video, c, start=a, end=b) for n, (a, b, c) in enumerate(rows)]
    data = vidjax.load_config("folder", {"data.background": "rest"}).data
    found = sorted(builder_of(examples).listing(data).examples, key=lambda e: e.start)
    assert len({example.id for example in found}) == len(found)
    assert all(first.end <= second.start for first, second in itertools.pairwise(found))
    for example in found:
        for time in (example.start + 1e-3, example.end - 1e-3):
            expected = {label for start, end, label in rows if start < time < end} or {"rest"}
            assert set(example.labels) == expected


def test_a_time_outside_the_video_names_its_row(folder):
    with pytest.raises(vidjax.UserError, match=r"line 3.*ends at 25 s, but a\.mp4 lasts 20\.00 s"):
        listing(folder, "a.mp4,0,2,x a.mp4,19,25,y")
    late = [Example("late", folder / "a.mp4", "x", start=21, end=22)]
    with pytest.raises(vidjax.UserError, match="late: the segment starts at 21 s"):
        builder_of(late).listing(vidjax.load_config("folder", {"data.background": "rest"}).data)


def test_classes_of_one_group_go_only_where_they_block_the_split(folder):
    common = " ".join(f"{name}.mp4,0,2,x {name}.mp4,2,4,y {name}.mp4,4,6,x" for name in "abcd")
    assert listing(folder, f"{common} a.mp4,6,8,p b.mp4,6,8,q").classes == ["p", "q", "x", "y"]
    found = listing(folder, f"{common} a.mp4,6,8,p b.mp4,6,8,q c.mp4,6,8,r")
    assert found.classes == ["x", "y"] and "p, q, r" in found.reading and len(found.ignored) == 3
    assert found.timelines[0]["rows"][-1] == (6, 8, ["p"])
    assert listing(folder, f"{common} a.mp4,6,8,p", leave_one_group_out=True).classes == ["x", "y"]


def test_the_keys_of_segments_are_refused_for_clips(colours):
    with pytest.raises(vidjax.UserError, match=r"data\.background would have no effect"):
        vidjax.train(media.config(colours, data__background="rest"))


@pytest.mark.parametrize(
    "keys",
    [{"seed": seed} for seed in range(4)]
    + [{"data.leave_one_group_out": True, "data.fold": fold} for fold in range(4)],
)
def test_the_falls_split_by_person(real_data, keys):
    data = vidjax.load_config("folder:small", keys | {"data.path": real_data / "falls"}).data
    builder = load_builder("folder")
    dataset = builder.build(data, builder.listing(data))
    sides = {(example.group, example.split) for example in dataset.examples}
    assert dataset.task == "tags" and len(dataset.classes) == 8
    assert len(sides) == 4 and len({split for _, split in sides}) == 3
