"""A sweep's results.csv and report.html."""

import collections
import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vidjax.base import outputs, storage
from vidjax.data.examples import Example
from vidjax.data.splits import join_groups
from vidjax.evaluation import pages
from vidjax.tasks import metrics
from vidjax.training.sweeps import depth
from vidjax.training.sweeps.plan import Trial

TABLE, REPORT = "results.csv", "report.html"
_PLOTTED = 50


def write(
    writer: outputs.Writer,
    trials: Sequence[Trial],
    errors: Mapping[str, str],
    depths: list[dict[str, Any]],
) -> dict[str, Any]:
    workdir = writer.folder
    rows = [_row(workdir, trial, errors.get(trial.name)) for trial in trials]
    by_setting = collections.defaultdict(list)
    for trial, row in zip(trials, rows, strict=True):
        if not row["error"]:
            by_setting[json.dumps(trial.setting)].append(row)
    settings = [_setting(json.loads(setting), members) for setting, members in by_setting.items()]
    settings.sort(key=lambda s: (-s["validation"]["mean"], s["validation_loss"]))

    # Each setting is compared with the best of those that were scored on the same examples.
    leaders: dict[frozenset[tuple[str, str]], tuple[str, dict[tuple[str, str], float]]] = {}
    for setting in settings:
        examples, scores = _validation_scores(workdir, by_setting[json.dumps(setting["setting"])])
        setting["best"], best = leaders.setdefault(frozenset(scores), (setting["name"], scores))
        setting["gap"] = None
        if best is not scores:
            gaps = np.array([scores[key] - best[key] for key in examples])
            interval = metrics.mean_interval(gaps, join_groups(list(examples.values())), (-1, 1))
            setting["gap"] = {"mean": float(gaps.mean()), "interval": interval}

    columns = list(
        dict.fromkeys(column for row in sorted(rows, key=len, reverse=True) for column in row)
    )
    cells = [[row.get(column) for column in columns] for row in rows]
    table = writer.write(TABLE, storage.write_csv, [columns, *cells])
    page = pages.render(
        "sweep.html",
        name=workdir.name,
        settings=settings,
        trials=rows,
        depths=pages.figure_url(depth.plot(depths)) if depths else None,
        several_sets=len(leaders) > 1,
        plot=pages.figure_url(_plot(settings[:_PLOTTED])) if settings else None,
    )
    report = writer.write(REPORT, storage.write_text, page)
    document = {"results": str(table), "report": str(report), "settings": settings, "trials": rows}
    return document | ({"depths": depths} if depths else {})


def _row(workdir: Path, trial: Trial, error: str | None) -> dict[str, Any]:
    row = {"trial": trial.name, **trial.setting, "seed": trial.seed, "fold": trial.fold}
    if error:
        return row | {"status": "failed", "error": error}
    results = storage.read_json(workdir / trial.name / "metrics.json")
    test, chosen = (
        results["test"],
        _table(workdir / trial.name / "history.csv")[results["best_epoch"] - 1],
    )
    return row | {
        "status": "finished",
        "validation_accuracy": results["validation"]["accuracy"],
        "validation_loss": float(chosen["validation_loss"]),
        "test_accuracy": test["accuracy"],
        **dict(zip(("test_low", "test_high"), test["accuracy_interval"], strict=True)),
        "test_macro_f1": test["macro_f1"],
        **results["baselines"],
        "best_epoch": results["best_epoch"],
        **{f"test_{name}": score for name, score in test.get("estimate", {}).items()},
        **{
            f"{n}_accuracy": results[n]["accuracy"]
            for n in ("target", "target_unadapted")
            if n in results
        },
        "leaky": results.get("leaky", False),
        "error": None,
    }


def _setting(setting: dict[str, Any], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def spread(column: str) -> dict[str, Any]:
        values = [row[column] for row in rows]
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return {"mean": float(np.mean(values)), "deviation": deviation, "values": values}

    name = ", ".join(
        f"{key.rpartition('.')[2]}={value if value != '' else 'none'}"
        for key, value in setting.items()
    )
    return {
        "name": (name or "base") + (" (leaky)" if rows[0]["leaky"] else ""),
        "setting": setting,
        "trials": len(rows),
        "validation": spread("validation_accuracy"),
        "validation_loss": spread("validation_loss")["mean"],
        "test": spread("test_accuracy"),
        "nearest_thumbnail": spread("nearest_thumbnail")["mean"],
    }


def _validation_scores(
    workdir: Path, rows: Sequence[dict[str, Any]]
) -> tuple[dict[tuple[str, str], Example], dict[tuple[str, str], float]]:
    """Returns the validation examples of all folds, and the share of seeds that got each right."""
    examples, marks = {}, collections.defaultdict(list)
    for row in rows:
        stored = storage.read_json(workdir / row["trial"] / "data.json")["examples"]
        scored = (Example(**fields) for fields in stored if fields["split"] == "validation")
        for example, result in zip(
            scored, _table(workdir / row["trial"] / "validation.csv"), strict=True
        ):
            examples[example.id, example.digest] = example
            marks[example.id, example.digest].append(int(result["correct"]))
    return examples, {key: float(np.mean(values)) for key, values in marks.items()}


def _table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _plot(settings: Sequence[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(10, 1 + 0.35 * len(settings)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, split in zip(panels, ("validation", "test"), strict=True):
        for place, setting in enumerate(settings):
            values = setting[split]["values"]
            axes.plot(values, [place] * len(values), "o", color="C0", alpha=0.4)
            axes.plot(setting[split]["mean"], place, "|", color="black", markersize=14)
        axes.set(xlabel=f"{split} accuracy", ylim=(len(settings) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(
        range(len(settings)), [s["name"][-70:] for s in settings], parse_math=False
    )
    return figure
