"""Choosing the shots of a highlight reel."""

import itertools
import statistics
from collections.abc import Collection, Sequence

from vidjax.evaluation.timelines.segments import Segment

Play = list[Segment]  # shots that are kept or left together

LONGEST_BREAK = 10.0  # seconds of other shots between two parts of a sequence


def of_classes(shots: Sequence[Segment], classes: Collection[str]) -> list[Play]:
    return [[shot] for shot in shots if shot["label"] in classes]


def of_sequence(shots: Sequence[Segment], sequence: Sequence[str]) -> list[Play]:
    """Returns each time that the classes follow in order, with only other classes in between."""
    runs: list[Play] = []  # of shots with one label
    for before, shot in zip([None, *shots], shots, strict=False):
        if before and before["label"] == shot["label"] and shot["label"] in sequence:
            runs[-1].append(shot)
        elif shot["label"] in sequence:
            runs.append([shot])
    plays, first = [], 0
    while len(parts := runs[first : first + len(sequence)]) == len(sequence):
        breaks = [b[0]["start"] - a[-1]["end"] for a, b in itertools.pairwise(parts)]
        if [part[0]["label"] for part in parts] == list(sequence) and max(
            breaks, default=0
        ) <= LONGEST_BREAK:
            plays.append([shot for part in parts for shot in part])
            first += len(sequence)
        else:
            first += 1
    return plays


def within(plays: Sequence[Play], budget: float) -> list[tuple[float, float]]:
    """Returns the spans of the surest plays that fit, in order. If none fits, the surest is cut."""
    ranked = sorted(plays, key=lambda play: -statistics.fmean(s["confidence"] for s in play))
    chosen, left = [], budget
    for play in ranked:
        if (length := sum(shot["end"] - shot["start"] for shot in play)) <= left + 1e-6:
            chosen += play
            left -= length
    spans, left = [], budget
    for shot in sorted(chosen, key=lambda shot: shot["start"]) or next(iter(ranked), []):
        if left > 1e-6:
            spans.append((shot["start"], min(shot["end"], round(shot["start"] + left, 3))))
            left -= shot["end"] - shot["start"]
    return spans
