"""How a run shows itself in a notebook."""

import html
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vidjax.runs.folder import RunFolder
from vidjax.tasks.measures import Measure

_CLASSES_SHOWN = 20
_SPLITS = ("test", "validation", "target")


def summary(
    folder: RunFolder, config: Mapping[str, Any], classes: Sequence[str], measure: Measure
) -> str:
    """Returns a table of the model and its scores. It has no frame of the data, unlike a report."""
    weights = folder.read_manifest()["weights"]
    backbone = weights["backbone"]
    if weights["source"] == "random":
        backbone += ", with random weights"
    rows: list[tuple[str, object]] = [("Backbone", backbone), ("Head", config["model"]["head"])]
    if classes:
        rows.append(("Tags" if measure.kind == "tags" else "Classes", _listed(classes)))
    if folder.metrics.exists():
        rows += _scores(folder.read(folder.metrics), measure)
    rows.append(("Report", folder.report) if folder.report.exists() else ("Folder", folder.path))
    cells = "".join(
        f'<tr><th style="text-align: left">{html.escape(title)}</th>'
        f'<td style="text-align: left">{html.escape(str(value))}</td></tr>'
        for title, value in rows
    )
    return in_notebook(f"<p><b>Run {html.escape(folder.path.name)}</b></p><table>{cells}</table>")


def in_notebook(markup: str) -> str:
    """Keeps MathJax from reading dollar signs in names, and replaces what is not valid Unicode."""
    valid = markup.encode(errors="replace").decode()
    return f'<div class="tex2jax_ignore mathjax_ignore">{valid}</div>'


def _scores(metrics: Mapping[str, Any], measure: Measure) -> Iterator[tuple[str, str]]:
    for split in filter(metrics.__contains__, _SPLITS):
        scores = metrics[split]
        score, interval = measure.text(scores[measure.key]), measure.interval_text(scores)
        text = f"{score} (95% interval {interval}) on {scores['count']} examples"
        yield f"{split.capitalize()} {measure.title}", text
    if "baselines" in metrics:
        yield "Baselines", measure.baselines_text(metrics["baselines"])
    for sentence in metrics.get("test", {}).get("qualifications", []):
        yield "Note", sentence


def _listed(names: Sequence[str]) -> str:
    shown, more = ", ".join(names[:_CLASSES_SHOWN]), len(names) - _CLASSES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
