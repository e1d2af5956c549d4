import io
import itertools
import json
import unicodedata
import zipfile

import pytest

from vidjax.base import outputs, storage
from vidjax.base.errors import UserError
from vidjax.data import layouts
from vidjax.data.formats import paths
from vidjax.data.groups import with_groups


def make(root, *names, **texts):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, text in texts.items():
        (root / name.replace("_dot_", ".")).write_text(text)
    return root


def found(path, *fields):
    listing = with_groups(layouts.discover(path), "auto")
    return sorted(tuple(getattr(e, field) for field in fields) for e in listing.examples)


def test_class_folders_among_litter(tmp_path):
    litter = [
        ".DS_Store",
        "cat/._a.MP4",
        "cat/Thumbs.db",
        "cat/notes.txt",
        "__MACOSX/cat/b.mp4",
        ".git/c.png",
    ]
    make(
        tmp_path,
        "cat/a b.MP4",
        "犬/deep/b.jpg",
        "cover.png",
        *litter,
        notes_dot_txt="cat/a b.MP4 is blurry\n",
        todo_dot_csv="what,when\n",
    )
    assert found(tmp_path, "id", "label") == [("cat/a b.MP4", "cat"), ("犬/deep/b.jpg", "犬")]
    assert [file.path for file in layouts.discover(tmp_path).ignored] == [
        str(tmp_path / "cover.png")
    ]


def test_split_folders_inside_an_archives_wrapper(tmp_path):
    make(tmp_path / "set", "Train/01/a.mp4", "Train/1/b.mp4", "val/01/c.mp4", "test/1/d.mp4")
    assert found(tmp_path, "label", "split") == [
        ("01", "train"),
        ("01", "validation"),
        ("1", "test"),
        ("1", "train"),
    ]


def test_a_class_may_be_called_train(tmp_path):
    make(tmp_path, "train/a.mp4", "bus/b.mp4")
    assert found(tmp_path, "label", "split") == [("bus", ""), ("train", "")]


def test_folders_that_differ_only_in_case_are_named(tmp_path):
    with pytest.raises(UserError, match="'Cat' and 'cat'"):
        layouts.discover(make(tmp_path, "train/cat/a.mp4", "test/Cat/b.mp4"))


def test_the_frames_of_one_video_form_a_group(tmp_path):
    make(
        tmp_path,
        *(f"cat/v{v}/{n}.jpg" for v in range(3) for n in range(2)),
        "dog/all/a.jpg",
        "dog/all/b.jpg",
    )
    assert [group for (group,) in found(tmp_path, "group")] == [
        "",
        "",
        *(f"cat/v{v}" for v in (0, 0, 1, 1, 2, 2)),
    ]


def test_table_paths_are_found_as_on_windows_and_macos(tmp_path):
    on_disk = unicodedata.normalize("NFD", "Clips/café.MP4")
    make(
        tmp_path,
        on_disk,
        "Clips/b.mp4",
        labels_dot_csv="path,label,group\nclips\\café.mp4,x,Ann\n./Clips/b.mp4,y,ann \n",
    )
    expected = [(str(tmp_path / "Clips/b.mp4"), "ann"), (str(tmp_path / on_disk), "ann")]
    assert (
        found(tmp_path / "labels.csv", "path", "group")
        == found(tmp_path, "path", "group")
        == expected
    )


def test_a_table_for_each_split_as_in_the_keras_example(tmp_path):
    rows = "video_name,tag\na.avi,x\n"
    make(tmp_path, "train/a.avi", "test/a.avi", train_dot_csv=rows, test_dot_csv=rows)
    assert found(tmp_path, "id", "split") == [("test/a.avi", "test"), ("train/a.avi", "train")]


def test_lists_beside_a_videos_folder_as_in_mmaction2(tmp_path):
    make(
        tmp_path,
        "videos/a.mp4",
        "videos/b.mp4",
        my_train_list_dot_txt="a.mp4 0\n",
        my_val_list_dot_txt="b.mp4 1\n",
    )
    assert found(tmp_path, "label", "split") == [("0", "train"), ("1", "validation")]


def test_ambiguous_layouts_get_a_message(tmp_path):
    make(tmp_path, "cat/a.mp4", "dog/b.mp4", old_dot_csv="path,label\ncat/a.mp4,dog\n")
    with pytest.raises(UserError, match="both class folders and old"):
        layouts.discover(tmp_path)
    (tmp_path / "old.csv").write_text("path,label\ncat/a.mp4,dog\ncat/a.mp4,cat\n")
    with pytest.raises(UserError, match=r"line 3: cat/a\.mp4 is labelled both"):
        layouts.discover(tmp_path / "old.csv")
    (tmp_path / "old.csv").write_text("path,label\nz.mp4,dog\n")
    with pytest.raises(UserError, match=r"z\.mp4 does not exist"):
        layouts.discover(tmp_path / "old.csv")


def test_ucf101_with_both_spellings_of_handstand_pushups(tmp_path):
    clips = [
        "HandStandPushups/v_HandStandPushups_g08_c01.avi",
        "HandstandPushups/v_HandstandPushups_g01_c01.avi",
    ]
    make(tmp_path / "UCF-101", *clips)
    assert found(tmp_path / "UCF-101", "label") == [("HandstandPushups",)] * 2
    (tmp_path / "lists").mkdir()
    make(
        tmp_path / "lists",
        trainlist01_dot_txt="Archery/v_Archery_g08_c01.avi 3\r\n"
        "HandstandPushups/v_HandStandPushups_g08_c01.avi 37\r\n",
        testlist01_dot_txt="HandstandPushups/v_HandStandPushups_g01_c01.avi\r\n",
    )
    assert found(tmp_path, "label", "split", "group") == [
        ("HandstandPushups", "test", "v_handstandpushups_g01"),
        ("HandstandPushups", "train", "v_handstandpushups_g08"),
    ]


def test_groups_from_file_names(tmp_path):
    make(tmp_path, "run/ann_g03_1.mp4", "walk/ann_g03.mp4", "walk/bo_good.mp4")
    assert found(tmp_path, "group") == [("",), ("g03",), ("g03",)]
    by_person = with_groups(layouts.discover(tmp_path), "^([a-z]+)_")
    assert [example.group for example in by_person.examples] == ["ann", "ann", "bo"]
    with pytest.raises(UserError, match="does not match"):
        with_groups(layouts.discover(tmp_path), "^(ann)_")


def test_videos_named_the_papers_way(tmp_path):
    make(
        tmp_path,
        "train/PBD_Freefall_stf0.50_c0104.avi",
        "test/PBD_Freefall_stf0.1_c0100.avi",
        "train/PBD_Freefall_stf1.0_c0108.avi",
    )
    assert found(tmp_path, "label", "split") == [
        ("normal", "train"),
        ("very soft", "test"),
        ("very stiff", "train"),
    ]
    assert layouts.discover(tmp_path).classes == ["very soft", "normal", "very stiff"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("car/day car/night train/day train/night", "car: car: train: train:"),
        ("car/day test/day bus/day", "bus: car: test:"),
        ("valid invalid unsure", "invalid: unsure: valid:"),
        ("training testing idle", "idle: testing: training:"),
        ("train_station/x test_tube/x", "test_tube: train_station:"),
        ("training_set/a training_set/b test_set/a", "a:test a:train b:train"),
        ("Train2017/a val-data/b", "a:train b:validation"),
        (
            "seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a",
            "a:test a:train b:train",
        ),
        ("train/videos/a train/videos/b test/videos/a", "a:test a:train b:train"),
        ("a/train a/test b/train", "a:test a:train b:train"),
        ("a b test/a", "a: a:test b:"),
        ("a b test", "a: b:"),
        ("train/a test/b unsorted", "a:train b:test"),
    ],
)
def test_which_folders_are_splits_and_which_are_classes(tmp_path, files, expected):
    make(tmp_path, *(f"{folder}/1.mp4" for folder in files.split()))
    assert " ".join(map(":".join, found(tmp_path, "label", "split"))) == expected
    listing = layouts.discover(tmp_path)
    assert len(listing.examples) + len(listing.ignored) == len(files.split())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("train/cat train/dog unsorted", "train could be a class like unsorted"),
        ("Subject_1/run Subject_1/sit Subject_2/run", "class_level=2"),
    ],
)
def test_folders_that_could_mean_two_things_are_refused(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        layouts.discover(make(tmp_path, *(f"{folder}/1.mp4" for folder in files.split())))


DAYS = ["day1/clip0.mp4", "day1/clip1.mp4", "day2/clip2.mp4"]
LABELLED = "".join(f"{name},léger\n" for name in DAYS)


def workbook(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", text.replace(",", "</t><t>"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.csv", f"file,label\n{LABELLED}".encode("cp1252"), "not UTF-8"),
        ("Mappe1.csv", f"file,label\n{LABELLED}".encode("cp1252"), "not UTF-8"),
        ("Book1.xlsx", workbook(LABELLED), "is a workbook"),
        ("clips.csv", f"file,outcome\n{LABELLED}".encode(), "no label column"),
        ("clips.csv", b"id,label\ntake0,a\ntake1,b\ntake2,a\n", "take0 does not exist"),
        ("info.yaml", json.dumps(dict.fromkeys(DAYS, "a")).encode(), "does not read labels from"),
        ("annotations/all.csv", LABELLED.encode("cp1252"), "not UTF-8"),
        ("data.txt", LABELLED.encode(), "reads as a label table"),
        (
            "list.txt",
            "\n".join(f"{n} {len(n) + i}" for i, n in enumerate(DAYS)).encode(),
            "numbers",
        ),
    ],
)
def test_a_table_that_cannot_be_used_never_gives_way_to_the_folders(
    tmp_path, name, content, message
):
    make(tmp_path, *DAYS, name)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        layouts.discover(tmp_path)


def test_an_unreadable_table_of_one_split_is_not_passed_over(tmp_path):
    make(tmp_path, "a.mp4", "b.mp4", train_dot_csv="path,label\na.mp4,x\n")
    (tmp_path / "test.csv").write_bytes("path,label\nb.mp4,é\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"test\.csv, line 2: not UTF-8"):
        layouts.discover(tmp_path)


def test_files_that_hold_no_labels_are_passed_over(tmp_path):
    make(
        tmp_path,
        *DAYS,
        labels_dot_txt="day1\nday2\n",
        classes_dot_csv="id,name\n0,day1\n1,day2\n",
        metadata_dot_csv=f"file_name,text\n{LABELLED}",
        md5sums_dot_txt="".join(f"0a1b  {name}\n" for name in DAYS),
        label_map_dot_json='{"day1": 0, "day2": 1}',
    )
    (tmp_path / "budget.xlsx").write_bytes(workbook("camera,300"))
    assert layouts.discover(tmp_path).classes == ["day1", "day2"]


def test_what_vidjax_wrote_is_no_label_table_until_it_is_corrected(tmp_path):
    make(tmp_path, *DAYS)
    rows = [("path", "label"), *((name, "guess") for name in DAYS)]
    for folder in (tmp_path, tmp_path / "results"):
        with outputs.claim_file(folder / "predictions.csv", [".csv"]) as writer:
            writer.write("predictions.csv", storage.write_csv, rows)
    make(
        tmp_path,
        "run/a",
        **{"run/run.json": '{"format_version": 2}', "run/predictions.csv": LABELLED},
    )
    assert layouts.discover(tmp_path).classes == ["day1", "day2"]
    (tmp_path / "predictions.csv").write_text(f"path,label\n{LABELLED}")
    assert layouts.discover(tmp_path).classes == ["léger"]


def test_a_folder_with_a_table_may_be_named_through_its_parent(tmp_path):
    make(tmp_path, *DAYS, labels_dot_csv=f"path,label\n{LABELLED}")
    listing = layouts.discover(tmp_path / "day1/..")
    assert (len(listing.examples), listing.ignored) == (3, [])


def test_a_tables_paths_may_give_the_splits(tmp_path):
    names = ["train/a.mp4", "test/b.mp4"]
    make(tmp_path, *names, metadata_dot_csv="file_name,label\ntrain/a.mp4,x\ntest/b.mp4,x\n")
    assert found(tmp_path, "split") == [("test",), ("train",)]
    (tmp_path / "metadata.csv").write_text("file,label\ntrain/a.mp4,train\ntest/b.mp4,test\n")
    assert found(tmp_path, "split") == [("",), ("",)]


def test_paths_in_another_case_cost_a_fixed_amount_each(tmp_path, monkeypatch):
    names = [f"clips/v{number}.mp4" for number in range(300)]
    make(tmp_path, *names, labels_dot_csv="".join(f"{name.upper()},x\n" for name in names))
    comparisons = itertools.count()

    class Counted(str):
        __hash__ = str.__hash__

        def casefold(self):
            return Counted(str.casefold(self))

        def __eq__(self, other):
            next(comparisons)
            return str.__eq__(self, other)

    monkeypatch.setattr(paths, "composed", Counted)
    assert found(tmp_path, "id") == sorted((name,) for name in names)
    assert len(names) <= next(comparisons) < 5 * len(names)


def test_the_still_of_a_live_photo_is_left_out(tmp_path):
    make(tmp_path, "cat/IMG_1.HEIC", "cat/IMG_1.MOV", "cat/IMG_2.HEIC")
    assert found(tmp_path, "id") == [("cat/IMG_1.MOV",), ("cat/IMG_2.HEIC",)]


def test_a_table_beside_the_papers_names_is_honoured_or_refused(tmp_path):
    name = "PBD_Freefall_stf0.50_c0104.avi"
    make(tmp_path, name, labels_dot_csv=f"path,label,split,group\n{name},0.5,test,A\n")
    assert found(tmp_path, "label", "split", "group") == [("normal", "test", "a")]
    (tmp_path / "labels.csv").write_text(f"path,label\n{name},silk\n")
    with pytest.raises(UserError, match="as 'silk', but its name says 'normal'"):
        layouts.discover(tmp_path)
