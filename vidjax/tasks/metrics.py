"""Scores, with intervals that respect groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn import metrics

from vidjax.data.examples import Example
from vidjax.data.splits import join_groups

_DRAWS = 4000


def label_numbers(
    examples: Sequence[Example], classes: Sequence[str]
) -> Int[np.ndarray, " examples"]:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[example.label] for example in examples])


def mean_interval(
    values: Float[np.ndarray, " examples"],
    groups: Sequence[str],
    bounds: tuple[float, float] = (0, 1),
) -> list[float]:
    """Returns a 95% interval for the mean, from a Bayesian bootstrap over whole groups.

    The prior adds a group of average size at each of the `bounds`, with half a group's weight, so
    that a perfect score does not seem certain. For groups of one, this is the Jeffreys interval.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.append(np.bincount(members, values), np.multiply(bounds, sizes.mean()))
    weights = np.append(np.ones(len(sizes)), [0.5, 0.5])
    sizes = np.append(sizes, [sizes.mean()] * 2)
    random = np.random.RandomState(0)
    draws = (random.standard_gamma(weights) for _ in range(_DRAWS))
    low, high = np.quantile([draw @ sums / (draw @ sizes) for draw in draws], [0.025, 0.975])
    return [float(min(low, values.mean())), float(max(high, values.mean()))]


def calibration(
    confidence: Float[np.ndarray, " examples"], right: Bool[np.ndarray, " examples"]
) -> dict[str, Any]:
    """Returns the accuracy in each tenth of confidence, and the mean gap between the two."""
    tenth = np.minimum(confidence * 10, 9).astype(int)
    bins = [
        {
            "confidence": float(confidence[chosen].mean()),
            "accuracy": float(right[chosen].mean()),
            "count": int(chosen.sum()),
        }
        for chosen in (tenth == number for number in np.unique(tenth))
    ]
    gap = sum(b["count"] * abs(b["confidence"] - b["accuracy"]) for b in bins) / len(right)
    return {"error": gap, "bins": bins}


def of_classes(
    examples: Sequence[Example],
    probabilities: Float[np.ndarray, "examples classes"],
    classes: Sequence[str],
) -> dict[str, Any]:
    """Returns one split's part of metrics.json."""
    truth, guess = label_numbers(examples, classes), probabilities.argmax(axis=1)
    groups, numbers = join_groups(examples), np.arange(len(classes))
    names = ("precision", "recall", "f1")
    *scores, counts = metrics.precision_recall_fscore_support(
        truth, guess, labels=numbers, average=None, zero_division=0
    )
    # As in scikit-learn, a class that neither occurs nor is predicted stays out of the macro means.
    present = np.union1d(truth, guess)
    # The interval needs each example's outcome, and top_k_accuracy_score gives only their mean.
    in_top5 = (np.argsort(-probabilities, kind="stable")[:, :5] == truth[:, None]).any(axis=1)
    return {
        "accuracy": float(np.mean(truth == guess)),
        "accuracy_interval": mean_interval(truth == guess, groups),
        "error_rate": float(np.mean(truth != guess)),
        "top5_accuracy": float(in_top5.mean()),
        "top5_interval": mean_interval(in_top5, groups),
        "calibration": calibration(probabilities.max(axis=1), truth == guess),
        "count": len(examples),
        "groups": len(set(groups)),
        **{
            f"macro_{name}": float(score[present].mean())
            for name, score in zip(names, scores, strict=True)
        },
        "classes": {
            label: {name: float(score[n]) for name, score in zip(names, scores, strict=True)}
            | {"count": int(counts[n])}
            for n, label in enumerate(classes)
        },
        "confusion": metrics.confusion_matrix(truth, guess, labels=numbers).tolist(),
    }
