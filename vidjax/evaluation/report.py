"""A run's report.html."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vidjax.config.loading import flatten
from vidjax.data import groups
from vidjax.data.examples import Dataset, Example
from vidjax.evaluation import mislabelled, pages
from vidjax.runs.run import Run
from vidjax.tasks.base import Predictions
from vidjax.video import sample

MISTAKES, SUSPECTS, PAIRS, FRAMES_SHOWN, PICTURE_SIZE = 12, 24, 5, 4, 128

History = Sequence[Mapping[str, float]]


def render(
    run: Run,
    results: Mapping[str, Any],
    history: History,
    dataset: Dataset,
    predictions: Predictions,
    review: mislabelled.Review | None,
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
        measure=run.task.measure,
        selection_metric=run.task.selection_metric.replace("_", " "),
        mistakes=_worst_mistakes(run, test, predictions),
        suspects=review and [(s, _picture(run, s.example)) for s in review.disputed[:SUSPECTS]],
        **_on_classes(results["test"], run.classes),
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
        axes.set(xlabel="epoch", ylabel=measure.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def _on_classes(scores: Mapping[str, Any], classes: Sequence[str]) -> dict[str, Any]:
    """Returns what the page shows of scores that have one class for each example."""
    if "confusion" not in scores:
        return {}
    return {
        "confused": _most_confused(np.array(scores["confusion"]), classes),
        "reliability": pages.figure_url(_reliability(scores["calibration"]["bins"])),
    }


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
    run: Run, test: Sequence[Example], predictions: Predictions
) -> list[dict[str, Any]]:
    """Returns the wrong answers that are furthest from the truth, each with some of its frames."""
    task = run.task
    truth, answers = task.measure.truth(test, run.classes), task.measure.answers(predictions)
    worst_first = np.argsort(-task.measure.doubts(truth, answers), kind="stable")
    wrong = worst_first[~task.are_right(predictions, test)[worst_first]]
    return [
        {"example": test[n], "picture": _picture(run, test[n]), **task.describe(predictions, n)}
        for n in wrong[:MISTAKES]
    ]


def _picture(run: Run, example: Example) -> str:
    frames = run.sampler.read_example(example, PICTURE_SIZE).frames
    shown = np.unique(sample.evenly(len(frames), FRAMES_SHOWN))
    return pages.picture_url(np.concatenate(frames[shown], axis=1))
