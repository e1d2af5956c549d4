"""Guessing the classes of an unlabelled domain, so that a model can train on it too.

A linear classifier of an unadapted model's outputs labels the target, is fitted again with those
labels, and so on (self-training). Each round first removes the shift between the domains.
"""

import dataclasses
import functools

import jax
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
CONTRACTIONS = (1, 0.75, 0.5)  # of the distances between classes, which a shift may cause
LARGE_SHIFT = 0.4  # squared, as a share of the source's variance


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
    known = (labels[:, None] == classes).astype(np.float32)
    domains = _Domains(known, *_points(source, target))

    # Other shares of the classes move the mean too, and that part of the gap is no shift.
    source_shares = known.mean(axis=0)
    offsets = domains.class_means - domains.target.mean(axis=0)
    best_shares = _best_mixture(offsets)
    gap, shift = (float(np.square(s @ offsets).sum()) for s in (source_shares, best_shares))
    unexplained = shift / gap if gap else 1.0
    shares = unexplained * source_shares + (1 - unexplained) * best_shares
    # The larger the shift, the less the guesses say about the shares.
    prior = unexplained * shift**2 / (shift**2 + LARGE_SHIFT**2)
    guesses = domains.self_train(shares, prior)

    # A shift towards one class looks the same in the mean, but leaves the classes as clusters.
    rivals = domains.self_train(source_shares, prior=1)
    finds_clusters = domains.scatter(rivals) < domains.scatter(guesses) / 2
    fits_classes = domains.misfit(rivals) < domains.misfit(guesses)
    return classes[rivals if finds_clusters and fits_classes else guesses]


@dataclasses.dataclass(frozen=True)
class _Domains:
    known: Probabilities  # the source's classes, one-hot
    source: Points
    target: Points

    @functools.cached_property
    def class_means(self) -> Float[np.ndarray, "classes width"]:
        return self.known.T @ self.source / self.known.sum(axis=0)[:, None]

    def self_train(self, shares: Shares, prior: float) -> Int[np.ndarray, " target"]:
        """Returns the target's classes, starting from a guess at their shares.

        `prior` pulls those to the source's. Without it, a large shift could pass for one class.
        """
        classifier = _fit(self.source, self.known)
        guessed = np.zeros((len(self.target), len(shares)), np.float32)
        for number in range(1, ROUNDS + 1):
            gap = self.target.mean(axis=0) - shares @ self.class_means
            shifted = self.target - _beyond_chance(gap, len(self.source), len(self.target))
            if number > SOURCE_ROUNDS:
                both = np.vstack([self.source, shifted])
                classifier = _fit(both, np.vstack([self.known, guessed]))
            guessed = _probabilities(classifier.predict(shifted).reshape(len(shifted), -1))
            shares = prior * self.known.mean(axis=0) + (1 - prior) * guessed.mean(axis=0)
        return guessed.argmax(axis=1)

    def scatter(self, guesses: Int[np.ndarray, " target"]) -> float:
        """Returns the target's sum of squares within its classes."""
        clusters = [self.target[guesses == guess] for guess in np.unique(guesses)]
        return sum(len(cluster) * float(cluster.var(axis=0).sum()) for cluster in clusters)

    def misfit(self, guesses: Int[np.ndarray, " target"]) -> float:
        """Returns how far the target lies from the source's class means, but for a common shift."""
        means = self.class_means[guesses]
        return min(float((self.target - c * means).var(axis=0).sum()) for c in CONTRACTIONS)


def _points(source: Outputs, target: Outputs) -> tuple[Points, Points]:
    """Returns each example's embedding and features, both at unit length, and its logits.

    The features keep what a head's hidden layers have dropped. The logits keep what the head has
    learnt from features that vary too little for `_fit`.
    """
    count = len(source.logits)
    both = jax.tree.map(lambda *rows: np.vstack(rows).astype(np.float32), source, target)

    def scaled(points: Points, spread: float) -> Points:
        return spread * points / (float(np.sqrt(points[:count].var(axis=0).sum())) or 1.0)

    vectors = np.hstack([scaled(normalize(part), 1) for part in (both.embedding, both.summary)])
    logits = both.logits - both.logits.mean(axis=1, keepdims=True)
    points = np.hstack([scaled(vectors, 1), scaled(logits, LOGITS_SPREAD)])
    return points[:count], points[count:]


def _best_mixture(offsets: Float[np.ndarray, "classes width"]) -> Shares:
    """Returns the shares under which the mean of the offsets is shortest."""
    # The row of ones makes the shares sum to 1, but for a common factor.
    weights, _ = nnls(np.vstack([offsets.T, np.ones(len(offsets))]), [0] * offsets.shape[1] + [1])
    return (weights / weights.sum()).astype(np.float32)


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
