import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidjax.base.errors import UserError
from vidjax.data import tables
from vidjax.data.examples import normalize_label
from vidjax.data.formats import class_numbers, readers
from vidjax.data.formats.options import Options

EXPECTED = [("a/one 1.mp4", "0.50"), ("a/two.MOV", "01"), ("b/猫.jpg", "NA")]
ROWS = "a/one 1.mp4,0.50\na/two.MOV,01\nb/猫.jpg,NA\n"


def read(tmp_path, content, **options):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (table,) = readers.read(path, Options(**options))
    class_numbers.name([table])
    return table.rows


@pytest.mark.parametrize(
    "content",
    [
        "path,label\n" + ROWS,
        "\ufeffVideo_Name,TAG\r\n" + ROWS.replace("\n", "\r\n"),
        "name,label\r" + ROWS.replace("\n", "\r"),
        "sep=;\nPath;Class\n" + ROWS.replace(",", ";"),
        ("path\tlabel\n" + ROWS.replace(",", "\t")).encode("utf-16"),
        "My clips, 2024,\n,,\npath,label,\n\n" + ROWS.replace("\n", ",\n,,\n"),
        "path, label\n" + ROWS.replace(",", ", ").replace("/", "\\"),
        ",path,label\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS.splitlines())),
        "path,label\n# a comment\n" + ROWS.replace("01\n", "01\npath,label\n"),
        "path,label\n" + ROWS.replace("NA", "NA\xa0\u200b\0"),
        ROWS,
        ROWS.replace(",", " "),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert [(row.path, row.label) for row in read(tmp_path, content)] == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na.mp4,Cat\nb.mp4,cat\n", "'Cat' and 'cat'"),
        ("path,label\na.mp4,cat \nb.mp4,cat\n", "'cat' and 'cat '"),
        ("path,label\na.mp4,\nb.mp4,x\n", "line 2: the label is empty"),
        ("path,label\na,b.mp4,cat\n", "line 2: 3 cells under 2"),
        ('path,label\na.mp4,"cat\nb.mp4,dog\n', "line 2: a quote opens"),
        ("path,label,split\na.mp4,cat,train\nb.mp4,cat,tset\n", "line 3: the split is 'tset'"),
        ("path,label,Label\na.mp4,cat,dog\n", "two label columns"),
        ("path,label\n", "no rows"),
        ("a.mp4 3 7\n", "Add a header"),
        ("a.mp4 0.5 2 walk\n", "Add a header"),
        ("a.mp4 walk train\nb.mp4 run test\n", "Add a header"),
        ("a.mp5 cat\nb.mp4 cat\n", "line 1: expected a video's path"),
        ("a.mp4,cat\npath,label\nz.mp4,cat\n", "line 1: this row is above the header"),
        ("label,path\n#cat,a.mp4\ncat,b.mp4\n", "line 2: '#cat' could be a value"),
        ("file,subject\na.mp4,ann\n", "no label column among file, subject"),
        ("path,label,start\na.mp4,x,2\n", "'start' gives only one side"),
        ("path,label,start,end\na.mp4,x,4,4\n", "line 2: the segment ends at 4 s, not after"),
        ("path,label,start,end\na.mp4,x,0,1:75\n", "'1:75' is not a time"),
        ("path,label,start,end\na.mp4,x,0,00:00:01:12\n", "is not a time"),
        ('path,label,start,end\na.mp4,x,0,"1,250"\n', "thousands or decimals"),
        ("path;label;start;end\na.mp4;x;1.200;1.210\nb.mp4;x;5;9\n", "thousands or decimals"),
        ("path,label,start,end\na.mp4,x,,4\n", "line 2: a time is missing"),
        ("who,what\nAda,cat\n", "path column"),
        ("path,label\na.mp4,café\n".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_faults_and_ambiguities_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_lists_from_zero_or_one_get_class_names(tmp_path, first):
    rows = read(tmp_path, f"walk/a.avi {first}\r\nrun/b.avi {first + 1}\r\n")
    assert [row.label for row in rows] == ["walk", "run"]
    flat = f"a.avi {first}\nb.avi {first + 1}\n"
    assert [row.label for row in read(tmp_path, flat)] == [str(first), str(first + 1)]
    (tmp_path / "classInd.txt").write_text("1 walk\n2 run\n")
    assert [row.label for row in read(tmp_path, flat)] == ["walk", "run"]


words = st.text("aZ01.,;'\"-= é猫", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    st.lists(words, min_size=1, max_size=6, unique_by=normalize_label),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(["Path", "LABEL", "split", "group", "notes"]),
)
def test_any_written_table_reads_back_as_typed(
    tmp_path_factory, labels, delimiter, ending, encoding, columns
):
    writer = csv.DictWriter(
        text := io.StringIO(), columns, delimiter=delimiter, lineterminator=ending
    )
    writer.writeheader()
    writer.writerows(
        {"Path": f"x{w}.mp4", "LABEL": w, "split": "Val", "group": w, "notes": w} for w in labels
    )
    rows = read(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding), task="class")
    assert [(r.path, r.label, r.split) for r in rows] == [
        (f"x{w}.mp4", w, "validation") for w in labels
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("label,path\n#fail,a.mp4\nwin,b.mp4\n", [("a.mp4", "#fail"), ("b.mp4", "win")]),
        ("id,path,label\n#a7,a.mp4,x\n", [("a.mp4", "x")]),
        ("path,label\n#fail/a.mp4,#fail\n", [("#fail/a.mp4", "#fail")]),
        ("#a.mp4 #fail\nb.mp4 win\n", [("#a.mp4", "#fail"), ("b.mp4", "win")]),
        ("path,label\n# a.mp4,x\n#todo: check, twice, again\nb.mp4,y\n", [("b.mp4", "y")]),
        ("label,path\n# checked, by Ann\n#checked\nx,a.mp4\n", [("a.mp4", "x")]),
        ("# a.mp4 x\n#see also a.mp4\nb.mp4 y\n", [("b.mp4", "y")]),
    ],
)
def test_a_row_that_starts_with_a_hash_is_data_if_it_names_a_file(tmp_path, content, expected):
    assert [(row.path, row.label) for row in read(tmp_path, content)] == expected


def test_a_file_whose_name_starts_like_a_comment_is_data(tmp_path):
    (tmp_path / "# 1.mp4").touch()
    for content in ("path,label\n# 1.mp4,x\n", "# 1.mp4 x\n"):
        assert [row.path for row in read(tmp_path, content)] == ["# 1.mp4"]


def test_other_tables_keep_rows_that_start_with_a_hash(tmp_path):
    (tmp_path / "ads.csv").write_text("class,category\n#fail,insurance\n# a note\nwin,drinks\n")
    records = tables.read(tmp_path / "ads.csv", {"class": ["class"], "category": ["category"]})
    assert [cells["class"] for _, cells in records] == ["#fail", "win"]


@pytest.mark.parametrize(
    ("columns", "cells", "span"),
    [
        ("start,end", "2,4.5", (2, 4.5)),
        ("Start (s),Stop (s)", "1:02,1:09.5", (62, 69.5)),
        ("time_start,time_end", "0:59:59,1:00:01", (3599, 3601)),
        ("from,to", '"0,5","1,5"', (0.5, 1.5)),
        ("start_ms,end_ms", "100,2300", (0.1, 2.3)),
        ("onset,duration", "0.1,0.2", (0.1, 0.3)),
        ("start,end", "3,inf", (3, None)),
        ("start,end", ",", (0, None)),
        (
            "start_frame,stop_frame,start_timestamp,stop_timestamp",
            "25,50,00:00:01,00:00:02",
            (1, 2),
        ),
        ("offset,duration", "4,1", (4, 5)),
        ("from,duration_note", "Ann,long", (0, None)),
    ],
)
def test_times_as_people_type_them(tmp_path, columns, cells, span):
    (row,) = read(tmp_path, f"path,label,{columns}\na.mp4,x,{cells}\n")
    assert row.span == span


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("Subset", ["Training set", "holdout"]),
        ("usage", ["train", "TEST"]),
        ("is_test", ["0", "1"]),
        ("is_train", ["True", "False"]),
    ],
)
def test_splits_under_any_name(tmp_path, columns, cells):
    rows = read(tmp_path, f"path,label,{columns}\na.mp4,x,{cells[0]}\nb.mp4,x,{cells[1]}\n")
    assert [row.split for row in rows] == ["train", "test"]
