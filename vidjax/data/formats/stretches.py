"""Checking a table's start and end against its videos, and turning frames into seconds."""

import collections
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from vidjax.base import parallel
from vidjax.base.errors import UserError
from vidjax.data.formats import ambiguity, lengths
from vidjax.data.formats.rows import Row, Table
from vidjax.data.formats.times import WHOLE, Clock, Span
from vidjax.video.files import is_still, stem
from vidjax.video.frame_folders import RATE_FILE

_ROUNDING = 1.0  # seconds by which a typed time may miss the video's end
_SPARE_FRAMES = 2  # by which decoders differ in their counts
# Whole numbers could be frames if the typical segment would then have this many, and last so long.
_LEAST_FRAMES, _LEAST_SECONDS = 10, 0.5
_ALREADY_CUT = "clips already cut to their start and end"

RowsOf = Mapping[str, Sequence[Row]]  # by their file


def checked_spans(table: Table, files: Sequence[str]) -> tuple[list[Span], str]:
    """Returns each row's stretch of its file in seconds, and some words on how it was read.

    Raises for a stretch that its file does not hold. Some tables give the times at which clips
    were cut from longer videos. Those clips are used whole.
    """
    rows_of = collections.defaultdict(list)
    for row, file in zip(table.rows, files, strict=True):
        if row.span != WHOLE:
            rows_of[file].append(row)
    if not rows_of:
        return [WHOLE] * len(files), ""
    for file, (row, *_) in rows_of.items():
        if is_still(file) and lengths.frame_edges(file) is None:
            raise UserError(f"{table.where(row)}: {row.path} is a still, and has no start or end.")
    if table.clock is Clock.FRAMES:
        return _in_seconds(table, files, rows_of), "times in frames"
    without_rate = next(filter(lengths.lacks_rate, rows_of), None)
    if without_rate is not None:
        if all(_is_named_for(row.span, file) for file, rows in rows_of.items() for row in rows):
            return [WHOLE] * len(files), _ALREADY_CUT
        raise _rate_needed(table, rows_of[without_rate][0], without_rate)
    measured = parallel.thread_map(lambda file: _duration(file, rows_of[file]), rows_of)
    durations = {file: length for file, length in zip(rows_of, measured, strict=True) if length}
    for file, duration in durations.items():
        for row in rows_of[file]:
            if _fits(row.span, duration):
                continue
            if _are_already_cut(rows_of, durations):
                return [WHOLE] * len(files), _ALREADY_CUT
            raise _outside(table, row, duration)
    if table.clock is Clock.UNSTATED and durations:
        _refuse_possible_frames(table, rows_of, durations)
    return [row.span for row in table.rows], "times in seconds"


def _in_seconds(table: Table, files: Sequence[str], rows_of: RowsOf) -> list[Span]:
    """Takes each frame's own time, which holds for a video of varying rate too."""

    def convert(file: str) -> dict[Span, Span]:
        edges = lengths.frame_edges(file)
        if edges is None:
            return {}
        count, spans = len(edges) - 1, {}
        for row in rows_of[file]:
            first, stop = int(row.span[0]), int(row.span[1] or count)
            if first >= count or stop > count + _SPARE_FRAMES:
                raise UserError(
                    f"{table.where(row)}: the segment reaches frame {max(first, stop)}, but "
                    f"{Path(file).name} has {count} frames."
                )
            start, end = edges[[first, min(stop, count)]].round(6).tolist()
            spans[row.span] = start, end
        return spans

    seconds = dict(zip(rows_of, parallel.thread_map(convert, rows_of), strict=True))
    rows = zip(table.rows, files, strict=True)
    return [seconds.get(file, {}).get(row.span, row.span) for row, file in rows]


def _duration(file: str, rows: Sequence[Row]) -> float | None:
    # The header may be wrong, so it can only accept the rows.
    stated = lengths.stated_duration(file)
    if stated and all(_fits(row.span, stated) for row in rows):
        return stated
    edges = lengths.frame_edges(file)
    return None if edges is None else float(edges[-1])


def _fits(span: Span, duration: float) -> bool:
    start, end = span
    return start < duration and (end is None or end <= duration + _ROUNDING)


def _outside(table: Table, row: Row, duration: float) -> UserError:
    start, end = row.span
    stretch = f"starts at {start:g} s" if end is None else f"ends at {end:g} s"
    problem = f"{table.where(row)}: the segment {stretch}, but {row.path} lasts {duration:.2f} s."
    if table.clock is Clock.UNSTATED:
        problem += (
            " The numbers were taken as seconds, and not as frame numbers. If they count frames, "
            "name the columns start_frame and end_frame, or pass "
            f"--config.{_setting(table, 'frame')}."
        )
    return UserError(problem)


def _rate_needed(table: Table, row: Row, file: str) -> UserError:
    remedy = "Give the times as frames, in columns named start_frame and end_frame"
    if Path(file).is_dir():
        remedy += f", or write the rate into a file {RATE_FILE} in or above that folder"
    return UserError(
        f"{table.where(row)}: nothing states the frame rate of {row.path}, so a time in seconds "
        f"cannot be found in it. {remedy}."
    )


def _setting(table: Table, unit: str) -> str:
    """Returns the `data.columns` that gives the table's times this unit."""
    return table.setting_for_unit.format(unit=unit)


def _refuse_possible_frames(table: Table, rows_of: RowsOf, durations: Mapping[str, float]) -> None:
    """Frame numbers from early in a long video also fit it as seconds."""
    spans = [row.span for file in durations for row in rows_of[file]]
    typical = statistics.median([end - start for start, end in spans if end] or [0])
    last_ends = {file: max(row.span[1] or 0 for row in rows_of[file]) for file in durations}
    # Frame numbers would stop at just the number of seconds in the video only by chance.
    reach_end = sum(last_ends[file] >= 0.95 * length - 1 for file, length in durations.items())
    if typical < _LEAST_FRAMES or 2 * reach_end > len(durations):
        return
    file, duration = next(iter(durations.items()))
    period = duration / (lengths.frame_count(file) or 1)
    if typical * period < _LEAST_SECONDS:
        return
    row = rows_of[file][0]
    start, end = row.span[0], row.span[1] or duration
    raise ambiguity.AmbiguousError.of(
        f"{table.where(row)}: start and end are whole numbers that fit the videos both as seconds "
        "and as frames. Name the columns start_seconds and end_seconds, or start_frame and "
        "end_frame, or use a setting.",
        f"{row.path}, {'; '.join(row.labels)}, {start:g}, {end:g}",
        {
            f"seconds, from {start:g} s to {end:g} s": _setting(table, "seconds"),
            f"frames, from {start * period:.2f} s to {end * period:.2f} s": _setting(
                table, "frame"
            ),
        },
    )


def _are_already_cut(rows_of: RowsOf, durations: Mapping[str, float]) -> bool:
    if any(len({row.span for row in rows}) > 1 for rows in rows_of.values()):
        return False
    clips = [(rows_of[file][0].span, file, length) for file, length in durations.items()]
    none_is_longer = all(_is_no_longer(span, length) for span, _, length in clips)
    return none_is_longer and 2 * sum(_is_cut_to(*clip) for clip in clips) > len(clips)


def _is_no_longer(span: Span, duration: float) -> bool:
    start, end = span
    return end is not None and duration <= end - start + _ROUNDING


def _is_cut_to(span: Span, file: str, duration: float) -> bool:
    """Returns whether a clip is as long as the span, or is named like id_000010_000020.mp4."""
    start, end = span
    if end is None:
        return False
    is_named_so = start > 0 and _is_named_for(span, file)
    return is_named_so or abs(duration - (end - start)) <= min(_ROUNDING, duration / 4)


def _is_named_for(span: Span, file: str) -> bool:
    return tuple(map(float, re.findall(r"\d+", stem(file))[-2:])) == tuple(span)
