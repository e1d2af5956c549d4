"""The linear probe, alone and as a baseline of runs."""

import media
import numpy as np
import pytest

import vidjax
from vidjax.data.examples import Example
from vidjax.evaluation import probe
from vidjax.tasks import measures

MEASURES = {measure.kind: measure for measure in measures.MEASURES}


def problem(kind, count=240):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, 6)).astype(np.float32)
    make = {
        "class": lambda x: Example(label="abc"[x[:3].argmax()]),
        "tags": lambda x: Example(tags=tuple("abc"[n] for n in range(3) if x[n] > 0)),
        "number": lambda x: Example(value=float(500 + 40 * x[0])),
    }
    examples = list(map(make[kind], features))
    return 1000 * features + 7, MEASURES[kind].truth(examples, "abc")


@pytest.mark.parametrize("kind", ["class", "tags", "number"])
def test_each_kind_of_target_is_learnt_out_of_fold(kind):
    features, targets = problem(kind)
    predicted = probe.out_of_fold(kind, features, targets, list(map(str, range(240))))
    assert predicted.shape == targets.shape
    assert MEASURES[kind].score(targets, predicted) > 0.93


def test_a_group_is_never_predicted_from_itself():
    random = np.random.default_rng(0)
    features = random.normal(size=(40, 64)).repeat(5, axis=0)
    targets = np.eye(4)[random.integers(4, size=40)].repeat(5, axis=0)

    def accuracy(groups):
        return measures.ACCURACY.score(
            targets, probe.out_of_fold("class", features, targets, groups)
        )

    assert accuracy([str(n // 5) for n in range(200)]) < 0.5
    assert accuracy([str(n) for n in range(200)]) > 0.95
    assert probe.out_of_fold("class", features, targets, ["one"] * 200) is None


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("class", [[1, 0, 0], [0, 0, 1]]),
        ("class", [[0, 1], [0, 1]]),
        ("tags", [[1], [0]]),
        ("tags", [[1, 0, 1], [0, 0, 1]]),
    ],
)
def test_absent_classes_and_constant_tags_keep_their_columns(kind, rows):
    targets = np.tile(np.float32(rows), (10, 1))
    features = np.tile(np.eye(2, dtype=np.float32), (10, 1))
    predicted = probe.fit(kind, features, targets, 0.01).predict(features)
    np.testing.assert_allclose(predicted, targets, atol=0.05)


def test_a_fine_tuned_run_is_probed_before_its_tuning_and_random_weights_never(trained, tmp_path):
    frozen = vidjax.load_run(trained)
    data, keys = frozen.config["data"]["path"], dict(model__finetune_from="only", train__epochs=1)
    tuned = vidjax.train(media.config(data, model__weights=str(trained), **keys), tmp_path / "a")
    examples = tuned.folder.read_dataset().split("test")
    before, probed = (probe.averaged(probe.frozen_store(run), examples) for run in (frozen, tuned))
    np.testing.assert_array_equal(before, probed)
    assert not np.allclose(before, probe.averaged(tuned.stores[0], examples))
    assert tuned.metrics["baselines"]["linear_probe"] == 1

    untrained = vidjax.train(media.config(data, **keys), tmp_path / "b")
    assert untrained.metrics["baselines"]["linear_probe"] is None
    assert "no pretrained features" in untrained.folder.report.read_text()
