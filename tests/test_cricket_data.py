"""The cricket builder: labelled frames, and matches with tables of segments."""

import media
import pytest
from media import still

import vidjax
from vidjax.data.builder import load_builder

SCENES = ["bowling", "batting", "boundary", "close-up", "crowd"]
MATCH = [("red", 2), ("blue", 1.5), ("green", 1), ("red", 1), ("blue", 3), ("red", 1.2)]


def listing(path, preset=""):
    data = vidjax.load_config(f"cricket_resnet152_fc{preset}", {"data.path": str(path)}).data
    return load_builder("cricket").listing(data), data


def test_numbers_and_spellings_name_the_five_scenes(tmp_path):
    labels = ["4", "3.0", "Close_Up", "2", "batting", "0"]
    for number in range(6):
        still(tmp_path / f"{number}.jpg", number)
    rows = "".join(f"{n}.jpg,{label},m{n % 2}\n" for n, label in enumerate(labels))
    (tmp_path / "labels.csv").write_text("name,label,match\n" + rows)
    found, _ = listing(tmp_path)
    assert found.classes == SCENES and {e.group for e in found.examples} == {"m0", "m1"}
    assert [SCENES.index(e.label) for e in found.examples] == [4, 3, 3, 2, 1, 0]
    (tmp_path / "labels.csv").write_text("name,label\n0.jpg,0\n1.jpg,5\n")
    with pytest.raises(vidjax.UserError, match="line 3: '5' is not one of the scenes"):
        listing(tmp_path)
    assert listing(tmp_path, ":small")[0].classes == ["0", "5"]


def test_segments_are_stretches_held_out_by_match_or_else_one_by_one(tmp_path):
    table = "Start;End;Label\n0;2;0\n0:02;3,5;Batting\n0:00:04.5;5.5;bowling\n"
    for number, expected in enumerate([3, 6, 3]):
        media.joined(tmp_path / f"m{number}.mp4", MATCH + [("green", 1)] * number)
        (tmp_path / f"m{number}.csv").write_text(table)
        found, _ = listing(tmp_path)
        assert len({example.group for example in found.examples}) == expected
        assert found.leaky == (number < 2)
    assert [(e.path, e.start, e.end, e.label) for e in found.examples] == [
        (str(tmp_path / f"m{number}.mp4"), *row)
        for number in range(3)
        for row in [(0, 2, "bowling"), (2, 3.5, "batting"), (4.5, 5.5, "bowling")]
    ]


def test_one_match_is_split_by_its_segments(tmp_path):
    media.joined(tmp_path / "match.mp4", MATCH)
    rows = "".join(f"{n / 2},{n / 2 + 0.5},{n % 2},{n // 4}\n" for n in range(16))
    (tmp_path / "match.csv").write_text(f"start,end,label,group\n{rows}")
    found, data = listing(tmp_path)
    dataset = load_builder("cricket").build(data, found)
    sides = {(example.group, example.split) for example in dataset.examples}
    assert len(dataset.examples) == 16 and len(sides) == 4 and len({s for _, s in sides}) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("8,12,crowd", "line 3: the segment ends at 12 s, but match.mp4 lasts 9.70 s"),
        ("4,3,crowd", "line 3: the segment ends at 3 s, not after its start"),
        ("-1,0,crowd", "line 3: '-1' is not a time"),
        ("#VALUE!,4,crowd", "line 3: '#VALUE!' is not a time"),
        ("3,4,umpire", "line 3: 'umpire' is not one of the scenes"),
        ("3,4,", "line 3: the label is empty"),
    ],
)
def test_a_faulty_segment_is_named_by_its_row(tmp_path, row, message):
    media.joined(tmp_path / "match.mp4", MATCH)
    (tmp_path / "segments.csv").write_text(f"start,end,label\n0,2,bowling\n{row}\n")
    with pytest.raises(vidjax.UserError, match=message):
        listing(tmp_path)


def matches(folder, count):
    for number in range(count):
        media.joined(folder / f"m{number}.mp4", MATCH + [("green", 1)] * number)


def test_a_segment_tables_splits_and_groups_are_honoured(tmp_path):
    matches(tmp_path, 1)
    (tmp_path / "m0.csv").write_text(
        "start,end,label,split,group,umpire\n"
        "0,2,bowling,train,first,Ann\n2,3,batting,train,first,Ann\n5.5,6.5,batting,Test,last,Bo\n"
    )
    found, _ = listing(tmp_path)
    assert [(e.id, e.split, e.group) for e in found.examples] == [
        ("m0.mp4@0-2", "train", "first"),
        ("m0.mp4@2-3", "train", "first"),
        ("m0.mp4@5.5-6.5", "test", "last"),
    ]
    assert found.grouped_by == "the column group"
    assert "umpire" in found.unused[0]


def test_segment_tables_named_after_splits_give_them(tmp_path):
    matches(tmp_path, 2)
    (tmp_path / "train.csv").write_text("video,start,end,label\nm0,0,1,0\nm0,2,3,1\n")
    (tmp_path / "test.csv").write_text("video,start (ms),end (ms),label\nM1.MP4,2000,3000,1\n")
    assert {e.id: e.split for e in listing(tmp_path)[0].examples} == {
        "m0.mp4@0-1": "train",
        "m0.mp4@2-3": "train",
        "m1.mp4@2-3": "test",
    }


def test_times_in_frames_are_not_taken_for_seconds(tmp_path):
    matches(tmp_path, 1)
    (tmp_path / "m0.csv").write_text("start_frame,end_frame,label\n0,4,0\n5,9,1\n")
    assert [example.start for example in listing(tmp_path)[0].examples] == [0, 0.5]


def test_a_match_whose_table_cannot_be_read_is_not_passed_over(tmp_path):
    matches(tmp_path, 2)
    (tmp_path / "m0.csv").write_text("start,end,label\n0,2,bowling\n")
    (tmp_path / "m1.csv").write_bytes("start,end,label,note\n0,2,batting,é\n".encode("cp1252"))
    for path in (tmp_path, tmp_path / "m1.mp4"):
        with pytest.raises(vidjax.UserError, match=r"m1\.csv, line 2: not UTF-8"):
            listing(path)
