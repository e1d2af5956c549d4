import html.parser
import json
import shlex
import shutil
import sys
from pathlib import Path

import media
import numpy as np
import pytest
from media import document, table, train_command
from PIL import Image
from tensorboardX.proto import event_pb2

import vidjax
from vidjax.training.history import best_epoch, read_table

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_run_learns_and_records_itself(trained):
    metrics, manifest = document(trained / "metrics.json"), document(trained / "run.json")
    assert (metrics["test"]["accuracy"], metrics["test"]["count"], metrics["test"]["macro_f1"]) == (
        1,
        6,
        1,
    )
    assert metrics["baselines"] == {"majority": 1 / 3, "nearest_thumbnail": 1, "linear_probe": 1}
    assert (manifest["format_version"], manifest["classes"]) == (4, ["blue", "green", "red"])
    (start,) = manifest["starts"]
    assert shlex.split(start["command"]) == sys.orig_argv
    assert start["hardware"]["devices"] == ["cpu"]
    assert start["versions"]["numpy"] == np.__version__
    assert (start["git_commit"] is not None) == (FIXTURES.parents[1] / ".git").exists()

    events, steps = next((trained / "tensorboard").iterdir()).read_bytes(), []
    while events:
        length = int.from_bytes(events[:8], "little")
        event, events = event_pb2.Event.FromString(events[12 : 12 + length]), events[16 + length :]
        steps += [event.step for value in event.summary.value if value.tag == "validation/loss"]
    assert steps == [1, 2, 3, 4, 5, 6]


def test_a_run_learns_what_only_the_order_of_frames_shows(ordered, fades):
    assert (ordered.metrics["test"]["accuracy"], ordered.metrics["test"]["count"]) == (1, 8)
    frames = vidjax.read_video(fades / "brightens/0.mp4").frames
    labels = [found["label"] for found in ordered.predict([frames, frames[::-1]])]
    assert labels == ["brightens", "darkens"]


def test_predict_and_evaluate_repeat_the_runs_own_numbers(trained, cli):
    rows = table(trained / "predictions.csv")
    _, predictions, _ = cli("predict", trained, *(row["path"] for row in rows))
    for row, prediction in zip(rows, predictions, strict=True):
        assert (prediction["path"], prediction["label"]) == (row["path"], row["predicted"])
        assert prediction["probabilities"] == pytest.approx(
            {c: float(row[f"p({c})"]) for c in media.COLOURS}, abs=1e-6
        )
    expected = document(trained / "metrics.json")["test"] | {"left_out": []}
    media.assert_close(cli("evaluate", trained)[1], expected)


def test_the_model_kept_is_that_of_the_best_validation_epoch(colours, cli, tmp_path):
    # The labels have nothing to do with the videos, so it overfits.
    data, workdir = tmp_path / "labels.csv", tmp_path / "run"
    rows = [f"{path},{n % 2}\n" for n, path in enumerate(sorted(colours.glob("*/*")))]
    data.write_text("path,label\n" + "".join(rows))
    keys = {"train__epochs": 15, "train__learning_rate": 0.3, "test__calibrate": False}
    _, run, _ = cli(*train_command(data, workdir, data__near_duplicates=0, **keys))
    assert run["best_epoch"] == best_epoch(read_table(workdir / "history.csv"), "accuracy") < 15
    of_truth = [float(row[f"p({row['label']})"]) for row in table(workdir / "validation.csv")]
    recorded = media.losses(workdir)[run["best_epoch"] - 1, 3]
    assert -np.log(of_truth).mean() == pytest.approx(recorded, rel=1e-4)
    scores = [(0.1, 0.5), (0.9, 0.8), (0.7, 0.8)]
    rows = [{"validation_loss": loss, "validation_accuracy": score} for loss, score in scores]
    assert best_epoch(rows, "accuracy") == 3


def test_stills_in_split_folders_train_as_clips_of_one_frame(colours, cli, tmp_path):
    for video in colours.glob("*/*"):
        split = "test" if video.stem[-1] in "012" else "train"
        (folder := tmp_path / "data" / split / video.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(vidjax.read_video(video).frames[0]).save(folder / f"{video.stem}.PNG")
    shutil.copy(tmp_path / "data/test/red/red0.PNG", tmp_path / "data/train/red/copy.PNG")
    _, run, _ = cli(*train_command(tmp_path / "data", tmp_path / "run", data__near_duplicates=0))
    assert (run["test"]["accuracy"], run["test"]["count"]) == (1, 9)
    assert [Path(file["path"]).name for file in run["dropped"]["files"]] == ["copy.PNG"]


def test_a_moved_run_needs_nothing_else(colours, cli, tmp_path, own_cache, trained):
    data = shutil.copytree(colours, tmp_path / "data")
    weights = shutil.copy(trained / "backbone.safetensors", tmp_path / "weights.safetensors")
    cli(*train_command(data, tmp_path / "run", model__weights=weights))
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    Path(weights).unlink()
    shutil.rmtree(data)
    shutil.rmtree(own_cache)
    video = colours / "green/green1.mp4"
    assert vidjax.load_run(moved).predict(video) == vidjax.load_run(trained).predict(video)
    assert "--data PATH" in cli("evaluate", moved)[2]


def test_predict_goes_on_past_a_bad_file(trained, colours, cli, tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    status, predictions, message = cli("predict", trained, tmp_path / "bad.mp4", colours / "red")
    assert status == 1 and "bad.mp4: is damaged" in message
    assert [prediction["label"] for prediction in predictions] == ["red"] * 10


def test_evaluate_maps_classes_by_name_and_leaves_out_what_was_trained_on(trained, cli, tmp_path):
    seen = next(
        e
        for e in document(trained / "data.json")["examples"]
        if (e["split"], e["label"]) == ("train", "red")
    )
    for n in range(3):
        media.colour_video(tmp_path / f"Red/{n}.mp4", "red", 900 + n)
    shutil.copy(seen["path"], tmp_path / "Red/renamed.mp4")
    _, scores, message = cli("evaluate", trained, "--data", tmp_path)
    assert (scores["accuracy"], scores["count"]) == (1, 3)
    assert f"renamed.mp4: the run trained on it, as {seen['id']}" in message
    media.colour_video(tmp_path / "pink/a.mp4", "red", 0)
    assert "does not know:\n  pink" in cli("evaluate", trained, "--data", tmp_path)[2]


def test_evaluate_leaves_out_the_groups_that_were_trained_on(colours, cli, tmp_path):
    cli(*train_command(colours, tmp_path / "run", data__group_pattern=r"(\d)$"))
    for n in range(10):
        media.colour_video(tmp_path / f"new/red/take{n}.mp4", "red", 900 + n)
    assert cli("evaluate", tmp_path / "run", "--data", tmp_path / "new")[1]["count"] == 2


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_the_report_and_the_tables(cli, tmp_path):
    names = ["<script>alert(1)", "=1+1", "$\\bad$ 猫"]
    for n in range(24):  # One colour for all, so that there are mistakes to show.
        media.colour_video(tmp_path / "data" / names[n % 3] / f'"><b onclick=x>{n}.mp4', "red", n)
    (tmp_path / "data" / names[0] / "<i>.mp4").touch()
    _, run, _ = cli(*train_command(tmp_path / "data", tmp_path / "run"))
    assert run["unreadable"]["count"] == 1

    page = Page(tmp_path / "run/report.html")
    assert all(name in page.text for name in [*names, "<i>.mp4: is empty"])
    assert not [tag for tag, attrs in page.tags if tag in ("script", "i") or "onclick" in attrs]
    pictures = [attrs["src"] for tag, attrs in page.tags if tag == "img"]
    assert all(source.startswith("data:image/") for source in pictures)
    mistakes = round(run["test"]["count"] * run["test"]["error_rate"])
    assert mistakes and len(pictures) == 2 + mistakes + run["mislabelled"]["count"]
    shown = vidjax.load_run((tmp_path / "run").rename(tmp_path / "<i>"))._repr_html_()
    assert "&lt;script&gt;alert(1)" in shown and "<script" not in shown and "<i>" not in shown
    cells = [cell for row in table(tmp_path / "<i>/predictions.csv") for cell in row.values()]
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_loading_runs_no_code_from_the_folder(trained, cli, tmp_path, own_cache, monkeypatch):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "trap.py").write_text("raise SystemExit('ran')")
    config, data = document(run / "config.json"), document(run / "data.json")
    config["data"] |= {"builder": str(run / "trap.py"), "path": ""}
    data["examples"] = [example | {"path": "gone.mp4"} for example in data["examples"]]
    (run / "config.json").write_text(json.dumps(config))
    (run / "data.json").write_text(json.dumps(data))
    for name in ("load", "loads"):
        monkeypatch.delattr(f"pickle.{name}")
    assert "moved or changed" in cli("evaluate", run)[2]
    assert (
        "add that file to VIDJAX_PLUGINS" in cli("evaluate", run, "--data", run / "checkpoints")[2]
    )


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: (run / "run.json").unlink(), "not a run folder"),
        (lambda run: (run / "run.json").write_text("{"), "damaged"),
        (lambda run: (run / "run.json").write_text('{"format_version": 9}'), "Upgrade vidjax"),
        (lambda run: (run / "calibration.safetensors").write_text("x"), "damaged"),
        (lambda run: shutil.rmtree(run / "checkpoints/best"), "no trained model yet"),
        (lambda run: (run / "checkpoints/best/manifest.ocdbt").write_text("x"), "Could not read"),
    ],
)
def test_a_harmed_run_gets_a_message(trained, tmp_path, harm, message):
    harm(run := shutil.copytree(trained, tmp_path / "run"))
    with pytest.raises(vidjax.UserError, match=message):
        vidjax.load_run(run)


@pytest.mark.parametrize(
    "name", ["try [v2]", "a*b? **", "100% #1|2", "猫 'x'\\y", "a\nb", "\udcff"]
)
def test_any_legal_name_holds_a_run(colours, trained, tmp_path, caplog, name):
    caplog.set_level("ERROR", "vidjax")  # pytest-xdist cannot send a log that is not UTF-8.
    run = vidjax.train(media.config(colours), tmp_path / name)
    video = colours / "red/red0.mp4"
    media.assert_close(run.predict(video), vidjax.load_run(trained).predict(video))


def test_a_run_whose_model_cannot_be_read_back_is_not_finished(colours, tmp_path, monkeypatch):
    monkeypatch.setattr("vidjax.runs.checkpoints.Checkpoints.save_model", lambda *_: None)
    with pytest.raises(vidjax.UserError, match="Could not read"):
        vidjax.train(media.config(colours), tmp_path)
    assert not (tmp_path / "metrics.json").exists()


def test_a_folder_with_the_users_own_config_keeps_all_its_files(trained, cli, tmp_path):
    text = json.dumps(document(trained / "config.json"))
    (tmp_path / "config.json").write_text(text)
    (tmp_path / "tensorboard").mkdir()
    (tmp_path / "tensorboard/mine").write_text("mine")
    command = ["train", "--config", tmp_path / "config.json", "--workdir", tmp_path]
    assert "tensorboard exists and is not part of a run" in cli(*command)[2]
    (tmp_path / "tensorboard").rename(tmp_path / "old")
    assert cli(*command)[0] == 0 and (tmp_path / "config.json").read_text() == text
    assert (tmp_path / "old/mine").read_text() == "mine"
