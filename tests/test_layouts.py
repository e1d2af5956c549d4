import unicodedata

import pytest

from vidjax.base.errors import UserError
from vidjax.data import layouts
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
