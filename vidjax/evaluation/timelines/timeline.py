"""A picture of segments over time, below the truth where that is known."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from vidjax.evaluation import pages
from vidjax.evaluation.timelines.segments import UNKNOWN, Segment

_ROWS_FOR_A_NUMBER = 5
_COLOURS = [f"C{number}" for number in range(10) if number != 7]  # Grey stands for unknown.


@dataclasses.dataclass(frozen=True)
class Strip:
    """What one run makes of one video."""

    segments: Sequence[Segment]
    duration: float
    truth: Sequence[Segment] | None = None
    title: str = ""

    @property
    def every_segment(self) -> list[Segment]:
        return [*(self.truth or ()), *self.segments]

    @property
    def has_values(self) -> bool:
        return any("value" in segment for segment in self.every_segment)

    @property
    def labels(self) -> list[str]:
        """Returns the labels in the order in which they first appear, with unknown last."""
        distinct = dict.fromkeys(segment["label"] for segment in self.every_segment)
        return sorted(distinct, key=lambda label: label == UNKNOWN)

    @property
    def panels(self) -> dict[str, Sequence[Segment]]:
        if self.truth is None:
            return {"": self.segments}
        return {"Truth": self.truth, "Prediction": self.segments}


def clock(seconds: float) -> str:
    """Returns a time as a player shows it, such as 0:07.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, 1), 60)
    hours, minutes = divmod(int(minutes), 60)
    start = f"{hours}:{minutes:02d}" if hours else str(minutes)
    return f"{start}:{rest:04.1f}".removesuffix(".0")


def draw(path: Path, strips: Sequence[Strip], cues: Sequence[float] = ()) -> None:
    """Gives each label a row, and each segment a bar as high as its confidence."""
    heights = [
        _ROWS_FOR_A_NUMBER if strip.has_values else max(len(strip.labels), 1)
        for strip in strips
        for _ in strip.panels
    ]
    inches = 0.5 + 0.55 * len(heights) + 0.3 * sum(heights)
    figure = Figure(figsize=(12, inches), layout="constrained")
    free_axes = iter(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    every_label = dict.fromkeys(label for strip in strips for label in strip.labels)
    colours = {label: _COLOURS[n % len(_COLOURS)] for n, label in enumerate(every_label)}
    for strip in strips:
        own_axes = [next(free_axes) for _ in strip.panels]
        for axes, (name, segments) in zip(own_axes, strip.panels.items(), strict=True):
            if strip.has_values:
                axes.sharey(own_axes[0])
                _draw_values(axes, segments)
            else:
                _draw_labels(axes, segments, strip.labels, colours | {UNKNOWN: "0.7"})
            for cue in cues:
                axes.axvline(cue, color="black", linestyle=":", linewidth=1)
            title = ": ".join(filter(None, [name, strip.title]))
            axes.set_title(title, loc="left", fontsize=10, parse_math=False)
            axes.set_xlim(0, strip.duration)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
            axes.tick_params(labelbottom=axes is own_axes[-1])
    figure.axes[-1].set_xlabel(_legend(strips, bool(cues)))
    pages.save_figure(path, figure)


def _draw_labels(
    axes: Axes, segments: Sequence[Segment], labels: Sequence[str], colours: dict[str, str]
) -> None:
    for row, label in enumerate(labels):
        own = [segment for segment in segments if segment["label"] == label]
        axes.barh(
            row,
            [segment["end"] - segment["start"] for segment in own],
            [0.9 * max(segment["confidence"], 0.1) for segment in own],
            [segment["start"] for segment in own],
            color=colours[label],
        )
    axes.set_yticks(range(len(labels)), [label[:40] for label in labels], parse_math=False)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def _draw_values(axes: Axes, segments: Sequence[Segment]) -> None:
    for segment in segments:
        span = segment["start"], segment["end"]
        if segment["label"] == UNKNOWN:
            axes.axvspan(*span, color="0.85")
            continue
        axes.hlines(segment["value"], *span, color="C0")
        if "interval" in segment:
            low, high = segment["interval"]
            axes.fill_between(span, low, high, color="C0", alpha=0.2, linewidth=0)


def _legend(strips: Sequence[Strip], has_cues: bool) -> str:
    sentences = {
        "A bar's height is its confidence.": not all(strip.has_values for strip in strips),
        "Bands are intervals, and grey is unknown.": any(strip.has_values for strip in strips),
        "Dotted lines are cue points.": has_cues,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
