"""Where an advertisement fits: at the end of a segment whose class has a category."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.data import tables
from vidjax.data.examples import find_class, normalize_label
from vidjax.evaluation.timelines.segments import Segment

_COLUMNS = {
    "class": ["class", "classname", "label", "activity", "action"],
    "category": ["category", "adcategory", "advertisingcategory", "ad", "advertisement"],
}


class Cue(TypedDict):
    time: float
    category: str
    label: str
    confidence: float


def read_categories(path: Path, classes: Sequence[str]) -> dict[str, str]:
    """Returns categories by normalised class name. An empty one means no advertisement."""
    categories: dict[str, str] = {}
    for line, cells in tables.read(path, _COLUMNS):
        name = find_class(cells["class"], classes, f"{path}, line {line}")
        if categories.setdefault(normalize_label(name), cells["category"]) != cells["category"]:
            raise UserError(f"{path}, line {line}: {name} already has another category.")
    return categories


def place(
    segments: Iterable[Segment],
    categories: Mapping[str, str],
    spacing: float,
    latest: float = -math.inf,
) -> list[Cue]:
    """Returns cue points, each at least `spacing` seconds after the one before, or `latest`."""
    cues = []
    for segment in sorted(segments, key=lambda segment: segment["end"]):
        time, label = segment["end"], segment["label"]
        category = categories.get(normalize_label(label))
        if category and round(time - latest, 3) >= spacing:
            cue = Cue(time=time, category=category, label=label, confidence=segment["confidence"])
            cues.append(cue)
            latest = time
    return cues


def write_csv(path: Path, cues: Sequence[Cue]) -> None:
    storage.write_csv(path, [list(Cue.__annotations__), *(list(cue.values()) for cue in cues)])
