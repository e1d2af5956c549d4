"""Guessing the classes of an unlabelled domain, so that a model can train on it too.

A linear classifier of an unadapted model's outputs labels the target, is fitted again with those
labels, and so on (self-training). Each round first removes the shift between the domains.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from vidjax.data.examples import Dataset
from vidjax.models.heads.base import Outputs
from vidjax.runs.run import Run

Points = Float[np.ndarray, "examples width"]
Probabilities = Float[np.ndarray, "examples classes"]
Shares = Float[np.ndarray, " classes"]

ROUNDS = 10
SOURCE_ROUNDS = 4  # The first ones fit the source alone, while the shift is still uncertain.
PENALTY = 0.007  # L2, for each example, on embeddings whose variances sum to 1
TOP_LOGIT = 10  # of the average target example, which sets how sharp the labels are
LOGITS_SPREAD = 0.3  # of the model's logits, beside an embedding whose own is 1
SOURCE_PRIOR = 0.5  # the most weight that the source's shares of the classes have in the target's


def of_target(unadapted: Run, dataset: Dataset) -> dict[str, str]:
    """Returns a class for each of the target's examples, by id. Their own labels are not read."""
    train, classes = dataset.split("train"), unadapted.classes
    labels = np.array([classes.index(example.label) for example in train])
    source, target = map(unadapted.cached_outputs, (train, dataset.target))
    guesses = infer(source, labels, target)
    return {e.id: classes[guess] for e, guess in zip(dataset.target, guesses, strict=True)}


def infer(
    source: Outputs, labels: Int[np.ndarray, " source"], target: Outputs
) -> Int[np.ndarray, " target"]:
    """Returns a class for each target example, given a model's outputs on both domains."""
    classes = np.unique(labels)
    known = np.float32(labels[:, None] == classes)
    source_points, target_points = _points(source, target)
    source_shares = known.mean(axis=0)
    class_means = known.T @ source_points / known.sum(axis=0)[:, None]
    target_mean = target_points.mean(axis=0)

    # Other shares of the classes move the mean too, and that part of the gap is no shift.
    best_shares, explained = _best_mixture(class_means, source_shares, target_mean)
    shares = explained * best_shares + (1 - explained) * source_shares
    # Without a prior, a large shift could pass for a target that has only one class.
    prior = SOURCE_PRIOR * (1 - explained)
    guessed = np.zeros((0, len(classes)), np.float32)
    for number in range(ROUNDS):
        gap = target_mean - shares @ class_means
        shifted = target_points - _beyond_chance(gap, len(source_points), len(target_points))
        if number < SOURCE_ROUNDS:
            classifier = _fit(source_points, known)
        else:
            classifier = _fit(np.vstack([source_points, shifted]), np.vstack([known, guessed]))
        guessed = _probabilities(classifier.predict(shifted).reshape(-1, len(classes)))
        shares = prior * source_shares + (1 - prior) * guessed.mean(axis=0)
    return classes[guessed.argmax(axis=1)]


def _points(source: Outputs, target: Outputs) -> tuple[Points, Points]:
    """Returns each example's embedding at unit length, with its logits.

    The logits keep what the model has learnt from features that vary too little for `_fit`.
    """
    count = len(source.logits)
    embeddings = normalize(np.vstack([source.embedding, target.embedding]).astype(np.float32))
    logits = np.vstack([source.logits, target.logits]).astype(np.float32)
    logits -= logits.mean(axis=1, keepdims=True)

    def scaled(points: Points) -> Points:
        return points / (float(np.sqrt(points[:count].var(axis=0).sum())) or 1.0)

    both = np.hstack([scaled(embeddings), LOGITS_SPREAD * scaled(logits)])
    return both[:count], both[count:]


def _best_mixture(
    class_means: Points, source_shares: Shares, target_mean: Float[np.ndarray, " width"]
) -> tuple[Shares, float]:
    """Returns the shares whose mean is nearest the target's, and how much of the gap they close."""
    offsets = class_means - target_mean
    # The row of ones makes the shares sum to 1, but for a common factor.
    weights, _ = nnls(np.vstack([offsets.T, np.ones(len(offsets))]), [0] * len(target_mean) + [1])
    shares = (weights / weights.sum()).astype(np.float32)
    left, whole = (float(np.square(s @ offsets).sum()) for s in (shares, source_shares))
    return shares, 1 - left / whole if whole else 0.0


def _beyond_chance(gap: Float[np.ndarray, " width"], *counts: int) -> Float[np.ndarray, " width"]:
    """Shrinks a gap between two samples' means by what sampling alone gives (James and Stein)."""
    by_chance = sum(1 / count for count in counts)
    return gap * (1 - by_chance / max(float(gap @ gap), by_chance))


def _fit(points: Points, targets: Probabilities) -> Ridge:
    """Every class counts the same, or else a large one would grow in each round."""
    sizes = targets.sum(axis=0)
    weights = targets @ (sizes.mean() / sizes)
    return Ridge(PENALTY * len(points)).fit(points, targets, sample_weight=weights)


def _probabilities(scores: Float[np.ndarray, "examples classes"]) -> Probabilities:
    centred = scores - scores.mean(axis=1, keepdims=True)
    return softmax(TOP_LOGIT * centred / (float(centred.max(axis=1).mean()) or 1.0), axis=1)
