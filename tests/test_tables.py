import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidjax.base.errors import UserError
from vidjax.data.examples import normalize_label
from vidjax.data.formats import label_table

EXPECTED = [("a/one 1.mp4", "0.50"), ("a/two.MOV", "01"), ("b/猫.jpg", "NA")]
ROWS = "a/one 1.mp4,0.50\na/two.MOV,01\nb/猫.jpg,NA\n"


def read(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return label_table.read(path).rows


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
        ("path,label\na.mp4,\n", "line 2: the label is empty"),
        ("path,label\na,b.mp4,cat\n", "line 2: 3 cells under 2"),
        ('path,label\na.mp4,"cat\nb.mp4,dog\n', "line 2: a quote opens"),
        ("path,label,split\na.mp4,cat,train\nb.mp4,cat,tset\n", "line 3: the split is 'tset'"),
        ("path,label,Label\na.mp4,cat,dog\n", "two label columns"),
        ("path,label\n", "no rows"),
        ("a.mp4,cat,train\n", "Add a header"),
        ("a.mp4 3 7\n", "Add a header"),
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
    rows = read(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))
    assert [(r.path, r.label, r.split) for r in rows] == [
        (f"x{w}.mp4", w, "validation") for w in labels
    ]
