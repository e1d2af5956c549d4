"""Labelled stretches of a video, and the files that hold them."""

import html
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from vidjax.base import storage

UNKNOWN = "unknown"


class Segment(TypedDict):
    start: float
    end: float
    label: str
    confidence: float
    value: NotRequired[float]  # from a run that estimates a number
    interval: NotRequired[list[float]]


def write_csv(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    header = ["start", "end", "label", "confidence", "track"]
    rows = [
        [one["start"], one["end"], one["label"], one["confidence"], number]
        for number, track in enumerate(tracks, 1)
        for one in track
    ]
    storage.write_csv(path, [header, *rows])


def write_vtt(path: Path, tracks: Sequence[Sequence[Segment]]) -> None:
    in_order = sorted(itertools.chain(*tracks), key=lambda segment: segment["start"])
    storage.write_text(path, "\n\n".join(["WEBVTT", *map(_subtitle, in_order)]) + "\n")


def _subtitle(segment: Segment) -> str:
    one_line = " ".join(segment["label"].split())
    label = html.escape(one_line, quote=False)
    times = f"{_timestamp(segment['start'])} --> {_timestamp(segment['end'])}"
    return f"{times}\n{label} ({segment['confidence']:.0%})"


def _timestamp(time: float) -> str:
    minutes, milliseconds = divmod(round(time * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02d}:{minutes:02d}:{milliseconds / 1000:06.3f}"
