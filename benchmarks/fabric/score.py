"""Scoring `vidjax predict` on a set of videos, as a user would run it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.fabric.sets import read_table

Row = dict[str, Any]


def predict(folder: Path, run: str) -> list[Row]:
    """Returns the rows of a set's table, each with its `estimate`."""
    rows = read_table(folder)
    for size in sorted({row["size"] for row in rows}):
        videos = {(folder / row["path"]).resolve(): row for row in rows if row["size"] == size}
        command = [sys.executable, "-m", "vidjax", "predict", run, *map(str, videos)]
        command += ["--size", size, "--json"]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        for prediction in json.loads(output):
            videos[Path(prediction["path"]).resolve()]["estimate"] = prediction["estimate"]
    return rows


def score(rows: list[Row]) -> dict[str, Any]:
    """Returns the figures of some videos.

    A refusal counts as an interval that missed in `coverage_of_all`. The other figures are of the
    videos that were answered.
    """
    answered = [row for row in rows if row["estimate"]["value"] is not None]
    truth = np.array([float(row["bending_length_cm"]) for row in answered])
    value = np.array([row["estimate"]["value"] for row in answered])
    low, high = np.reshape([row["estimate"]["interval"] for row in answered], (-1, 2)).T
    held = (low <= truth) & (truth <= high)
    figures = {
        "videos": len(rows),
        "simulations": len({row["simulation"] for row in rows}),
        "refused": 1 - len(answered) / len(rows),
        "coverage_of_all": held.sum() / len(rows),
    }
    if len(answered) < 2:
        return figures
    log_errors = np.log(value / truth)
    return figures | {
        "coverage": held.mean(),
        "rank_correlation": stats.spearmanr(value, truth).statistic,
        "median_error_factor": np.exp(np.median(np.abs(log_errors))),
        "median_estimate_over_truth": np.exp(np.median(log_errors)),
        "median_interval_top_over_bottom": np.median(high / low),
    }


def score_scenes(rows: list[Row]) -> dict[str, dict[str, Any]]:
    scenes = sorted({row["scene"] for row in rows})
    return {scene: score([row for row in rows if row["scene"] == scene]) for scene in scenes}


def table(scenes: dict[str, dict[str, Any]]) -> str:
    """Returns the figures in Markdown, with a column for each scene."""
    lines = [["", *scenes], ["---"] * (len(scenes) + 1)]
    for name in max(scenes.values(), key=len):
        cells = [f"{figures[name]:.3g}" if name in figures else "" for figures in scenes.values()]
        lines.append([name.replace("_", " "), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
