"""The scores of tags and numbers, their intervals, and what those tasks calibrate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, spearmanr
from sklearn.metrics import average_precision_score, f1_score

from vidjax.base.errors import UserError
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import mislabelled, outcomes
from vidjax.models.heads.base import Outputs
from vidjax.tasks import tags
from vidjax.tasks.measures import MEAN_AVERAGE_PRECISION, RANK_CORRELATION
from vidjax.tasks.number import Number


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_weighted_group_scores_as_so_many_copies_do_in_the_libraries(seed):
    random = np.random.default_rng(seed)
    members, copies = np.arange(30) // 3, random.integers(1, 4, 10)
    rows = np.arange(30).repeat(copies[members])
    answers = random.integers(6, size=(30, 3)) / 5  # with ties
    truth = np.float32(random.random((30, 3)) < answers)

    def score(measure, *columns):
        return measure.statistic(*columns, members, np.ones(30))(copies[:, None])[0]

    with_absent_tag = np.c_[truth, np.zeros(30)], np.c_[answers, answers[:, 0]]
    expected = average_precision_score(truth[rows], answers[rows])
    assert score(MEAN_AVERAGE_PRECISION, *with_absent_tag) == pytest.approx(expected)
    expected = spearmanr(answers[rows, 0], answers[rows, 1])[0]
    assert score(RANK_CORRELATION, answers[:, :1], answers[:, 1:2]) == pytest.approx(expected)


def test_copies_within_a_group_do_not_narrow_an_interval():
    truth = np.arange(40.0)[:, None]
    answers = truth + np.random.default_rng(0).normal(0, 10, truth.shape)
    alone = RANK_CORRELATION.with_interval(truth, answers, np.arange(40))
    copied = RANK_CORRELATION.with_interval(
        *(x.repeat(5, 0) for x in (truth, answers, np.arange(40)))
    )
    low, high = alone["rank_correlation_interval"]
    assert copied["rank_correlation_interval"] == pytest.approx([low, high])
    assert 0.3 < low < alone["rank_correlation"] < high < 0.95


def test_pooled_seeds_are_not_scored_as_an_ensemble():
    def run(seed):
        noise = np.random.default_rng(seed).normal(0, 100, 200)
        return {
            n: outcomes.Outcome(
                Example(str(n), digest=str(n)),
                RANK_CORRELATION,
                [n],
                np.array([[n + noise[n]]]),
                {},
            )
            for n in range(200)
        }

    runs = list(map(run, range(5)))
    each = [outcomes.score(one)["rank_correlation"] for one in runs]
    pooled = outcomes.score(outcomes.pooled(runs))
    assert (pooled["rank_correlation"], pooled["count"]) == (
        pytest.approx(np.mean(each), abs=0.01),
        200,
    )


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 19), st.booleans()), min_size=1, max_size=12))
def test_no_threshold_has_a_better_f1_than_the_chosen_one(clips):
    steps, truth = map(np.array, zip(*clips, strict=True))
    threshold = tags.best_threshold(steps / 20, truth)
    if truth.all() or not truth.any():
        assert threshold == 0.5
        return
    best = max(f1_score(truth, steps >= step) for step in set(steps))
    assert f1_score(truth, steps / 20 >= threshold) == pytest.approx(best)


def test_a_threshold_leaves_a_margin_and_moves_only_if_it_gains():
    truth = np.array([False, True])
    assert tags.best_threshold(np.array([0.45, 0.99]), truth) == 0.5
    assert tags.best_threshold(np.array([1 / 17, 1 / 5]), truth) == pytest.approx(1 / 9)


DISTRIBUTIONS = {
    "tiny and negative": lambda z: 1e-9 * z - 5e-9,
    "far from zero": lambda z: 1e9 + z,
    "skewed": lambda z: np.exp(3 * z),
    "mostly zero": lambda z: np.maximum(np.round(2 * z - 1), 0),
}


def coverage(shape, random, validation, test, copies=1, luck=1):
    """Returns the share of the intervals that hold, on clips that calibration never saw."""
    splits = ["train"] * 200 + ["validation"] * validation + ["test"] * test
    hidden = random.normal(size=len(splits))
    ideal = (norm.cdf(hidden) - 0.5) * 12**0.5
    logits = ideal + random.normal(0, 0.4, len(splits))
    is_validation = np.array(splits) == "validation"
    logits = np.where(is_validation, ideal + luck * (logits - ideal), logits)
    values = shape(hidden)
    examples = [
        Example(str(n), split=split, value=values[n], digest=str(n))
        for n, split in enumerate(splits)
        for _ in range(copies if split == "validation" else 1)
    ]
    dataset = Dataset([], examples, [], [])
    facts = Number([], Number.Settings()).facts_of(dataset.split("train"))
    task = Number.of([], Number.Settings(), **facts)

    def outputs_of(examples):
        rows = [int(example.id) for example in examples]
        overfitted = examples[0].split == "train" and luck == 1
        return Outputs((ideal if overfitted else logits)[rows, None], None)

    tested = dataset.split("test")
    predictions = task.predict(outputs_of(tested), task.calibrate(outputs_of, dataset))
    assert (predictions["low"] <= predictions["estimate"]).all()
    assert values.min() < 0 or predictions["low"].min() >= 0
    return task.are_right(predictions, tested).mean()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_intervals_hold_for_numbers_of_any_kind(name):
    found = coverage(DISTRIBUTIONS[name], np.random.default_rng(0), 2000, 4000)
    assert 0.88 < found < (0.97 if name == "mostly zero" else 0.92)


@pytest.mark.parametrize("trouble", [{}, {"copies": 20}, {"luck": 0.2}])
def test_intervals_hold_on_average_with_three_validation_groups(trouble):
    random = np.random.default_rng(0)
    assert np.mean([coverage(lambda z: z, random, 3, 50, **trouble) for _ in range(100)]) > 0.87


def test_a_number_that_never_varies_is_refused():
    with pytest.raises(UserError, match="Every training example has the number 2"):
        Number([], Number.Settings()).facts_of([Example(value=2)] * 3)


def test_a_missing_tag_and_a_slipped_decimal_point_lead_the_doubts():
    features = np.random.default_rng(0).normal(size=(150, 4))
    clear = np.sign(features) + 0.1 * features
    tagged = [[name for name, x in zip("ab", row, strict=False) if x > 0] for row in features]
    wrong = next(n for n, own in enumerate(tagged) if len(own) == 2)
    tagged[wrong] = ["a"]
    examples = [Example(str(n), digest=str(n), tags=own) for n, own in enumerate(tagged)]
    suspect, *others = mislabelled.review(MEAN_AVERAGE_PRECISION, examples, "ab", clear).disputed
    assert suspect.example.id == str(wrong) and "b (" in suspect.suggestion and len(others) < 3

    values = 50 + 10 * features[:, 0] + features[:, 1] ** 2
    values[7] *= 10
    examples = [Example(str(n), digest=str(n), value=value) for n, value in enumerate(values)]
    found = mislabelled.review(RANK_CORRELATION, examples, [], features)
    assert found.disputed[0].example.id == "7" and len(found.disputed) < 15
