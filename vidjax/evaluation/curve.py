"""The scores of a run's checkpoints, epoch by epoch, as a table or a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vidjax.base import storage
from vidjax.evaluation import pages


def write(path: Path, points: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        (point["epoch"], point["accuracy"], *point["accuracy_interval"], point["macro_f1"])
        for point in points
    ]
    if path.suffix.lower() == ".csv":
        storage.write_csv(path, [("epoch", "accuracy", "low", "high", "macro_f1"), *rows])
        return
    epochs, accuracy, low, high, _ = zip(*rows, strict=True)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(epochs, accuracy, "o-")
    axes.fill_between(epochs, low, high, alpha=0.2, label="95% interval")
    axes.set(xlabel="epoch", ylabel="accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    pages.save_figure(path, figure)
