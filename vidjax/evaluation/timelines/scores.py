"""Scores over time: how much of it is labelled rightly, and which events are found."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from vidjax.data import events
from vidjax.data.events import Event
from vidjax.data.examples import natural
from vidjax.evaluation.timelines import detection
from vidjax.evaluation.timelines.segments import UNKNOWN, Segment
from vidjax.evaluation.timelines.tracks import Track
from vidjax.evaluation.timelines.truth import Truth

IOUS = (0.3, 0.4, 0.5, 0.6, 0.7)  # as in THUMOS14; an event counts as found at the first

_INTERVAL = 0.04  # seconds between the moments at which a number is judged

Score = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Recording:
    """What a run makes of a recording, beside what really happens in it."""

    path: str
    track: Track
    truth: Truth


class _Piece(NamedTuple):
    """A stretch of the scored time in which neither the truth nor the prediction changes."""

    start: float
    end: float
    true: frozenset[str]
    predicted: frozenset[str]

    @property
    def seconds(self) -> float:
        return self.end - self.start


def score(recordings: Sequence[Recording]) -> Score:
    """Returns the scores of one run over all the time of these recordings whose truth is known."""
    found = (
        _of_numbers(recordings) if recordings[0].track.task == "number" else _of_labels(recordings)
    )
    duration = sum(recording.truth.duration for recording in recordings)
    found["unscored_seconds"] = round(max(duration - found["seconds"], 0), 3)
    notes = [note for recording in recordings for note in recording.truth.qualifications]
    if found.get("unknown_labels"):
        notes.append(
            f"The run does not know {', '.join(found['unknown_labels'])}, so those events count "
            "as missed."
        )
    return found | {"qualifications": notes}


def _of_labels(recordings: Sequence[Recording]) -> Score:
    track, background = recordings[0].track, recordings[0].truth.background
    pieces_of = [list(_pieces(recording)) for recording in recordings]
    pieces = [piece for own in pieces_of for piece in own]
    seconds = sum(piece.seconds for piece in pieces)

    def accuracy(answer: frozenset[str] | None = None) -> float:
        answered = pieces if answer is None else [p._replace(predicted=answer) for p in pieces]
        return sum(p.seconds for p in answered if _is_right(p, track, background)) / seconds

    true_labels = {label for piece in pieces for label in piece.true}
    unknown_labels = sorted(true_labels - {*track.classes, background}, key=natural)
    classes = {}
    for label in [*track.classes, *unknown_labels]:
        classes[label] = _time_of(label, pieces)
        if label != background:
            pairs = zip(recordings, pieces_of, strict=True)
            classes[label] |= _events_of([_candidates(label, *pair) for pair in pairs])

    def total(count: str) -> int:
        return sum(own.get(count, 0) for own in classes.values())

    precisions = [own.pop("precisions") for own in classes.values() if "precisions" in own]
    at_iou = np.mean(precisions, axis=0).tolist() if precisions else [None] * len(IOUS)
    return {
        "accuracy": accuracy(),
        "baseline_accuracy": max(map(accuracy, _constant_answers(pieces, track))),
        "unknown": sum(p.seconds for p in pieces if UNKNOWN in p.predicted) / seconds,
        "events": total("events"),
        "found": total("found"),
        "missed": total("events") - total("found"),
        "false_alarms": total("false_alarms"),
        "false_alarms_per_hour": total("false_alarms") * 3600 / seconds,
        "mean_average_precision": float(np.mean(precisions)) if precisions else None,
        "mean_average_precision_at_iou": dict(zip(map(str, IOUS), at_iou, strict=True)),
        "classes": classes,
        "unknown_labels": unknown_labels,
        "seconds": round(seconds, 3),
    }


def _pieces(recording: Recording) -> Iterator[_Piece]:
    rows, predicted = recording.truth.rows, recording.track.segments
    spans = [(row.start, row.end) for row in rows] + [(s["start"], s["end"]) for s in predicted]
    for start, end, places in events.cut(spans, recording.truth.duration):
        covering = [rows[place] for place in places if place < len(rows)]
        if covering:
            true = frozenset(label for row in covering for label in row.labels)
            true = true - {recording.truth.background} or true
            said = frozenset(predicted[n - len(rows)]["label"] for n in places if n >= len(rows))
            yield _Piece(start, end, true, said)


def _is_right(piece: _Piece, track: Track, background: str) -> bool:
    """One class must be among the true labels, and tags must be exactly those.

    Where the run knows none of the true labels, the right answer is that it does not know.
    """
    true, predicted = piece.true, piece.predicted
    if track.task == "tags":
        true, predicted = true - {background}, predicted - {background}
    known = true.intersection(track.classes)
    if true and not known:
        return predicted == {UNKNOWN}
    return predicted == known if track.task == "tags" else not predicted.isdisjoint(known)


def _constant_answers(pieces: Sequence[_Piece], track: Track) -> set[frozenset[str]]:
    """Returns the answers among which is the best one to give all the time."""
    if track.task == "tags":
        return {piece.true.intersection(track.classes) for piece in pieces}
    return {frozenset([label]) for label in track.classes}


def _time_of(label: str, pieces: Sequence[_Piece]) -> Score:
    seconds: dict[tuple[bool, bool], float] = collections.defaultdict(float)
    for piece in pieces:
        seconds[label in piece.true, label in piece.predicted] += piece.seconds
    both = seconds[True, True]
    true, predicted = both + seconds[True, False], both + seconds[False, True]
    return {
        "seconds": round(true, 3),
        "precision": both / predicted if predicted else None,
        "recall": both / true if true else None,
    }


def _candidates(label: str, recording: Recording, pieces: Sequence[_Piece]) -> detection.Candidates:
    """Returns the events of a label on a clock that stands still where the truth is not known."""
    true = [event for event in recording.truth.events if event.label == label]
    predicted = [segment for segment in recording.track.segments if segment["label"] == label]
    edges = [time for piece in pieces for time in (piece.start, piece.end)]
    scored = np.cumsum([seconds for piece in pieces for seconds in (0, piece.seconds)])
    real_spans = _spans(predicted)
    scored_spans = np.interp(real_spans, edges, scored)
    return detection.Candidates(
        true=np.interp(_spans(true), edges, scored),
        predicted=scored_spans,
        confidences=np.array([segment["confidence"] for segment in predicted]),
        excused=np.diff(scored_spans)[:, 0] < np.diff(real_spans)[:, 0] / 2,
    )


def _spans(found: Sequence[Event] | Sequence[Segment]) -> Float[np.ndarray, "spans 2"]:
    pairs = [one[:2] if isinstance(one, Event) else (one["start"], one["end"]) for one in found]
    return np.array(pairs, float).reshape(-1, 2)


def _events_of(candidates: Sequence[detection.Candidates]) -> Score:
    matches = [detection.match(candidates, iou) for iou in IOUS]
    first = matches[0]
    counts: Score = {
        "events": first.events,
        "found": first.found,
        "false_alarms": first.false_alarms,
    }
    if first.events:
        counts["precisions"] = [one.average_precision for one in matches]
        counts["average_precision"] = float(np.mean(counts["precisions"]))
    return counts


def _of_numbers(recordings: Sequence[Recording]) -> Score:
    from scipy.stats import spearmanr

    columns = collections.defaultdict(list)
    for recording in recordings:
        track = recording.track
        for row, value in zip(recording.truth.rows, recording.truth.values, strict=True):
            count = max(round((row.end - row.start) / _INTERVAL), 1)
            seconds = (row.end - row.start) / count
            steps = np.searchsorted(
                track.edges[1:-1], row.start + (np.arange(count) + 0.5) * seconds
            )
            columns["true"].append(np.full(count, value))
            columns["seconds"].append(np.full(count, seconds))
            columns["unknown"].append(track.unfamiliar[steps])
            for name in ("estimate", "low", "high"):
                columns[name].append(track.predictions[name][steps])
    at = {name: np.concatenate(parts) for name, parts in columns.items()}

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=at["seconds"]))

    inside = (at["low"] <= at["true"]) & (at["true"] <= at["high"])
    varies = np.ptp(at["true"]) > 0 and np.ptp(at["estimate"]) > 0
    return {
        "accuracy": mean(inside & ~at["unknown"]),
        "unknown": mean(at["unknown"]),
        "mean_absolute_error": mean(np.abs(at["estimate"] - at["true"])),
        "baseline_error": mean(np.abs(np.median(at["true"]) - at["true"])),
        "rank_correlation": float(spearmanr(at["true"], at["estimate"])[0]) if varies else None,
        "seconds": round(float(at["seconds"].sum()), 3),
    }
