"""The guessing of a target's classes, on made features."""

import numpy as np
import pytest

from vidjax.models.heads.base import Outputs
from vidjax.training import pseudo_labels

WIDTH = 48


def outputs(logits, features):
    return Outputs(logits, features, summary=features)


def domains(target_counts, shift):
    """Returns a source's outputs and labels, and a target's. The logits find the nearest centre."""
    random, classes = np.random.default_rng(0), len(target_counts)
    centres = random.normal(size=(classes, WIDTH))
    # Towards the first class, so that it confuses, and in a direction of its own.
    offset = shift * (centres[0] + random.normal(size=WIDTH))

    def draw(counts, offset):
        labels = np.repeat(np.arange(classes), counts)
        x = centres[labels] + random.normal(0, 1.2, (len(labels), WIDTH)) + offset
        logits = x @ centres.T - np.square(centres).sum(axis=1) / 2
        return outputs(logits, x + 3), labels

    return *draw(12, 0), *draw(target_counts, offset)


def accuracies(target_counts, shift):
    source, labels, target, truth = domains(target_counts, shift)
    guesses = pseudo_labels.infer(source, labels, target)
    return np.mean(target.logits.argmax(axis=1) == truth), np.mean(guesses == truth)


@pytest.mark.parametrize("counts", [[30] * 2, [20] * 6, [5] * 40, [4, 60, 30, 15, 8, 4]])
def test_a_shift_is_undone(counts):
    before, after = accuracies(counts, shift=1.2)
    assert after > max(0.9, before + 0.1)


@pytest.mark.parametrize(
    "counts", [[20] * 6, [80, 40, 8, 2, 1, 1], [0, 50, 0, 50, 0, 0], [0, 0, 60, 0], [0, 1, 0, 1]]
)
def test_other_shares_of_the_classes_are_not_taken_for_a_shift(counts):
    before, after = accuracies(counts, shift=0)
    assert after >= before - 0.02


def test_a_shift_straight_towards_one_class_is_not_taken_for_more_of_that_class():
    random, labels, centres = np.random.default_rng(0), np.arange(60) % 3, np.eye(3, WIDTH)
    source, target = centres[labels] + random.normal(0, 0.02, (2, 60, WIDTH))
    target = 0.4 * target + 0.6 * centres[0]
    assert set(target.argmax(axis=1)) == {0}
    source, target = (outputs(x[:, :3], x + 1) for x in (source, target))
    np.testing.assert_array_equal(pseudo_labels.infer(source, labels, target), labels)


def test_what_the_model_has_learnt_from_a_faint_feature_is_kept():
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    faint = 0.02 * (2 * labels - 1)
    embedding = np.column_stack([faint, random.normal(size=(200, WIDTH))])
    logits = 100 * np.column_stack([-faint, faint])
    source, target = (
        outputs(logits[half], embedding[half]) for half in np.split(np.arange(200), 2)
    )
    np.testing.assert_array_equal(pseudo_labels.infer(source, labels[:100], target), labels[100:])


def test_a_class_without_examples_and_outputs_that_say_nothing_are_survived():
    source, labels, target, truth = domains([10, 10], shift=0)
    np.testing.assert_array_equal(pseudo_labels.infer(source, 2 * labels, target), 2 * truth)
    blank = outputs(np.zeros((24, 2)), np.zeros((24, WIDTH)))
    with np.errstate(all="raise", under="ignore"):
        assert set(pseudo_labels.infer(blank, labels, blank)) == {0}
