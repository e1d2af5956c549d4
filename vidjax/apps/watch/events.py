"""Smoothing labels with the past alone, and finding where each label starts and ends."""

import collections
import dataclasses
import datetime
import itertools
import math

import numpy as np

from vidjax.apps.watch.feed import Span
from vidjax.evaluation.timelines import smoothing, tracks
from vidjax.evaluation.timelines.segments import Segment
from vidjax.runs.ensemble import Ensemble
from vidjax.tasks.base import Predictions

# So far back does the smoothing look: the longer of these.
_PAST_SECONDS, _PAST_WINDOWS = 8.0, 4


@dataclasses.dataclass(eq=False)
class Event:
    """A stretch of the stream that has one label. It grows until the label changes."""

    label: str
    start: float
    end: float
    interval: list[float] | None = None  # of a number, when the event began
    noticed: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)
    total_confidence: float = 0
    windows: int = 0

    @property
    def segment(self) -> Segment:
        start, end = round(self.start, 3), round(self.end, 3)
        confidence = self.total_confidence / self.windows
        return Segment(start=start, end=end, label=self.label, confidence=confidence)

    def goes_on_in(self, segment: Segment) -> bool:
        if self.interval is None or "value" not in segment:
            return segment["label"] == self.label
        return self.interval[0] <= segment["value"] <= self.interval[1]


class Labeller:
    """Gives the latest window the labels that `annotate` would, if the video ended there."""

    def __init__(self, ensemble: Ensemble, step: float, window: float, threshold: float | None):
        self.events: list[Event] = []  # those that are going on
        self._ensemble = ensemble
        self._step, self._window, self._threshold = step, window, threshold
        self._clarity = tracks.clarity_of(ensemble)
        length = math.ceil(max(_PAST_SECONDS, _PAST_WINDOWS * window) / step) + 1
        self._spans: collections.deque[Span] = collections.deque(maxlen=length)
        self._predictions: collections.deque[Predictions] = collections.deque(maxlen=length)

    def add(self, span: Span, predictions: Predictions) -> tuple[list[str], list[Event]]:
        """Returns the labels of the next window, and the events that are over."""
        time, change = span.end, self._time_of_change(span)
        self._spans.append(span)
        self._predictions.append(predictions)

        segments = self._latest_segments()
        probabilities = dict(
            zip(self._ensemble.classes, predictions["probabilities"][0].tolist(), strict=True)
        )
        before, self.events = self.events, []
        for segment in segments:
            begun = Event(segment["label"], change, time, segment.get("interval"))
            event = next((event for event in before if event.goes_on_in(segment)), begun)
            event.end = time
            event.total_confidence += probabilities.get(event.label, segment["confidence"])
            event.windows += 1
            self.events.append(event)
        ended = [event for event in before if event not in self.events]
        for event in ended:
            event.end = change
        return [segment["label"] for segment in segments], ended

    def forget(self) -> list[Event]:
        """Starts afresh, as after a break, and returns the events that this cuts short."""
        ended, self.events = self.events, []
        self._spans.clear()
        self._predictions.clear()
        return ended

    def _time_of_change(self, span: Span) -> float:
        """Returns the cut before a window, or else the time between its middle and the last's."""
        if not self._spans or self._spans[-1].shot_start != span.shot_start:
            return max(span.shot_start, span.start)
        before = self._spans[-1]
        return (before.start + before.end + span.start + span.end) / 4

    def _latest_segments(self) -> list[Segment]:
        past = {
            name: np.concatenate([one[name] for one in self._predictions])
            for name in self._predictions[-1]
        }
        ends = [span.end for span in self._spans]
        pairs = itertools.pairwise(self._spans)
        cuts = [before.end for before, after in pairs if before.shot_start != after.shot_start]
        steps = smoothing.Steps(np.array([ends[0] - self._step, *ends]), cuts)
        track = tracks.smoothed(
            self._ensemble, past, steps, self._step, self._window, self._threshold, self._clarity
        )
        latest_middle = steps.edges[-2:].mean()
        return [segment for segment in track.segments if segment["end"] > latest_middle]
