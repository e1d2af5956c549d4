"""The scores of a run's checkpoints, epoch by epoch, as a table or a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vidjax.base import storage
from vidjax.evaluation import pages
from vidjax.tasks import measures


def write(path: Path, points: Sequence[Mapping[str, Any]]) -> None:
    measure = measures.of(points[0])
    further = [key for key in ["macro_f1"] if key in points[0]]
    rows = [
        (p["epoch"], p[measure.key], *p[f"{measure.key}_interval"], *map(p.get, further))
        for p in points
    ]
    if path.suffix.lower() == ".csv":
        storage.write_csv(path, [("epoch", measure.key, "low", "high", *further), *rows])
        return
    epochs, scores, low, high, *_ = zip(*rows, strict=True)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(epochs, scores, "o-")
    axes.fill_between(epochs, low, high, alpha=0.2, label="95% interval")
    axes.set(xlabel="epoch", ylabel=measure.title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    measure.format_axis(axes.yaxis)
    axes.legend(frameon=False)
    pages.save_figure(path, figure)
