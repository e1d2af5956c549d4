"""What really happens in a recording, in the terms of the run that is scored against it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from vidjax.data import events, numbers
from vidjax.data.events import Event, Row
from vidjax.data.examples import find_class, normalize_label
from vidjax.evaluation.timelines.segments import Segment
from vidjax.evaluation.timelines.tracks import task_of
from vidjax.runs.ensemble import Ensemble

# Rows of one label that are so few seconds apart are one event: one ends a frame before the next.
_ONE_EVENT = 0.1


class Stretch(NamedTuple):
    start: float
    end: float
    labels: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Truth:
    duration: float
    rows: list[Stretch]  # all the time whose truth is known; they may overlap
    background: str = ""  # the label of the time in which nothing happens
    values: Sequence[float] = ()  # the number of each row, for a run that estimates one
    qualifications: Sequence[str] = ()  # what a reader must know beside a score against it

    @functools.cached_property
    def events(self) -> list[Event]:
        every = (Event(start, end, label) for start, end, own in self.rows for label in own)
        return events.merged(every, _ONE_EVENT)

    @property
    def segments(self) -> list[Segment]:
        """Returns it in the form of a prediction."""
        if not self.values:
            return [Segment(start=a, end=b, label=name, confidence=1) for a, b, name in self.events]
        return [
            Segment(start=start, end=end, label=label, confidence=1, value=value)
            for (start, end, (label, *_)), value in zip(self.rows, self.values, strict=True)
        ]


def background_of(ensemble: Ensemble, given: str | None = None) -> str:
    """Returns the label of unlabelled time: the one given, or else the one in training."""
    if given is None:
        return ensemble.runs[0].folder.read_dataset().background
    if given.strip() and task_of(ensemble) == "class":
        return find_class(given, ensemble.classes, "--background")
    return given.strip()


def of(
    rows: Sequence[Row], duration: float, ensemble: Ensemble, background: str, where: str
) -> Truth:
    """Returns the truth that some rows give. `where` says where they come from."""
    background = spelled(background, ensemble)
    spans = [(start, min(end or duration, duration)) for start, end, _ in rows]
    stretches = [
        Stretch(*span, tuple(spelled(label, ensemble) for label in own))
        for span, (_, _, own) in zip(spans, rows, strict=True)
        if own is not None
    ]
    if background:
        pieces = events.cut(spans, duration)
        stretches += [Stretch(a, b, (background,)) for a, b, covering in pieces if not covering]
    stretches.sort()
    if task_of(ensemble) != "number":
        return Truth(duration, stretches, background)
    values, _ = numbers.read({stretch.labels[0]: where for stretch in stretches})
    return Truth(duration, stretches, background, [values[row.labels[0]] for row in stretches])


def spelled(label: str, ensemble: Ensemble) -> str:
    """Returns a label as the run spells it, if the run knows it."""
    key = normalize_label(label)
    return next((name for name in ensemble.classes if normalize_label(name) == key), label)
