"""Tables, lists and JSON that have no format of their own, and the search for them in a folder."""

import datetime
import json

import media
import openpyxl
import pytest
from labelled import discover, make, offered, read, summary

from vidjax.base.errors import UserError
from vidjax.data import layouts

CLIPS = "videos/a1.mp4 videos/b2.mp4 videos/c3.mp4"
PLAIN = ["a1.mp4 walk", "b2.mp4 run", "c3.mp4 walk"]
LABELS = {"a1": "walk", "b2": "run", "c3": "walk"}


def lines(form, header=""):
    return header + "".join(form.format(*row) + "\n" for row in LABELS.items())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", lines("{},{}", "video_id,label\n")),
        ("labels.csv", lines("7,{},{}", "id,clip_id,label\n")),
        ("labels.csv", lines("{}.avi,{}", "file,label\n")),
        ("labels.csv", lines(r"C:\Users\ann\set\{}.mp4,{}", "path,label\n")),
        ("labels.csv", lines(r"\\server\share\videos\{}.MP4,{}", "path,label\n")),
        ("labels.csv", lines("https://example.org/v/{}.mp4?sig=1,{}", "url,label\n")),
        ("labels.csv", lines("gs://bucket/{}.mp4,{},0,inf")),
        ("labels.csv", lines("videos,{}.mp4,{}", "folder,file,label\n")),
        ("labels.csv", lines("{}.mp4;{}", "Datei;Klasse\n")),
        ("labels.csv", lines("{}.mp4;{};x", "Datei;label;Notiz\n")),
        ("labels.csv", lines("{1},{0}.mp4")),
        ("labels.csv", lines("{};{}")),
        ("labels.csv", lines("{};{}", "Kennung;Klasse\n")),
        ("labels.csv", lines("{},\"['{}']\"", "name,labels\n")),
        ("labels.csv", "file,class_id,class_name\na1,0,walk\nb2,1,run\nc3,0,walk\n"),
        ("labels.csv", "file,walk,run\na1,x,\nb2,,X\nc3,TRUE,false\n"),
        ("labels.csv", lines("x,{},{}", "Notiz,Kennung,label\n")),
        ("list.txt", lines("{}.mp4 7 {}", "video frames label\n")),
        ("list.txt", lines("{}.mp4 100 {}")),
        ("annotations/all.tsv", lines("{}.mp4\t{}")),
        ("info.json", LABELS),
        ("info.json", {"walk": ["a1.mp4", "c3.mp4"], "run": ["b2.mp4"]}),
        ("info.json", {"v": 1, "clips": [{"video": k, "label": v} for k, v in LABELS.items()]}),
        ("metadata.jsonl", lines('{{"file_name": "videos/{}.mp4", "label": ["{}"]}}')),
    ],
)
def test_one_data_set_in_many_forms(tmp_path, name, content):
    make(tmp_path / "set", CLIPS, {name: content})
    assert read(tmp_path / "set") == read(tmp_path / "set" / name) == PLAIN


def test_ids_that_a_spreadsheet_took_for_numbers(tmp_path):
    make(tmp_path, "v/007.mp4 v/010.mp4", {"train.csv": "id,target\n7,0\n10,1\n"})
    assert read(tmp_path) == ["007.mp4 0", "010.mp4 1"]


def test_a_column_that_counts_the_rows_does_not_name_the_clips(tmp_path):
    make(tmp_path, "1.mp4 2.mp4", {"labels.csv": "id,Datei,label\n1,2.mp4,x\n2,1.mp4,y\n"})
    assert read(tmp_path) == ["1.mp4 y", "2.mp4 x"]


def test_a_missing_file_does_not_take_the_place_of_its_namesake(tmp_path):
    table = "path,label\n/old/day1/a.mp4,x\n/old/day2/a.mp4,y\n/old/day1/b.mp4,x\n"
    make(tmp_path, "day1/b.mp4 day2/a.mp4", {"labels.csv": table})
    paths = {e.label + e.path[-5]: e.path for e in discover(tmp_path).examples}
    assert paths["ya"] == str(tmp_path / "day2/a.mp4") and paths["xa"] == "/old/day1/a.mp4"


@pytest.mark.parametrize(
    ("videos", "rows", "message"),
    [
        ("p/a.mp4 q/a.mp4", "a,x\n", "a could mean .*p/a.mp4 or .*q/a.mp4"),
        ("v/a.mp4", "/p/a.mp4,x\n/q/a.mp4,y\n", "both /p/a.mp4 and /q/a.mp4 could mean"),
    ],
)
def test_names_that_fit_two_files_are_refused(tmp_path, videos, rows, message):
    with pytest.raises(UserError, match=message):
        discover(make(tmp_path, videos, {"labels.csv": "path,label\n" + rows}))


def test_metadata_in_each_split(tmp_path):
    files = {f"{split}/metadata.csv": "file_name,label\na.mp4,x\n" for split in ("train", "test")}
    make(tmp_path, "train/a.mp4 test/a.mp4", files)
    assert read(tmp_path) == ["a.mp4 x test", "a.mp4 x train"]


def test_a_competitions_files_without_labels_are_named(tmp_path):
    files = {
        "train.csv": "id,target\n11,0\n12,1\n",
        "test.csv": "id\n13\n",
        "sample_submission.csv": "id,target\n13,0\n",
    }
    found = discover(make(tmp_path, "train/11.mp4 train/12.mp4 test/13.mp4", files))
    assert summary(found.examples) == ["11.mp4 0", "12.mp4 1"]
    assert found.unused == ["the file sample_submission.csv", "the file test.csv"]
    assert [entry.path for entry in found.ignored] == [str(tmp_path / "test/13.mp4")]


def test_lists_of_names_give_the_splits(tmp_path):
    files = {"labels.csv": lines("{},{}", "id,label\n"), "train.txt": "a1\n", "test.txt": "b2\n"}
    found = discover(make(tmp_path, CLIPS, files))
    assert summary(found.examples) == ["a1.mp4 walk train", "b2.mp4 run test"]
    assert found.unused == [] and "splits from test.txt and train.txt" in found.reading


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("splits.csv", "a.mp4,train\nb.mp4,test\n"),
        ("splits.csv", "id,split\na,train\nb,test\n"),
        ("splits.json", {"train": ["x/a.mp4"], "test": ["y/b.mp4"]}),
    ],
)
def test_a_file_of_splits_beside_class_folders(tmp_path, name, content):
    make(tmp_path, "x/a.mp4 y/b.mp4", {name: content})
    assert read(tmp_path) == ["a.mp4 x train", "b.mp4 y test"]


@pytest.mark.parametrize("value", ["10.{}", "https://example.org/{}", "a man opens door {}"])
def test_what_describes_clips_in_class_folders_is_no_class(tmp_path, value):
    names = [f"{'xy'[n % 2]}/{n}.mp4" for n in range(4)]
    make(tmp_path, names, {"about.json": {n: value.format(n[2]) for n in names}})
    by_folder = [f"{name[2:]} {name[0]}" for name in names]
    assert (read(tmp_path) if " " in value else offered(tmp_path)[1][-1]) == by_folder


@pytest.mark.parametrize("withheld", ["", "-1"])
def test_test_rows_without_labels_are_left_out(tmp_path, withheld):
    table = f"file_name,label\ntrain/a.mp4,0\ntest/b.mp4,{withheld}\n"
    found = discover(make(tmp_path, "train/a.mp4 test/b.mp4", {"metadata.csv": table}))
    assert summary(found.examples) == ["a.mp4 0"]
    assert [entry.reason for entry in found.ignored] == ["is a test video without a label"]


def test_a_table_of_people_leaves_the_classes_to_the_folders(tmp_path):
    names = [f"{label}/{n}.mp4" for label in "xy" for n in range(3)]
    table = "file,subject\n" + "".join(f"{name},{name[2]}\n" for name in names)
    examples = discover(make(tmp_path, names, {"people.csv": table})).examples
    assert [(e.label, e.group) for e in examples] == [(name[0], name[2]) for name in names]


def test_one_of_several_numbered_splits_is_picked(tmp_path):
    files = {
        f"set_{side}_split_{n}_videos.txt": f"{'ab'[(n + m) % 2]}.mp4 x\n"
        for n in (1, 2)
        for m, side in enumerate(["train", "val"])
    }
    make(tmp_path, "a.mp4 b.mp4", files)
    assert read(tmp_path, split=2) == ["a.mp4 x train", "b.mp4 x validation"]
    assert layouts.has_official_splits(tmp_path)
    with pytest.raises(UserError, match="has the splits 1, 2"):
        discover(tmp_path, split=3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("label_map.txt", "walk\nrun\n"),
        ("classids.json", {"run": 1, "walk": 0}),
        ("classes.csv", "id,name\n0,walk\n1,run\n"),
        ("labels.txt", "1 walk\n2 run\n"),
    ],
)
def test_class_numbers_take_their_names_from_a_file(tmp_path, name, content):
    files = {"train.txt": "1.mp4 0\n2.mp4 1\n3.mp4 0 1\n", name: content}
    found = discover(make(tmp_path, "1.mp4 2.mp4 3.mp4", files))
    assert summary(found.examples) == ["1.mp4 [walk]", "2.mp4 [run]", "3.mp4 [run; walk]"]
    assert found.unused == []


@pytest.mark.parametrize("content", ["cat 0\ndog 1\n", "cat feline\ndog canine\n"])
def test_a_list_of_classes_does_not_make_their_folders_clips(tmp_path, content):
    for seed, name in enumerate(["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/2.jpg"]):
        media.still(tmp_path / name, seed)
    found = discover(make(tmp_path, "", {"labels.txt": content}))
    assert (len(found.examples), found.classes) == (4, ["cat", "dog"])


@pytest.mark.parametrize("values", ["100 {}", "0 -1 {}", "{}"])
def test_counts_of_frames_in_a_list_are_no_labels(tmp_path, values):
    rows = "".join(f"{n}.mp4 {values.format(n)}\n" for n in range(2))
    assert read(make(tmp_path, "0.mp4 1.mp4", {"train.csv": rows})) == ["0.mp4 0", "1.mp4 1"]


def test_a_list_of_only_counts_has_no_labels(tmp_path):
    make(tmp_path, "a.mp4 b.mp4", {"list.txt": "a.mp4 100\nb.mp4 100\n"})
    with pytest.raises(UserError, match="its numbers are counts of frames"):
        discover(tmp_path / "list.txt")


def test_test_labels_that_contradict_their_folders_are_refused(tmp_path):
    files = {"train.csv": "x/a.mp4 0\ny/b.mp4 1\n", "test.csv": "x/c.mp4 1\ny/d.mp4 0\n"}
    with pytest.raises(
        UserError, match=r"test\.csv, line 1: the test label contradicts its folder"
    ):
        discover(make(tmp_path, "x/a.mp4 y/b.mp4 x/c.mp4 y/d.mp4", files))


BOTH = ["a1.mp4 [run; walk]", "b2.mp4 [run]", "c3.mp4 [walk]"]


@pytest.mark.parametrize(
    "cell",
    ['"[""walk"", ""run""]"', "\"['run', 'walk']\"", "['run' 'walk']", "\"{'run', 'walk'}\""],
)
def test_a_list_in_a_cell_is_tags(tmp_path, cell):
    make(tmp_path, CLIPS, {"labels.csv": f"file,label\na1,{cell}\nb2,run\nc3,['walk']\n"})
    assert read(tmp_path) == BOTH and discover(tmp_path).task == "tags"


@pytest.mark.parametrize("cell", ["walk, run", "run|walk", "run walk"])
def test_a_cell_that_may_be_a_list_needs_the_task(tmp_path, cell):
    make(tmp_path, CLIPS, {"labels.csv": f'file,label\na1,"{cell}"\nb2,run\nc3,walk\n'})
    assert offered(tmp_path)[1] == [BOTH, [f"a1.mp4 {cell}", *PLAIN[1:]]]


def test_a_comma_in_the_name_of_a_tag_stays(tmp_path):
    table = 'file,label\na1,"Falling, forwards"\nb2,"Falling, backwards"\n'
    found = discover(make(tmp_path, CLIPS, {"labels.csv": table}), task="tags")
    assert found.classes == ["Falling, backwards", "Falling, forwards"]


def test_a_row_for_each_tag_needs_the_task(tmp_path):
    make(tmp_path, CLIPS, {"labels.csv": lines("{},{}", "file,label\na1,run\n")})
    assert offered(tmp_path)[1] == [BOTH]


@pytest.mark.parametrize(
    ("row", "message"), [("c3,,,", "line 4: no label is marked"), ("c3,0,0,l", "sit is 'l', not 0")]
)
def test_a_slip_among_the_marks_does_not_make_them_tags(tmp_path, row, message):
    make(tmp_path, CLIPS, {"labels.csv": f"file,walk,run,sit\na1,1,0,0\nb2,0,1,0\n{row}\n"})
    with pytest.raises(UserError, match=message):
        discover(tmp_path)


def test_a_damaged_file_of_one_video_is_not_passed_over(tmp_path):
    files = {"x/a_labels.csv": ",walk\n0,1\n1,1\n", "y/b_labels.csv": "who knows\n"}
    with pytest.raises(UserError, match=r"b_labels\.csv is in no format"):
        discover(make(tmp_path, "x/a.mp4 y/b.mp4", files))


def test_several_marks_or_none_in_a_row_are_tags(tmp_path):
    make(tmp_path, CLIPS, {"labels.csv": "file,walk,run\na1,1,1\nb2,0,1\nc3,0,0\n"})
    assert read(tmp_path) == [*BOTH[:2], "c3.mp4 []"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('"{""x"": 1}"', "line 2: the label .* is neither a name nor a list"),
        ('"[{""start"": 1}]"', "line 2: the label .* is neither a name nor a list"),
        ('"[0, 1, 0]"', "vectors such as"),
        ('"[0, 1]"', "vectors such as"),
        ("#N/A", "line 2: the label #N/A is a spreadsheet's error"),
    ],
)
def test_json_and_errors_never_become_classes(tmp_path, cell, message):
    with pytest.raises(UserError, match=message):
        discover(make(tmp_path, CLIPS, {"labels.csv": f"file,label\na1,{cell}\nb2,run\n"}))


@pytest.mark.parametrize("header", ["file,label\n", ""])
def test_captions_never_become_classes(tmp_path, header):
    rows = "".join(f"{n}.mp4,a man walks past door {n}\n" for n in range(5))
    make(tmp_path, [f"{n}.mp4" for n in range(5)], {"labels.csv": header + rows})
    assert "read like captions" in offered(tmp_path)[0]


def test_two_columns_that_could_be_the_labels(tmp_path):
    table = "file,action,category\na1,walk,in\nb2,run,in\nc3,walk,out\n"
    message, readings = offered(make(tmp_path, CLIPS, {"labels.csv": table}))
    assert "file=a1, action=walk, category=in" in message
    assert readings == [PLAIN, ["a1.mp4 in", "b2.mp4 in", "c3.mp4 out"]]


def test_a_number_is_taken_from_the_only_numeric_column(tmp_path):
    make(tmp_path, CLIPS, {"labels.csv": "file,room,tilt,fps\na1,x,0.5,10\nb2,y,-2,10\n"})
    assert read(tmp_path, task="number") == ["a1.mp4 0.5", "b2.mp4 -2"]
    with pytest.raises(UserError, match=r"data\.columns=label=tilt"):
        discover(tmp_path / "labels.csv")


def test_columns_under_any_names(tmp_path):
    table = "Titel\nWas,Film,label,von,bis,Wer\nwalk,a1,old,1,2,ann\nrun,b2,old,3,4,bo\n"
    make(tmp_path, CLIPS, {"labels.csv": table})
    found = discover(tmp_path, "path=film,label=Was,start=von,end=bis,group=Wer")
    assert summary(found.examples) == ["a1.mp4 walk 1-2", "b2.mp4 run 3-4"]
    assert [example.group for example in found.examples] == ["ann", "bo"]
    assert found.unused == ["the column label of labels.csv"]
    assert read(tmp_path, "label,path,-,start,end") == summary(found.examples)


@pytest.mark.parametrize(
    ("columns", "message"),
    [("label=nope", "names 'nope', but .* has only: file, label"), ("colour=x", "is no meaning")],
)
def test_a_mistake_in_data_columns_is_named(tmp_path, columns, message):
    make(tmp_path, CLIPS, {"labels.csv": lines("{},{}", "file,label\n")})
    with pytest.raises(UserError, match=message):
        discover(tmp_path, columns)
    if "nope" in columns:  # Data to score need not have the columns of the training data.
        assert read(tmp_path, columns, scoring=True) == PLAIN


def test_several_stretches_in_a_line_without_a_header(tmp_path):
    rows = "a.mp4 100 fall 1 6 8 9\nb.mp4 100 calm -1 -1 -1 -1\n"
    message, readings = offered(make(tmp_path, "a.mp4 b.mp4", {"test_list.txt": rows}))
    assert "a.mp4 100 fall 1 6 8 9" in message
    assert readings[:2] == [
        ["a.mp4 fall", "b.mp4 calm"],
        ["a.mp4 fall 1-6", "a.mp4 fall 8-9", "b.mp4 calm"],
    ]


def test_two_tables_of_the_same_videos(tmp_path):
    files = {f"labels_{n}.csv": f"file,label\na.mp4,{n}\n" for n in (1, 2)}
    assert offered(make(tmp_path, "a.mp4", files))[1] == [["a.mp4 1"], ["a.mp4 2"]]
    make(tmp_path, "b.mp4", {"labels_2.csv": "file,label\nb.mp4,2\n"})
    assert read(tmp_path) == ["a.mp4 1", "b.mp4 2"]


def test_a_stray_quote_in_a_note_does_not_swallow_rows(tmp_path):
    table = 'file,label,note\na1.mp4,walk,"6 feet\nb2.mp4,run,\nc3.mp4,walk,tall"\n'
    with pytest.raises(UserError, match="line 2: a quote opens"):
        discover(make(tmp_path, CLIPS, {"labels.csv": table}))


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        ("0,50 50,100", "0-5 5-10"),
        ("0,49 50,99", "0-5 5-10"),
        ("1,50 51,100", "0-5 5-10"),
        ("20,40 60,80", "2-4 6-8"),
    ],
)
def test_frames_become_seconds(tmp_path, rows, spans):
    table = "file,label,start_frame,end_frame\n" + "".join(f"a.mp4,x,{r}\n" for r in rows.split())
    make(tmp_path, "a.mp4", {"labels.csv": table})
    assert read(tmp_path) == [f"a.mp4 x {span}" for span in spans.split()]


def test_frames_of_a_video_of_varying_rate_keep_their_own_times(tmp_path):
    media.encode(tmp_path / "a.mp4", media.numbered(4), rate=10, pts=[0, 1, 20, 21])
    make(tmp_path, "", {"labels.csv": "file,label,first_frame,last_frame\na.mp4,x,2,3\n"})
    assert read(tmp_path) == ["a.mp4 x 2-2.1"]
    make(tmp_path, "", {"labels.csv": "file,label,first_frame,last_frame\na.mp4,x,2,30\n"})
    with pytest.raises(UserError, match=r"line 2: .* frame 30, but a\.mp4 has 4 frames"):
        discover(tmp_path)


def test_whole_numbers_that_fit_as_seconds_and_as_frames(tmp_path):
    make(tmp_path, "a.mp4", {"labels.csv": "file,label,start,end\na.mp4,x,20,50\n"}, frames=1000)
    assert offered(tmp_path)[1] == [["a.mp4 x 20-50"], ["a.mp4 x 2-5"]]
    with pytest.raises(UserError, match="both as seconds and as frames"):
        layouts.segments_of(tmp_path / "labels.csv", [tmp_path / "a.mp4"])
    for span in ["20,24", "20,100", "20.5,50"]:  # too short for frames, up to the end, not whole
        make(tmp_path, "", {"labels.csv": f"file,label,start,end\na.mp4,x,{span}\n"})
        assert read(tmp_path) == [f"a.mp4 x {span.replace(',', '-')}"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,label,start,end\n1,walk,2,4.5\n"),
        ("labels/a_labels.csv", "start,end,behaviour\n2,4.5,walk\n"),
        ("a.txt", "2.0\t4.5\twalk\n"),
        ("a.json", {"segments": [{"start": 2, "end": 4.5, "label": "walk"}]}),
        ("all.json", [{"video": "a.mp4", "events": [{"segment": [2, 4.5], "label": "walk"}]}]),
    ],
)
def test_segments_in_a_file_that_is_named_after_its_video(tmp_path, name, content):
    make(tmp_path, "a.mp4 1.mp4", {name: content})
    truth = layouts.segments_of(tmp_path / name, [tmp_path / "a.mp4"])
    assert read(tmp_path) == summary(truth) == ["a.mp4 walk 2-4.5"]


def test_the_truth_of_a_video_is_not_that_of_its_namesake(tmp_path):
    table = "file,label,start,end,subject\nday1/a.mp4,x,1,2,ann\nday2/a.mp4,y,3,4,bo\n"
    make(tmp_path, "videos/day1/a.mp4 videos/day2/a.mp4 videos/day3/a.mp4", {"t.csv": table})
    (row,) = layouts.segments_of(tmp_path / "t.csv", [tmp_path / "videos/day2/a.mp4"])
    assert (row.label, row.group, row.id[-15:]) == ("y", "bo", "(t.csv, line 3)")
    assert layouts.segments_of(tmp_path / "t.csv", [tmp_path / "videos/day3/a.mp4"]) == []


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_with_a_title_numbers_times_and_merged_cells(tmp_path):
    rows = [
        ["Falls, 2024"],
        ["Video", "Class", "Start", "End"],
        [7, 1, datetime.time(0, 0, 2), datetime.timedelta(seconds=4.5)],
        [None, 0, 6, 8.25],
    ]
    book = workbook(tmp_path / "Book1.xlsx", Labels=rows, Notes=[["filmed", "in May"]])
    book["Labels"].merge_cells("A3:A4")
    book.save(tmp_path / "Book1.xlsx")
    found = discover(make(tmp_path, "7.mp4"))
    assert summary(found.examples) == ["7.mp4 0 6-8.25", "7.mp4 1 2-4.5"]
    assert found.unused == ["the sheet Notes of Book1.xlsx"]


def test_sheets_are_splits_or_else_one_is_picked(tmp_path):
    first, second = ([["file", "label"], [name, "x"]] for name in ("a.mp4", "b.mp4"))
    workbook(make(tmp_path, "a.mp4 b.mp4") / "labels.xlsx", Train=first, Test=second)
    assert read(tmp_path) == ["a.mp4 x train", "b.mp4 x test"]
    workbook(tmp_path / "labels.xlsx", Ann=first, Bo=second)
    assert offered(tmp_path)[1] == [["a.mp4 x"], ["b.mp4 x"], ["a.mp4 x", "b.mp4 x"]]


def test_minutes_and_seconds_that_a_spreadsheet_saved_as_hours(tmp_path):
    rows = [["file", "label", "start", "end"], ["a.mp4", "x", *map(datetime.time, (0, 0), (2, 4))]]
    workbook(make(tmp_path, "a.mp4", frames=300, rate=1) / "labels.xlsx", Labels=rows)
    assert offered(tmp_path)[1] == [["a.mp4 x 2-4"], ["a.mp4 x 120-240"]]


def test_inspect_and_train_begin_with_the_reading(colours, tmp_path, cli):
    rows = [{"file_name": str(f), "label": f.parent.name, "camera": 1} for f in colours.glob("*/*")]
    table = make(tmp_path, "", {"m.jsonl": "\n".join(map(json.dumps, rows))}) / "m.jsonl"
    reading = (
        "Read m.jsonl as a table in JSON: 30 examples; clips from the column file_name; labels "
        "from the column label; no split given."
    )
    said = {"reading": reading, "unused": ["the column camera of m.jsonl"]}
    inspected = cli("inspect", table, "--out", tmp_path / "sheet.png")[1]
    _, trained, messages = cli(*media.train_command(table, tmp_path / "run"))
    assert said.items() <= inspected.items() and said.items() <= trained.items()
    assert messages.startswith(f"{reading}\nNot used:\n  the column camera of m.jsonl\n")
