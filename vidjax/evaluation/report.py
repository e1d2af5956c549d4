"""A run's report.html."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vidjax.config.loading import flatten
from vidjax.data.examples import Example
from vidjax.evaluation import pages
from vidjax.evaluation.metrics import label_numbers
from vidjax.runs.run import Answers, Run
from vidjax.video import sample

MISTAKES, PAIRS, FRAMES_SHOWN, PICTURE_SIZE = 12, 5, 4, 128


def render(
    run: Run,
    results: Mapping[str, Any],
    history: list[dict[str, float]],
    test: Sequence[Example],
    answers: Answers,
) -> str:
    manifest = run.folder.read_manifest()
    return pages.render(
        "report.html",
        name=run.folder.path.name,
        results=results,
        classes=run.classes,
        curves=pages.figure_url(_curves(history, results["best_epoch"])),
        mistakes=_worst_mistakes(run, test, answers.probabilities),
        confused=_most_confused(np.array(results["test"]["confusion"]), run.classes),
        reliability=pages.figure_url(_reliability(results["test"]["calibration"]["bins"])),
        quantity=run.quantity,
        scatter=_scatter(run, test, answers),
        config={k: v for k, v in flatten(run.config).items() if not k.startswith("sweep.")},
        weights=manifest["weights"],
        start=manifest["starts"][0],
    )


def _curves(history: list[dict[str, float]], best_epoch: int) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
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


def _scatter(run: Run, test: Sequence[Example], answers: Answers) -> str | None:
    if (quantity := run.quantity) is None or (estimates := answers.estimates) is None:
        return None
    figure, truth = Figure(figsize=(5.5, 5), layout="constrained"), quantity.of(test)
    axes, edges = figure.subplots(), quantity.value(np.linspace(0, 1, len(run.classes) + 1))
    missed = (truth < estimates.low) | (truth > estimates.high)
    for chosen, label in [(~missed, "inside its interval"), (missed, "outside")]:
        axes.loglog(truth[chosen], estimates.value[chosen], ".", markersize=4, label=label)
    axes.plot(edges, edges, color="grey", linewidth=0.8)
    for axis, title in [(axes.xaxis, "true"), (axes.yaxis, "estimated")]:
        axis.set_ticks(edges, [f"{edge:.4g}" for edge in edges])
        axis.set_label_text(f"{title} {quantity.name}, {quantity.unit}", parse_math=False)
    axes.minorticks_off()
    axes.grid(alpha=0.4)
    axes.legend(loc="lower right")
    return pages.figure_url(figure)


def _worst_mistakes(
    run: Run, test: Sequence[Example], probabilities: Float[np.ndarray, "examples classes"]
) -> list[dict[str, Any]]:
    """Returns the wrong answers that gave the true class least, each with some of its frames."""
    truth, guess = label_numbers(test, run.classes), probabilities.argmax(axis=1)
    of_truth = probabilities[np.arange(len(test)), truth]
    mistakes = []
    for n in [n for n in np.argsort(of_truth, kind="stable") if guess[n] != truth[n]][:MISTAKES]:
        frames = run.sampler.read(test[n].path, PICTURE_SIZE).frames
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
