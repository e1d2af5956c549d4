"""Tags and numbers, from a table to every command that reads a run."""

import live
import media
import numpy as np
import pytest
from media import table

import vidjax
from vidjax.base import outputs, storage
from vidjax.cli import printing
from vidjax.training.sweeps import plan, report

CHANNELS = ("red", "green", "blue")
COUNT = 64


def tags_of(number):
    return [name for bit, name in enumerate(CHANNELS) if number >> bit & 1]


def warmth_of(number):
    return (number * 37 % COUNT - 40) * 1e5 + 0.5


def clip(path, colour, seed):
    noise = np.random.RandomState(seed).randint(-30, 30, (4, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    media.encode(path, np.uint8(np.array(colour) + noise))


def write_table(path, labels, column="label"):
    rows = [(f"{n}.mp4", label, f"person{n // 2}") for n, label in labels.items()]
    storage.write_csv(path, [("path", column, "group"), *rows])
    return path


def tagged(folder, numbers, red="red"):
    for n in numbers:
        clip(folder / f"{n}.mp4", [40 + 150 * (name in tags_of(n)) for name in CHANNELS], n)
    labels = {n: "; ".join([*tags_of(n), "any"]).replace("red", red) for n in numbers}
    return write_table(folder / "labels.csv", labels)


def train(data, workdir, task, **changes):
    keys = dict(data__task=task, model__standardize=True, model__dropout=0.0, train__epochs=12)
    return vidjax.train(media.config(data, **keys | changes), workdir)


@pytest.fixture(scope="module")
def tags_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    data = tagged(folder / "data", range(COUNT))
    return train(data, folder / "run", "tags", data__drop=("any",), train__keep_every=6)


@pytest.fixture(scope="module")
def number_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("number")
    for n in range(COUNT):
        level = 40 + n * 37 % COUNT * 2.5
        clip(folder / f"{n}.mp4", [level, 100, 240 - level], n)
    labels = {n: str(warmth_of(n)).replace(".", ",") for n in range(COUNT)}
    data = write_table(folder / "labels.csv", labels, "warmth")
    return train(data, tmp_path_factory.mktemp("runs") / "run", "number", train__keep_every=6)


def video(run, number):
    return run.config["data"]["path"].replace("labels.csv", f"{number}.mp4")


def test_tags_are_learnt_and_predicted_with_their_thresholds(tags_run, cli):
    test, baselines = tags_run.metrics["test"], tags_run.metrics["baselines"]
    assert tags_run.classes == ["blue", "green", "red"]
    assert test["mean_average_precision"] == test["exact_match"] == baselines["linear_probe"] == 1
    frequencies = [scores["count"] / test["count"] for scores in test["classes"].values()]
    assert baselines["majority"] == pytest.approx(np.mean(frequencies))
    assert 0.5 < test["mean_average_precision_interval"][0] < 1
    thresholds = [scores["threshold"] for scores in test["classes"].values()]
    assert thresholds == tags_run.calibration["thresholds"].tolist()

    none, two = cli("predict", tags_run.path, video(tags_run, 0), video(tags_run, 5))[1]
    assert (none["tags"], two["tags"], two["label"]) == ([], ["blue", "red"], "blue; red")
    assert printing.prediction(none).endswith("0.mp4: no tag")
    assert "green" not in printing.prediction(two)
    assert "Threshold" in tags_run.folder.report.read_text()
    text = printing.trained({"run": "", "report": "", **tags_run.metrics})
    assert text.startswith("Test mean average precision: 100.0%")


def test_other_tags_are_renamed_and_dropped_to_be_scored(tags_run, cli, tmp_path):
    command = ["evaluate", tags_run.path, "--data", tagged(tmp_path, range(96, 104), red="rouge")]
    assert "--rename OLD=NEW" in cli(*command)[2]
    scores = cli(*command, "--rename", "rouge=red")[1]
    assert (scores["count"], scores["exact_match"], scores["classes"]["red"]["count"]) == (8, 1, 4)
    assert cli(*command, "--drop", "rouge")[1]["classes"]["red"]["count"] == 0
    assert "no class 'rogue'" in cli(*command, "--drop", "rogue")[2]
    assert "give that too" in cli("evaluate", tags_run.path, "--drop", "red")[2]


def test_a_number_of_any_sign_and_size_is_estimated_with_an_interval(number_run, cli):
    test = number_run.metrics["test"]
    assert test["rank_correlation"] == test["estimate"]["rank_correlation"] > 0.9
    assert test["estimate"]["r2"] > 0.8 and number_run.metrics["baselines"]["linear_probe"] > 0.9
    rows = table(number_run.folder.predictions)
    assert all(float(row["label"]) == warmth_of(int(row["id"][:-4])) for row in rows)
    inside = [float(row["low"]) <= float(row["label"]) <= float(row["high"]) for row in rows]
    assert test["estimate"]["coverage"] == np.mean(inside) > 0.6

    (found,) = cli("predict", number_run.path, rows[0]["path"])[1]
    assert found["estimate"]["value"] == pytest.approx(float(rows[0]["estimate"]), abs=100)
    assert f"warmth {found['label']} (" in printing.prediction(found)
    assert "Inside the 90% interval" in number_run.folder.report.read_text()


def test_the_scale_of_a_number_comes_from_the_training_split_alone(number_run):
    values = [example.value for example in number_run.folder.read_dataset().split("train")]
    assert number_run.task.scale.quantiles == np.quantile(values, np.linspace(0, 1, 11)).tolist()


def watched(run, *colours):
    frames = live.frames(*((colour, 3) for colour in colours))
    return list(vidjax.watch(run, frames, fps=live.RATE, window=1))


def test_watch_follows_each_tag(tags_run):
    lines = watched(tags_run, (190, 40, 40), (190, 40, 190), (40, 40, 190))
    assert [line["label"] for line in lines[::3]] == ["red", "blue; red", "blue"]
    assert lines[4]["tags"] == ["blue", "red"]
    assert [(e["start"], e["end"], e["label"]) for e in lines[6]["ended"]] == [(0, 6, "red")]


def test_watch_follows_a_number(number_run):
    lines = watched(number_run, (60, 100, 180), (180, 100, 60))
    assert [len(line["ended"]) for line in lines] == [0, 0, 0, 1, 0, 0]
    for line in lines:
        low, high = line["estimate"]["interval"]
        assert low <= float(line["label"]) <= high
    assert float(lines[2]["label"]) < 0 < float(lines[3]["label"])


@pytest.fixture(params=["tags_run", "number_run"])
def run(request):
    return request.getfixturevalue(request.param)


def test_every_task_is_scored_again_inspected_and_explained(run, cli, tmp_path):
    key, data = run.task.measure.key, run.config["data"]
    again = cli("evaluate", run.path, "--data", data["path"])[1]
    assert again[key] == pytest.approx(run.metrics["test"][key])
    curve = cli("evaluate", run.path, "--checkpoint", "all", "--out", tmp_path / "curve.csv")[1]
    assert float(table(tmp_path / "curve.csv")[1][key]) == curve["checkpoints"][1][key]
    assert run.task.measure.title in printing.evaluated(curve)

    flags = [f"--config.data.task={data['task']}", "--out", tmp_path / "sheet.png"]
    inspected = cli("inspect", data["path"], *flags)[1]
    counts = inspected["classes"].get("any") or {
        s: n["count"] for s, n in inspected["numbers"].items()
    }
    assert sum(counts.values()) == COUNT and "validation" in printing.inspected(inspected)

    explained = cli("explain", run.path, video(run, 1), "--out", tmp_path / "why")[1]
    assert explained["label"] == {"tags": "red", "number": "higher"}[data["task"]]
    assert sum(frame["weight"] for frame in explained["frames"]) == pytest.approx(1, abs=1e-4)
    assert printing.explained(explained).startswith(explained["label"])


def test_every_task_is_compared_and_ranked_by_its_own_measure(run, trained, cli, tmp_path):
    data, measure = run.config["data"], run.task.measure
    keys = dict(data__drop=tuple(data["drop"]), train__epochs=1, train__learning_rate=1e-30)
    worse = train(data["path"], tmp_path / "worse", data["task"], **keys)
    found = cli("compare", worse.path, run.path, "--out", tmp_path / "out")[1]
    scores = [one.metrics["test"][measure.key] for one in (worse, run)]
    assert [one[measure.key] for one in found["runs"]] == pytest.approx(scores)
    (gap,) = found["gaps"]
    assert gap["mean"] == pytest.approx(scores[1] - scores[0]) and gap["better"] == gap["run"]
    assert list(gap["classes"]) == run.classes and found["disagreements"]
    assert measure.title in printing.compared(found)
    assert "different tasks" in cli("compare", run.path, trained)[2]

    # Tags are averaged. Two numbers need not be the same thing, so they stand side by side.
    (both,) = cli("predict", run.path, worse.path, video(run, 1))[1]
    assert ("side_by_side" in both) == (data["task"] == "number")

    (tmp_path / "better").symlink_to(run.path)
    trials = [plan.Trial(n, {"model.head": n}, 0, 0, run.config) for n in ("worse", "better")]
    with outputs.claim(tmp_path, "sweep", report.FILES) as writer:
        swept = report.write(writer, trials, {}, [], measure)
    assert [s["test"]["mean"] for s in swept["settings"]] == scores[::-1]
    assert swept["settings"][1]["gap"]["mean"] < 0 and "head=better" in printing.swept(swept)
    assert f"Test {measure.title}" in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model__head": "frames"}, "cannot serve data.task=number"),
        ({"train__balance_classes": True}, "only for data that has classes"),
        ({"data__task": "", "data__columns": "label=warmth"}, "pass --config.data.task=number"),
    ],
)
def test_what_does_not_suit_a_number_is_refused(number_run, cli, keys, message):
    data = number_run.config["data"]["path"]
    assert message in cli(*media.train_command(data, **{"data__task": "number"} | keys))[2]


def test_a_sweep_over_tasks_is_refused(tags_run):
    config = media.config(tags_run.config["data"]["path"])
    config.sweep.grid = (("data.task", ["class", "tags"]),)
    with pytest.raises(vidjax.UserError, match="a sweep for each task"):
        plan.Checker().measure(plan.trials(config))


def test_records_keep_tags_and_numbers(run, cli, tmp_path):
    data = run.config["data"]
    flags = [f"--config.data.{key}={data[key]}" for key in ("path", "task")]
    assert cli("build", "--config", "folder", *flags, "--out", tmp_path / "records")[0] == 0
    scores, key = vidjax.evaluate(run, tmp_path / "records"), run.task.measure.key
    assert scores[key] == pytest.approx(run.metrics["test"][key])


def test_the_report_shows_a_mislabelled_training_example(colours, tmp_path):
    files = sorted(colours.glob("*/*.mp4"))
    labels = {file.stem: file.parent.name for file in files} | {"red0": "blue"}
    splits = {"8": "val", "9": "test"}
    examples = [
        vidjax.Example(f.stem, f, labels[f.stem], split=splits.get(f.stem[-1], "train"))
        for f in files
    ]
    run = vidjax.train(media.config(), tmp_path / "run", examples=examples)
    first, *others = table(run.folder.mislabelled)
    assert (first["id"], first["label"], first["suggestion"][:3]) == ("red0", "blue", "red")
    assert len(others) == 23 and run.metrics["mislabelled"]["count"] == 1
    assert "Labelled <b>blue</b>, looks like <b>red" in run.folder.report.read_text()
