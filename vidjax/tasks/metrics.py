"""Scores, with intervals that respect groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn import metrics

from vidjax.data.examples import Example
from vidjax.data.splits import join_groups
from vidjax.tasks import measures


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
    """Returns a 95% interval for the mean of values within `bounds`, resampling whole groups."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    mean = measures.mean_statistic(values, members, np.ones(len(values)))
    return measures.bootstrap(mean, sizes, bounds, measures.ACCURACY.draws)[1]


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


def of_measure(
    measure: measures.Measure,
    examples: Sequence[Example],
    predictions: Mapping[str, np.ndarray],
    classes: Sequence[str],
) -> dict[str, Any]:
    """Returns the least that a split has in metrics.json: its leading score, and its size."""
    groups, truth = join_groups(examples), measure.truth(examples, classes)
    scores = measure.with_interval(truth, measure.answers(predictions), groups)
    return scores | {"count": len(examples), "groups": len(set(groups))}


def of_tags(
    examples: Sequence[Example],
    probabilities: Float[np.ndarray, "examples tags"],
    thresholds: Float[np.ndarray, " tags"],
    tags: Sequence[str],
) -> dict[str, Any]:
    """Returns one split's part of metrics.json."""
    measure = measures.MEAN_AVERAGE_PRECISION
    truth, guess = measure.truth(examples, tags) > 0, probabilities >= thresholds

    def at_threshold(columns: int | slice) -> dict[str, float]:
        *scores, _ = metrics.precision_recall_fscore_support(
            truth[:, columns].ravel(), guess[:, columns].ravel(), average="binary", zero_division=0
        )
        return dict(zip(("precision", "recall", "f1"), map(float, scores), strict=True))

    each: dict[str, dict[str, Any]] = {}
    for n, tag in enumerate(tags):
        count = int(truth[:, n].sum())
        ranking = measure.score(truth[:, [n]], probabilities[:, [n]]) if count else None
        facts = {"threshold": float(thresholds[n]), "count": count}
        each[tag] = {"average_precision": ranking} | at_threshold(n) | facts
    # As for classes, a tag that neither occurs nor is predicted stays out of the macro means.
    present = [each[tags[n]] for n in np.flatnonzero((truth | guess).any(axis=0)).tolist()]
    return {
        **of_measure(measure, examples, {"probabilities": probabilities}, tags),
        "exact_match": float(np.mean((truth == guess).all(axis=1))),
        **{
            f"macro_{name}": sum(scores[name] for scores in present) / max(len(present), 1)
            for name in ("precision", "recall", "f1")
        },
        "micro_f1": at_threshold(slice(None))["f1"],
        "classes": each,
    }
