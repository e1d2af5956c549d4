"""A run's report.html."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vidjax.config.loading import flatten
from vidjax.data import groups
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import pages
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions
from vidjax.tasks.metrics import label_numbers
from vidjax.video import sample

MISTAKES, PAIRS, FRAMES_SHOWN, PICTURE_SIZE = 12, 5, 4, 128

History = Sequence[Mapping[str, float]]


def render(
    run: Run,
    results: Mapping[str, Any],
    history: History,
    dataset: Dataset,
    predictions: Predictions,
) -> str:
    """`predictions` are those of the test split."""
    manifest, test = run.folder.read_manifest(), dataset.split("test")
    curves = _curves(history, run.task.selection_metric, results["best_epoch"])
    own_figure = run.task.plot(predictions, test)
    config = flatten(run.config)
    return pages.render(
        "report.html",
        name=run.path.name,
        results=results,
        classes=run.classes,
        groups_used=groups.describe(dataset.examples, dataset.grouped_by),
        curves=pages.figure_url(curves),
        mistakes=_worst_mistakes(run, test, predictions["probabilities"]),
        confused=_most_confused(np.array(results["test"]["confusion"]), run.classes),
        reliability=pages.figure_url(_reliability(results["test"]["calibration"]["bins"])),
        has_temperature="temperature" in run.calibration,
        task_figure=own_figure and pages.figure_url(own_figure),
        config={key: value for key, value in config.items() if not key.startswith("sweep.")},
        weights=manifest["weights"],
        start=manifest["starts"][0],
    )


def _curves(history: History, metric: str, best_epoch: int) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    epochs = range(1, len(history) + 1)
    for axes, measure in zip(figure.subplots(1, 2), ("loss", metric), strict=True):
        for split in ("train", "validation"):
            values = [row[f"{split}_{measure}"] for row in history]
            axes.plot(epochs, values, label=split, marker="." if len(epochs) < 30 else "")
        axes.axvline(best_epoch, color="grey", linestyle=":", label="chosen epoch")
        axes.set(xlabel="epoch", ylabel=measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def _reliability(bins: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure(figsize=(4.6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for one in bins:
        point = one["confidence"], one["accuracy"]
        axes.plot(*point, "o", color="C0")
        axes.annotate(str(one["count"]), point, (0, 6), textcoords="offset points", ha="center")
    axes.set(xlabel="confidence", ylabel="accuracy", ylim=(-0.05, 1.1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def _most_confused(
    confusion: Int[np.ndarray, "classes classes"], classes: Sequence[str]
) -> list[tuple[str, str, int, int]]:
    """Returns pairs of classes, with how often the first was taken for the second, and back."""
    both = np.triu(confusion + confusion.T, 1)
    pairs = sorted(np.argwhere(both).tolist(), key=lambda pair: -both[tuple(pair)])[:PAIRS]
    ordered = [(a, b) if confusion[a, b] >= confusion[b, a] else (b, a) for a, b in pairs]
    return [(classes[a], classes[b], confusion[a, b], confusion[b, a]) for a, b in ordered]


def _worst_mistakes(
    run: Run, test: Sequence[Example], probabilities: Float[np.ndarray, "examples classes"]
) -> list[dict[str, Any]]:
    """Returns the wrong answers that gave the true class least, each with some of its frames."""
    truth, guess = label_numbers(test, run.classes), probabilities.argmax(axis=1)
    of_truth = probabilities[np.arange(len(test)), truth]
    mistakes = []
    for n in [n for n in np.argsort(of_truth, kind="stable") if guess[n] != truth[n]][:MISTAKES]:
        frames = run.sampler.read_example(test[n], PICTURE_SIZE).frames
        shown = np.unique(sample.evenly(len(frames), FRAMES_SHOWN))
        mistakes.append(
            {
                "example": test[n],
                "predicted": run.classes[guess[n]],
                "confidence": probabilities[n].max(),
                "of_truth": of_truth[n],
                "picture": pages.picture_url(np.concatenate(frames[shown], axis=1)),
            }
        )
    return mistakes
