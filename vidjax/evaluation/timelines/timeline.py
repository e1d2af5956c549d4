"""A picture of segments over time."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from vidjax.evaluation import pages
from vidjax.evaluation.timelines.segments import UNKNOWN, Segment


def clock(seconds: float) -> str:
    """Returns a time as a player shows it, such as 0:07.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, 1), 60)
    hours, minutes = divmod(int(minutes), 60)
    start = f"{hours}:{minutes:02d}" if hours else str(minutes)
    return f"{start}:{rest:04.1f}".removesuffix(".0")


def draw(path: Path, tracks: Sequence[Sequence[Segment]], cues: Sequence[float] = ()) -> None:
    """Gives each label a row, and each segment a bar as high as its confidence."""
    rows = [_labels(track) for track in tracks]
    heights = [len(labels) for labels in rows]
    figure = Figure(figsize=(12, 1 + 0.35 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(tracks), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, track, labels in zip(panels, tracks, rows, strict=True):
        for row, label in enumerate(labels):
            own = [segment for segment in track if segment["label"] == label]
            axes.barh(
                row,
                [segment["end"] - segment["start"] for segment in own],
                [0.9 * segment["confidence"] for segment in own],
                [segment["start"] for segment in own],
                color="0.7" if label == UNKNOWN else f"C{row % 7}",
            )
        axes.vlines(cues, -0.6, len(labels) - 0.4, "black", ":", linewidth=1)
        axes.set_yticks(range(len(labels)), [label[:40] for label in labels], parse_math=False)
        axes.set(xlim=(0, track[-1]["end"]), ylim=(len(labels) - 0.4, -0.6))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
    legend = "A bar's height is its confidence."
    if cues:
        legend += " Dotted lines are cue points."
    panels[-1].set_xlabel(legend)
    pages.save_figure(path, figure)


def _labels(track: Sequence[Segment]) -> list[str]:
    """Returns the labels in the order in which they first appear, with unknown last."""
    distinct = dict.fromkeys(segment["label"] for segment in track)
    return sorted(distinct, key=lambda label: label == UNKNOWN)
