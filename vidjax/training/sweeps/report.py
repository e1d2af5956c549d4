"""A sweep's results: a row for each trial, the ranking of its settings, and its page."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vidjax.base import outputs, storage
from vidjax.evaluation import outcomes, pages
from vidjax.runs.folder import RunFolder
from vidjax.tasks.measures import ACCURACY, Measure
from vidjax.training import history
from vidjax.training.sweeps import depth, pooling, tables
from vidjax.training.sweeps.plan import Trial, setting_name

RESULTS, PAGE, POOLED = "results.csv", "report.html", "pooled.csv"
FILES = (RESULTS, PAGE, POOLED, *tables.FILES)
_PLOTTED = 50

Row = dict[str, Any]


def write(
    writer: outputs.Writer,
    trials: Sequence[Trial],
    errors: Mapping[str, str],
    depths: list[dict[str, Any]],
    measure: Measure = ACCURACY,
) -> dict[str, Any]:
    """Writes all results, and returns them. `errors` has a message for each unfinished trial."""
    workdir = writer.folder
    rows = {trial.name: _row(workdir, trial, errors.get(trial.name), measure) for trial in trials}
    finished = [trial for trial in trials if trial.name not in errors]
    settings = _ranked(workdir, finished, rows, measure)
    document: dict[str, Any] = {
        "measure": measure.key,
        "settings": settings,
        "trials": list(rows.values()),
    }
    if depths:
        document["depths"] = depths
    if trials[0].rotates_test:
        document["pooled"] = pooling.pool(workdir, trials, rows)
        writer.write(POOLED, storage.write_csv, pooling.table(document["pooled"], measure))

    longest_first = sorted(rows.values(), key=len, reverse=True)
    columns = list(dict.fromkeys(column for row in longest_first for column in row))
    cells = [[row.get(column) for column in columns] for row in rows.values()]
    scores = {trial.name: rows[trial.name][f"test_{measure.key}"] for trial in finished}
    page = pages.render(
        "sweep.html",
        name=workdir.name,
        measure=measure,
        settings=settings,
        trials=document["trials"],
        pooled=document.get("pooled"),
        depths=pages.figure_url(depth.plot(depths, measure)) if depths else None,
        several_sets=len({setting["best"] for setting in settings}) > 1,
        plot=pages.figure_url(_plot(settings[:_PLOTTED], measure)) if settings else None,
    )
    return {
        "results": str(writer.write(RESULTS, storage.write_csv, [columns, *cells])),
        "report": str(writer.write(PAGE, storage.write_text, page)),
        "tables": list(map(str, tables.write(writer, trials, scores, measure))),
        **document,
    }


def _ranked(
    workdir: Path, finished: Sequence[Trial], rows: Mapping[str, Row], measure: Measure
) -> list[Row]:
    """Returns the settings, best on validation first, each with its gap to the best."""
    names = collections.defaultdict(list)
    for trial in finished:
        names[json.dumps(trial.setting)].append(trial.name)
    settings = [
        _setting(json.loads(key), [rows[n] for n in own], measure) for key, own in names.items()
    ]
    settings.sort(key=lambda s: (-s["validation"]["mean"], s["validation_loss"]))

    # Each setting is compared with the best of those that were scored on the same examples.
    leaders: dict[frozenset[outcomes.Key], tuple[str, outcomes.Outcomes]] = {}
    for setting in settings:
        folders = [RunFolder(workdir / name) for name in names[json.dumps(setting["setting"])]]
        own = outcomes.pooled([outcomes.read(folder, "validation") for folder in folders])
        setting["best"], best = leaders.setdefault(frozenset(own), (setting["name"], own))
        setting["gap"] = None if best is own else outcomes.gap(own, best)
    return settings


def _row(workdir: Path, trial: Trial, error: str | None, measure: Measure) -> Row:
    row = {"trial": trial.name, **trial.setting, "seed": trial.seed, "fold": trial.fold}
    if error:
        return row | {"status": "failed", "error": error}
    folder = RunFolder(workdir / trial.name)
    results = folder.read(folder.metrics)
    test = results["test"]
    chosen = history.read_table(folder.history)[results["best_epoch"] - 1]
    return row | {
        "status": "finished",
        f"validation_{measure.key}": results["validation"][measure.key],
        "validation_loss": float(chosen["validation_loss"]),
        f"test_{measure.key}": test[measure.key],
        **dict(zip(("test_low", "test_high"), test[f"{measure.key}_interval"], strict=True)),
        **{f"test_{name}": test[name] for name in ["macro_f1"] if name in test},
        "linear_probe": None,  # A trial from an earlier release has none.
        **results["baselines"],
        "best_epoch": results["best_epoch"],
        **{f"test_{name}": score for name, score in test.get("estimate", {}).items()},
        **{
            f"{n}_{measure.key}": results[n][measure.key]
            for n in ("target", "target_unadapted")
            if n in results
        },
        "leaky": results.get("leaky", False),
        "error": None,
    }


def _setting(setting: dict[str, Any], rows: Sequence[Row], measure: Measure) -> dict[str, Any]:
    def spread(column: str) -> dict[str, Any]:
        values = [row[column] for row in rows]
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return {"mean": float(np.mean(values)), "deviation": deviation, "values": values}

    is_probed = all(row["linear_probe"] is not None for row in rows)
    return {
        "name": setting_name(setting) + (" (leaky)" if rows[0]["leaky"] else ""),
        "setting": setting,
        "trials": len(rows),
        "validation": spread(f"validation_{measure.key}"),
        "validation_loss": spread("validation_loss")["mean"],
        "test": spread(f"test_{measure.key}"),
        "linear_probe": spread("linear_probe")["mean"] if is_probed else None,
        "nearest_thumbnail": spread("nearest_thumbnail")["mean"],
    }


def _plot(settings: Sequence[dict[str, Any]], measure: Measure) -> Figure:
    figure = Figure(figsize=(10, 1 + 0.35 * len(settings)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, split in zip(panels, ("validation", "test"), strict=True):
        for place, setting in enumerate(settings):
            values = setting[split]["values"]
            axes.plot(values, [place] * len(values), "o", color="C0", alpha=0.4)
            axes.plot(setting[split]["mean"], place, "|", color="black", markersize=14)
        axes.set(xlabel=f"{split} {measure.title}", ylim=(len(settings) - 0.5, -0.5))
        measure.format_axis(axes.xaxis)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(
        range(len(settings)), [s["name"][-70:] for s in settings], parse_math=False
    )
    return figure
