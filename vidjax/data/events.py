"""Labelled stretches of one recording, which may overlap and may leave gaps."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypedDict

Span = tuple[float, float]
# A start, an end (None for the recording's own) and labels (None for time that is left out).
Row = tuple[float, float | None, list[str] | None]


class Timeline(TypedDict):
    """The labels of one recording, in a form that JSON holds as it is."""

    examples: list[str]  # the ids of those that were made from it
    rows: list[Row]


class Event(NamedTuple):
    start: float  # in seconds since the recording's first frame
    end: float
    label: str


def cut(spans: Sequence[Span], duration: float) -> Iterator[tuple[float, float, list[int]]]:
    """Cuts a recording wherever a span starts or ends.

    Yields each piece's start and end, and the places of the spans that cover it.
    """
    starting, ending = collections.defaultdict(set), collections.defaultdict(set)
    for place, (start, end) in enumerate(spans):
        starting[start].add(place)
        ending[end].add(place)
    edges = sorted(time for time in {0, duration, *starting, *ending} if time <= duration)
    covering: set[int] = set()
    for start, end in itertools.pairwise(edges):
        covering = (covering | starting[start]) - ending[start]
        yield start, end, sorted(covering)


def merged(events: Iterable[Event], gap: float) -> list[Event]:
    """Joins the events of each label that overlap, or lie no more than `gap` seconds apart."""
    by_label: dict[str, list[Event]] = collections.defaultdict(list)
    for event in sorted(events):
        own = by_label[event.label]
        if own and round(event.start - own[-1].end, 6) <= gap:
            own[-1] = own[-1]._replace(end=max(own[-1].end, event.end))
        else:
            own.append(event)
    return sorted(itertools.chain(*by_label.values()))
