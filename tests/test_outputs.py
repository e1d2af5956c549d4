import hashlib
import json
import os
import shutil
import signal

import media
import pytest

from vidjax.base import cache, ledger, outputs, ownership, storage
from vidjax.base.errors import UserError
from vidjax.cloth import production
from vidjax.runs.folder import RunFolder
from vidjax.video import find_media, write_video


def write(folder, names, command="demo", text="made", **options):
    with outputs.claim(folder, command, names, **options) as writer:
        for name in names:
            writer.write(name, storage.write_text, text)


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    """Returns every file below a folder but the record of outputs, with its bytes."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ledger.NAME)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_running_again_removes_only_that_commands_unchanged_files_even_after_a_move(tmp_path):
    write(tmp_path / "a", ["table.csv", "cues.csv", "edited.csv", "stills/1.jpg"])
    write(tmp_path / "a", ["other.png"], command="other")
    put(tmp_path / "a/edited.csv")
    out = (tmp_path / "a").rename(tmp_path / "b")
    write(out, ["table.csv"], text="again")
    assert contents(out) == {"table.csv": b"again", "other.png": b"made", "edited.csv": b"mine"}
    assert not (out / "stills").exists()


def edit_in_place(path):
    status = path.stat()
    path.write_text("mine")  # It has the length of "made".
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "make_it_mine",
    [
        edit_in_place,
        lambda path: path.chmod(0o444),
        lambda path: path.with_name(ledger.NAME).unlink(),
        lambda path: path.with_name(ledger.NAME).write_bytes(b'\xff{"name": 3}\n[]\n{"na'),
    ],
    ids=["edited", "read-only", "no record", "damaged record"],
)
def test_a_users_file_stops_the_claim_unless_overwriting(tmp_path, make_it_mine):
    write(tmp_path, ["a.csv"])
    make_it_mine(tmp_path / "a.csv")
    with pytest.raises(UserError, match=r"a\.csv .*--overwrite"):
        outputs.claim(tmp_path, "demo", [], patterns=["*.csv"]).__enter__()
    write(tmp_path, ["a.csv"], text="again", overwrite=True)
    assert contents(tmp_path) == {"a.csv": b"again"}


@pytest.mark.parametrize(
    ("out", "name", "source", "message"),
    [
        ("data", "a.mp4", "data/a.mp4", "is an input"),
        ("out", "hard.mp4", "data/a.mp4", "is an input"),
        ("data", "a.mp4", "out/soft.mp4", "is an input"),
        ("out/../data", "a.mp4", "out/linked", "is part of the input"),
        ("out", "soft.mp4", "", "is a link"),
        ("out", "dangling.mp4", "", "is a link"),
        ("out", "linked/new.mp4", "", "is behind the link"),
        ("out/linked", "a.mp4", "", "is a link"),
        ("out", "../data/a.mp4", "", "not inside the folder"),
        ("run", "Report.html", "", "belongs to the run"),
        ("run/checkpoints/best", "a.csv", "", "belongs to the run"),
    ],
)
def test_overwriting_never_reaches_inputs_runs_or_links(tmp_path, out, name, source, message):
    video = put(tmp_path / "data/a.mp4")
    put(tmp_path / "run/run.json", '{"format_version": 2}')
    (tmp_path / "out").mkdir()
    (tmp_path / "out/hard.mp4").hardlink_to(video)
    (tmp_path / "out/soft.mp4").symlink_to(video)
    (tmp_path / "out/dangling.mp4").symlink_to(tmp_path / "nothing")
    (tmp_path / "out/linked").symlink_to(video.parent)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        write(tmp_path / out, [name], inputs=[tmp_path / source] if source else [], overwrite=True)
    assert contents(tmp_path) == before


def test_every_file_of_a_run_is_known_as_its_own(trained):
    named = [path for path in vars(RunFolder(trained)).values() if path != trained]
    names = {path.name for path in (*named, *trained.iterdir())}
    assert names <= ownership.RUN_FILES | {ledger.NAME}


def test_another_name_of_an_output_and_an_earlier_output_that_is_an_input_stay(tmp_path):
    write(tmp_path, ["a.csv", "b.mp4"])
    (tmp_path / "kept.csv").hardlink_to(tmp_path / "a.csv")
    write(tmp_path, ["a.csv"], text="again", inputs=[tmp_path / "b.mp4"])
    assert contents(tmp_path) == {"a.csv": b"again", "b.mp4": b"made", "kept.csv": b"made"}


def test_a_record_that_names_files_elsewhere_deletes_none(tmp_path):
    precious = put(tmp_path / "elsewhere/a.txt")
    names = ["../elsewhere/a.txt", str(precious), "link/a.txt"]
    entries = [{"name": n, "command": "demo", "digests": [ledger.digest(precious)]} for n in names]
    put(tmp_path / "out" / ledger.NAME, "\n".join(map(json.dumps, entries)))
    (tmp_path / "out/link").symlink_to(precious.parent)
    write(tmp_path / "out", ["b.txt"])
    assert precious.read_text() == "mine"


def test_an_edit_during_the_work_is_kept_with_all_earlier_outputs(tmp_path):
    write(tmp_path, ["a.csv", "b.csv"])
    with (
        pytest.raises(UserError, match=r"b\.csv has been changed"),
        outputs.claim(tmp_path, "demo", ["a.csv", "b.csv"]) as writer,
    ):
        writer.write("a.csv", storage.write_text, "again")
        put(tmp_path / "b.csv")
    assert contents(tmp_path) == {"a.csv": b"made", "b.csv": b"mine"}


def test_two_commands_share_a_folder_at_once_but_one_command_runs_once(tmp_path):
    with outputs.claim(tmp_path, "demo", ["a.csv"]) as writer:
        writer.write("a.csv", storage.write_text, "made")
        write(tmp_path, ["b.csv"], command="other")
        with pytest.raises(UserError, match="Another process is writing"):
            write(tmp_path, ["a.csv"])
    assert set(ledger.read(tmp_path)) == set(contents(tmp_path)) == {"a.csv", "b.csv"}


def test_what_a_killed_process_wrote_survives_and_is_still_vidjaxs(tmp_path):
    code = f"""
import os
from vidjax.base import outputs, storage
with outputs.claim({str(tmp_path)!r}, "demo", ["log"], as_you_go=True) as writer:
    writer.write("stills/1.jpg", storage.write_text, "made")
    for number in range(2003):
        writer.append("log", f"{{number}} ")
    writer.write("half.mp4", lambda path: (path.touch(), os.kill(os.getpid(), 9)))
"""
    media.finish(media.start([], code), -signal.SIGKILL)
    assert (tmp_path / "log").read_text().split() == list(map(str, range(2003)))
    write(tmp_path, ["log"])
    assert contents(tmp_path) == {"log": b"made"}


def test_the_sole_writer_removes_only_its_own_scratch_files(tmp_path):
    for name in (".lock", ".partial-notes.txt", f".partial-{'0' * 32}.json"):
        put(tmp_path / name)
    with storage.sole_writer(tmp_path):
        assert contents(tmp_path) == {".lock": b"mine", ".partial-notes.txt": b"mine"}


def test_outputs_in_a_data_folder_are_not_data(tmp_path):
    clips = [put(tmp_path / "cats/a.mp4"), put(tmp_path / "dogs/explain.mp4")]
    write(tmp_path / "cats", ["explain.mp4", "keyframes/1.jpg", "segments.csv"])
    write(tmp_path / "frames", ["1.jpg", "labels.csv"], for_training=True)
    put(tmp_path / "run/run.json", '{"format_version": 2}')
    put(tmp_path / "run/picture.png")
    assert find_media(tmp_path) == clips
    assert find_media(tmp_path / "cats/keyframes") == []
    assert find_media(tmp_path / "frames") == [tmp_path / "frames/1.jpg"]
    tables = [*tmp_path.glob("*/*.csv"), put(tmp_path / "run/predictions.csv")]
    assert ownership.without_outputs(tables) == []
    assert ownership.without_outputs([put(tmp_path / "frames/labels.csv")])
    assert put(tmp_path / "cats/explain.mp4") in find_media(tmp_path)


def test_simulated_videos_in_class_folders_are_data(tmp_path):
    for label in ("soft", "stiff"):
        write(tmp_path / label, ["a.mp4"], for_training=True)
    assert len(find_media(tmp_path)) == 2


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate RUN --out OUT/a.csv", "a.csv"),
        ("inspect DATA --out OUT/a.png", "a.png"),
        ("explain RUN VIDEO --out OUT", "explain.png"),
        ("summarize RUN VIDEO --out OUT", "highlights.mp4"),
        ("summarize RUN VIDEO --out OUT", "keyframes/00001.jpg"),
        ("keyframes VIDEO --out OUT", "labels.csv"),
        ("features VIDEO --backbone tiny --weights random --out OUT/a.npz", "a.npz"),
        ("download resnet50 --out OUT", "resnet50.safetensors"),
        (
            "simulate --scene freefall --stiffness 1 --mesh 8 --size 16 --frames 4 --out OUT/a.mp4",
            "a.mp4",
        ),
    ],
)
def test_a_command_refuses_overwrites_and_repeats(
    command, name, trained, colours, cli, tmp_path, monkeypatch
):
    hub_file = put(tmp_path / "hub/weights", "weights")
    monkeypatch.setattr("vidjax.models.weights.download", lambda _: hub_file)
    out = tmp_path / "out"
    places = {"RUN": trained, "DATA": colours, "VIDEO": min(colours.glob("red/*"))}
    words = [places.get(word, word.replace("OUT", str(out))) for word in command.split()]
    mine = put(out / name)
    status, _, message = cli(*words)
    assert status == 1 and f"{mine} exists" in message and contents(out) == {name: b"mine"}
    assert cli(*words, "--overwrite")[0] == 0 and mine.read_bytes() != b"mine"
    status, document, _ = cli(*words)
    assert status == 0 and ".vidjax-partial" not in json.dumps(document)
    assert set(contents(out)) == set(ledger.read(out))


def test_commands_spare_the_files_that_they_read(trained, colours, cli, tmp_path):
    still = tmp_path / "pictures/a.png"
    media.still(still, 0)
    table = put(
        tmp_path / "labels.csv", f"path,label\n{still},red\n{min(colours.glob('b*/*'))},blue"
    )
    before = contents(tmp_path)
    for words in (
        ["evaluate", trained, "--data", table, "--out", table],
        ["inspect", table, "--out", still],
    ):
        assert "is an input" in cli(*words, "--overwrite")[2]
    assert contents(tmp_path) == before


def test_predict_passes_over_outputs_unless_they_are_named(trained, colours, cli, tmp_path):
    video = shutil.copy(min(colours.glob("red/*")), tmp_path)
    reel = cli("summarize", trained, video, "--out", tmp_path)[1]["files"]["highlights"]
    assert [found["path"] for found in cli("predict", trained, tmp_path)[1]] == [video]
    assert cli("predict", trained, reel)[1][0]["label"] == "red"


def test_clearing_the_cache_spares_a_users_folders_of_the_same_names(colours, cli, own_cache):
    key = "5f" * 12
    names = ["datasets/kinetics/a.mp4", f"datasets/{key}/a.csv", f"features/run-{key}/x.npy"]
    for name in [*names, "features/a.npy", "cloth/videos.csv", "compiled/a.out"]:
        put(own_cache / name)
    (own_cache / "stills/empty").mkdir(parents=True)
    before = contents(own_cache)
    assert cli(*media.train_command(colours, own_cache.parent / "run"))[0] == 0
    for name in ["seed0-test-000001-freefall.mp4", "PBD_Freefall_stf0.25_c0102.mp4", "lock-0"]:
        put(own_cache / f"cloth/wild-{key}" / name)
    assert cli("cache")[1]["sections"]["features"] > 0
    assert cli("cache", "--clear")[1]["bytes"] == 0
    assert contents(own_cache) == before and (own_cache / "stills/empty").exists()


def test_a_truncated_digest_is_computed_again(tmp_path, own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", -1)
    cache.file_digest(put(tmp_path / "a"))
    (memo,) = own_cache.glob("digests/*")
    os.truncate(memo, 10)
    assert cache.file_digest(tmp_path / "a") == hashlib.sha256(b"mine").hexdigest()


def test_only_truncated_cloth_videos_are_filmed_again(tmp_path):
    files = {number: tmp_path / f"{number}.mp4" for number in range(4)}
    filmed = []

    def shoot(number, _, path):
        filmed.append(number)
        write_video(path, media.numbered(4), 10)

    production.produce([list(files)], files, list, shoot)
    whole = files[0].read_bytes()
    for number, length in [(1, 0), (2, len(whole) // 2), (3, len(whole) - 1)]:
        os.truncate(files[number], length)
    production.produce([list(files)], files, list, shoot)
    assert sorted(filmed[4:]) == [1, 2, 3]
    assert all(file.read_bytes() == whole for file in files.values())


def test_truncated_compiled_code_is_replaced_without_a_warning(own_cache):
    code = """
import jax
from vidjax.cli import commands
commands.cache = lambda _: commands.Result(None, str(jax.jit(lambda x: x + 1)(1)))
"""
    place = {"JAX_COMPILATION_CACHE_DIR": str(own_cache / "compiled"), "VIDJAX_PLUGINS": ""}
    media.finish(media.start(["cache"], code, **place))
    (entry,) = own_cache.glob("compiled/*-cache")
    os.truncate(entry, 20)
    out, message = media.finish(media.start(["cache"], code, **place))
    assert out == "2\n" and "Warning" not in message and entry.stat().st_size > 20
    cache.clear()
    assert not contents(own_cache)
