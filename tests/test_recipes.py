"""What sharpens a result: early stopping, weights, views, temperature, and several runs."""

import shutil

import media
import numpy as np
import pytest
from media import document, table, train_command
from scipy.special import softmax

import vidjax
from vidjax.cli.main import main
from vidjax.config import base, loading
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.evaluation import report
from vidjax.tasks import Classification, metrics, temperature
from vidjax.training import checking, history


def test_patience_waits_for_either_validation_score():
    def last_gain(losses, accuracies):
        rows = [
            {"validation_loss": loss, "validation_accuracy": accuracy}
            for loss, accuracy in zip(losses, accuracies, strict=True)
        ]
        return history.last_gain(rows, "accuracy")

    assert last_gain([3, 1, 2, 2], [0, 1, 1, 0]) == 2
    assert last_gain([3, 2, 1, 2], [0, 1, 1, 0]) == 3
    assert last_gain([3, 1, 2, 2], [0, 0, 0, 1]) == 4


def test_a_run_that_stopped_early_stays_stopped_when_resumed(colours, cli, tmp_path, monkeypatch):
    rows = "".join(f"{p},{n % 2}\n" for n, p in enumerate(sorted(colours.glob("*/*"))))
    (data := tmp_path / "noise.csv").write_text("path,label\n" + rows)
    command = train_command(data, tmp_path / "run", train__epochs=90, train__patience=2)
    with monkeypatch.context() as patch:
        patch.setattr(report, "render", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        cli(*command)
    epochs = history.read_table(tmp_path / "run/history.csv")
    assert len(epochs) == history.last_gain(epochs, "accuracy") + 2 < 90
    assert cli(*command)[0] == 0
    assert history.read_table(tmp_path / "run/history.csv") == epochs


def test_smoothing_and_class_weights_apply_in_training_only():
    task = Classification("ab", Classification.Settings(label_smoothing=0.2, balance_classes=True))
    examples = [Example(label=label) for label in "aaab"]
    assert task.training_weights(examples) == pytest.approx([2 / 3] * 3 + [2])
    assert task.encode_for_training(examples[0]) == pytest.approx([0.9, 0.1])
    assert task.encode(examples[0]).tolist() == [1, 0]


def test_class_weights_move_a_blind_model_to_even_odds(tmp_path):
    for number in range(24):
        label = "rare" if number % 4 == 0 else "usual"
        media.colour_video(tmp_path / "data" / label / f"{number}.mp4", "red", number)
    keys = dict(train__epochs=1, train__batch_size=99, train__label_smoothing=0, model__dropout=0)

    def offsets(balanced):
        config = media.config(tmp_path / "data", train__balance_classes=balanced, **keys)
        config.train.optimizer = "rmsprop"  # whose first step is 0 for a gradient of 0
        return vidjax.train(config).model.head.classify.bias[...]

    assert np.diff(offsets(False)) > 0.05 and abs(np.diff(offsets(True))) < 1e-3


def test_temperature_finds_overconfidence_and_never_certainty():
    random = np.random.RandomState(0)
    logits = random.normal(0, 2, (5000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert temperature.fit(3 * logits, labels) == pytest.approx(3, rel=0.06)
    unerring = np.log([[0.6, 0.4]] * 8)
    found = temperature.fit(unerring, np.zeros(8, int))
    assert softmax(unerring / found, axis=1)[0, 0] == pytest.approx(0.9, abs=1e-3)


def test_top5_calibration_and_confused_pairs():
    classes = list("abcdefg")
    examples = [Example(str(n), "", label, digest=str(n)) for n, label in enumerate("aaef")]
    row = [0.75, 0.09, 0.06, 0.04, 0.03, 0.02, 0.01]
    scores = metrics.of_classes(examples, np.array([row] * 4), classes)
    assert (scores["accuracy"], scores["top5_accuracy"]) == (0.5, 0.75)
    assert scores["calibration"]["error"] == pytest.approx(0.25)
    confusion = np.array([[9, 1, 0], [0, 9, 1], [0, 3, 9]])
    assert report._most_confused(confusion, "abc") == [("c", "b", 3, 1), ("a", "b", 1, 0)]


def test_views_lie_apart_in_time_and_along_the_picture(tmp_path):
    video = media.encode(tmp_path / "a.mp4", media.numbered(24, 64, 64))
    taken = [
        [media.numbers(view.read(video, 64).frames) for view in sampler.views(2, 1)]
        for sampler in (Sampler(3), Sampler(2, stride=3))
    ]
    assert taken == [[[2, 10, 18], [6, 14, 22]], [[5, 8], [15, 18]]]
    wide = media.encode(tmp_path / "b.mp4", media.quadrant_frames(1, 32, 128))
    left, _, right = (view.read(wide, 32).frames[0, 4] for view in Sampler(1).views(1, 3))
    np.testing.assert_allclose([left.mean(axis=0), right.mean(axis=0)], media.QUADRANTS[0], atol=8)


def test_views_merge_to_their_mean_probability_however_small_it_is():
    task = Classification(["a", "b"], Classification.Settings())
    logits = np.float32([[[1, 0], [400, 0]], [[0, 3], [100, -200]]])
    merged = task.merge_views(logits)
    np.testing.assert_allclose(np.exp(merged[0]), softmax(logits[:, 0], 1).mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(merged[1], [0, -300 - np.log(2)], atol=1e-6)


@pytest.fixture(scope="module")
def viewed(colours, tmp_path_factory):
    """A run over maps and several views, whose classes have another order and spelling."""
    folder = tmp_path_factory.mktemp("viewed")
    for old, new in [("red", "Red"), ("green", "green"), ("blue", "blue")]:
        shutil.copytree(colours / old, folder / "data" / new)
    keys = dict(test__clips=2, test__crops=3, model__head="conv3d", model__hidden=4)
    keys["data__framing"] = "centre"
    keys |= dict(data__test_fraction=0.3)
    assert main(train_command(folder / "data", folder / "run", **keys)) == 0
    return folder / "run"


def test_predict_averages_the_views_that_were_scored(viewed):
    run, (row, *_) = vidjax.load_run(viewed), table(viewed / "predictions.csv")
    expected = {name: float(row[f"p({name})"]) for name in run.classes}
    assert len(run.views) == 6 and document(viewed / "metrics.json")["test"]["accuracy"] == 1
    assert run.predict(row["path"])["probabilities"] == pytest.approx(expected, abs=1e-6)
    run.config["test"].update(clips=1, crops=1)
    video = media.colour_video(viewed.parent / "long.mp4", "red", 0, frames=16)
    assert run.predict(video) != vidjax.load_run(viewed).predict(video)


def test_runs_with_the_same_classes_are_averaged_by_name(trained, viewed, colours, cli):
    video = colours / "red/red1.mp4"
    one, other = (vidjax.load_run(run).predict(video)["probabilities"] for run in (trained, viewed))
    (both,) = cli("predict", trained, viewed, video)[1]
    assert list(other) == ["Red", "blue", "green"] and "side_by_side" not in both
    assert both["probabilities"]["red"] == pytest.approx((one["red"] + other["Red"]) / 2)


def test_an_average_is_scored_on_what_none_of_its_runs_has_seen(trained, viewed, colours, cli):
    tests = [
        {e["digest"] for e in document(run / "data.json")["examples"] if e["split"] == "test"}
        for run in (trained, viewed)
    ]
    for data in ([], ["--data", colours]):
        _, scores, _ = cli("evaluate", trained, viewed, *data)
        assert 0 < scores["count"] == len(tests[0] & tests[1]) < len(tests[1])


def test_runs_with_other_classes_stand_side_by_side(trained, colours, cli, tmp_path):
    cli(*train_command(colours, tmp_path / "two", data__classes="red,blue"))
    (found,) = cli("predict", trained, tmp_path / "two", colours / "red/red1.mp4")[1]
    assert [list(one["probabilities"]) for one in found["side_by_side"]] == [
        ["blue", "green", "red"],
        ["blue", "red"],
    ]
    scores = cli("evaluate", trained, tmp_path / "two", "--data", colours)[1]
    assert [one["count"] for one in scores["side_by_side"]] == [6, 4]
    assert "after the runs" in cli("predict", trained, tmp_path / "two")[2]


def test_a_new_key_renames_no_run_folder(monkeypatch):
    before, default = (
        loading.changes(checking.check(vidjax.load_config("cloth_vgg19_tf:small")).config),
        base.default,
    )

    def grown(*builder):
        (config := default(*builder)).train.newer = 1
        return config

    monkeypatch.setattr(base, "default", grown)
    assert (
        loading.changes(checking.check(vidjax.load_config("cloth_vgg19_tf:small")).config) == before
    )
