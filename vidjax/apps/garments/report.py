"""The page for a shop's analyst."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from vidjax.apps.garments import colours, geometry, journal
from vidjax.base import storage
from vidjax.evaluation import pages
from vidjax.evaluation.timelines.timeline import clock
from vidjax.video.footage import Picture

_PERIODS, _HEAT_STEP, _RANKED = 24, 4, 60
_SWATCHES = list(colours.SWATCHES.values())

Attention = Float[np.ndarray, "periods colours"]  # in seconds


@dataclasses.dataclass(frozen=True)
class Summary:
    """One video's part of a page."""

    video: Path
    folder: Path
    seconds: float
    garments: list[dict[str, Any]]
    customers: int
    passed_over: Mapping[str, float]  # seconds, by what the things looked like
    attention: Attention
    heat_map: str
    has_drawings: bool
    scores: Mapping[str, Any] | None
    stopped: bool  # before the video's end

    @classmethod
    def of(
        cls,
        found: journal.Journal,
        room: Picture,
        has_drawings: bool,
        scores: Mapping[str, Any] | None,
        stopped: bool,
    ) -> "Summary":
        attention = np.zeros((_PERIODS, len(colours.NAMES)))
        heat = np.zeros(room[::_HEAT_STEP, ::_HEAT_STEP].shape[:2])
        for record in found.records():
            seconds = record["end"] - record["time"]
            period = min(int(record["time"] / found.end * _PERIODS), _PERIODS - 1)
            for seen in record["garments"]:
                heat[geometry.window(np.divide(seen["box"], _HEAT_STEP))] += seconds
                own = [colours.NAMES.index(name) for name in found.garments[seen["id"]].colours]
                if seen["customers"]:
                    attention[period, own] += seconds / len(own)
        heat_map = pages.figure_url(_heat(room, heat))
        facts = found.facts()
        return cls(
            found.video,
            found.folder,
            found.end,
            facts,
            found.customers,
            found.passed_over,
            attention,
            heat_map,
            has_drawings,
            scores,
            stopped,
        )

    def cards(self, page_folder: Path) -> list[dict[str, Any]]:
        """Returns the garments as a page in that folder shows them."""
        own_folder = self.folder.relative_to(page_folder)
        cards = []
        for garment in self.garments:
            thumbnail = own_folder / journal.THUMBNAIL.format(garment["id"])
            cards.append(garment | {"thumbnail": thumbnail.as_posix(), "video": self.video.name})
        return cards


def write(path: Path, folder: Path, summaries: Sequence[Summary]) -> None:
    """Writes a page whose links hold once it is in `folder`."""
    ranked = [card for summary in summaries for card in summary.cards(folder)]
    ranked.sort(key=lambda garment: (-garment["attention"], garment["start"] - garment["end"]))
    had_attention = any(summary.attention.any() for summary in summaries)
    scores = summaries[0].scores
    page = pages.render(
        "garments.html",
        name=summaries[0].video.name if len(summaries) == 1 else f"{len(summaries)} videos",
        summaries=summaries,
        count=len(ranked),
        ranked=ranked[:_RANKED],
        kinds=_by_kind(ranked),
        passed_over=_passed_over(summaries),
        interest=pages.figure_url(_interest(summaries)) if had_attention else None,
        scores=scores,
        curve=pages.figure_url(_curve(scores["curve"])) if scores else None,
        stopped=summaries[-1].stopped,
        clock=clock,
    )
    storage.write_text(path, page)


def _by_kind(garments: Sequence[Mapping[str, Any]]) -> list[tuple[str, int, float]]:
    """Returns each kind with its number of garments and their attention, the most first."""
    by_kind = collections.defaultdict(list)
    for garment in garments:
        if garment["kind"]:
            by_kind[garment["kind"]].append(garment["attention"])
    rows = [(kind, len(seconds), sum(seconds)) for kind, seconds in by_kind.items()]
    return sorted(rows, key=lambda row: -row[2])


def _passed_over(summaries: Sequence[Summary]) -> list[tuple[str, float]]:
    seconds: dict[str, float] = collections.defaultdict(float)
    for summary in summaries:
        for name, more in summary.passed_over.items():
            seconds[name] += more
    return sorted(seconds.items(), key=lambda item: -item[1])


def _interest(summaries: Sequence[Summary]) -> Figure:
    """Draws attention by colour, and over one video's time or from one video to the next."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    by_colour, over_time = figure.subplots(1, 2, width_ratios=(1, 2))
    totals = np.array([one.attention.sum(axis=0) for one in summaries])
    shown = [n for n in np.argsort(totals.sum(axis=0)) if totals[:, n].any()]
    style: Any = {"edgecolor": "0.3", "linewidth": 0.4}
    names, swatches = ([values[n] for n in shown] for values in (colours.NAMES, _SWATCHES))
    by_colour.barh(names, totals.sum(axis=0)[shown], color=swatches, **style)
    by_colour.set_xlabel("seconds of attention")
    if len(summaries) == 1:
        heights, step = summaries[0].attention, summaries[0].seconds / _PERIODS
        over_time.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
        over_time.set(ylabel="seconds of attention", xlim=(0, summaries[0].seconds))
    else:
        heights, step = totals * 60 / np.array([[one.seconds] for one in summaries]), 1
        labels = [one.video.stem[-24:] for one in summaries]
        over_time.set_xticks(
            np.arange(len(labels)) + 0.5, labels, parse_math=False, rotation=20, ha="right"
        )
        over_time.set_ylabel("seconds of attention a minute")
    middles, tops = (np.arange(len(heights)) + 0.5) * step, heights.cumsum(axis=1)
    for n in shown:
        over_time.bar(
            middles,
            heights[:, n],
            0.85 * step,
            tops[:, n] - heights[:, n],
            color=_SWATCHES[n],
            **style,
        )
    return figure


def _heat(room: Picture, seconds: Float[np.ndarray, "rows columns"]) -> Figure:
    figure = Figure(figsize=(7, 5.8 * len(room) / room.shape[1] + 0.2), layout="constrained")
    axes, extent = figure.subplots(), (0, room.shape[1], len(room), 0)
    axes.imshow(room.mean(axis=2), "gray", vmin=0, vmax=255, extent=extent)
    shown = np.ma.masked_equal(seconds, 0)
    layer = axes.imshow(
        shown, "plasma", alpha=0.7, vmin=0, vmax=max(seconds.max(), 1), extent=extent
    )
    figure.colorbar(layer, label="seconds with a garment")
    return figure


def _curve(points: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for measure in ("precision", "recall"):
        axes.plot([p["iou"] for p in points], [p[measure] for p in points], ".-", label=measure)
    axes.set(xlabel="IoU threshold", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False)
    return figure
