"""Matching predicted events with true ones by temporal IoU, as THUMOS14 and ActivityNet do."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

Spans = Float[np.ndarray, "spans 2"]  # a start and an end each


@dataclasses.dataclass(frozen=True)
class Candidates:
    """The true and the predicted events of one class in one recording."""

    true: Spans
    predicted: Spans
    confidences: Float[np.ndarray, " predicted"]
    # A prediction that lies mostly in time whose truth is not known may be right, for all we know.
    excused: Bool[np.ndarray, " predicted"]


@dataclasses.dataclass(frozen=True)
class Matches:
    """What became of the predictions of one class."""

    events: int  # the true ones
    hits: Bool[np.ndarray, " predictions"]  # the most confident first; a miss is a false alarm

    @property
    def found(self) -> int:
        return int(self.hits.sum())

    @property
    def false_alarms(self) -> int:
        return len(self.hits) - self.found

    @property
    def average_precision(self) -> float:
        """Returns the area under the interpolated curve of precision against recall."""
        precision = np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        return float(best_from_here[self.hits].sum() / self.events)


def match(recordings: Sequence[Candidates], least_iou: float) -> Matches:
    """Gives each true event to the most confident prediction that overlaps it enough."""
    hits = np.concatenate([_hits(one, least_iou) for one in recordings])
    counted = hits | ~np.concatenate([one.excused for one in recordings])
    confidences = np.concatenate([one.confidences for one in recordings])
    # Among equals the false alarms go first, so that the order of the recordings does not count.
    order = np.lexsort((hits[counted], -confidences[counted]))
    return Matches(sum(len(one.true) for one in recordings), hits[counted][order])


def _hits(candidates: Candidates, least_iou: float) -> Bool[np.ndarray, " predicted"]:
    hits = np.zeros(len(candidates.predicted), bool)
    is_free = np.ones(len(candidates.true), bool)
    for place in np.argsort(-candidates.confidences, kind="stable"):
        ious = temporal_iou(candidates.predicted[place], candidates.true) * is_free
        if ious.max(initial=0) >= least_iou - 1e-9:
            hits[place], is_free[ious.argmax()] = True, False
    return hits


def temporal_iou(span: Float[np.ndarray, " 2"], others: Spans) -> Float[np.ndarray, " spans"]:
    """Returns the time that a span shares with each other one, over the time that either covers."""
    shared = np.minimum(span[1], others[:, 1]) - np.maximum(span[0], others[:, 0])
    either = np.maximum(span[1], others[:, 1]) - np.minimum(span[0], others[:, 0])
    return np.maximum(shared, 0) / np.maximum(either, 1e-9)
