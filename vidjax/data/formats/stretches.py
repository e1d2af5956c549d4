"""Checking a table's start and end times against its videos."""

import collections
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import av

from vidjax.base import parallel
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data.formats.rows import Row, Table
from vidjax.data.formats.times import WHOLE, Span
from vidjax.video import container
from vidjax.video.files import is_still
from vidjax.video.footage import Footage

log = logging.getLogger(__name__)

_ROUNDING = 1.0  # seconds by which a typed time may miss the video's end


def checked_spans(table: Table, files: Sequence[Path]) -> list[Span]:
    """Returns each row's stretch of its file, or raises for one that the file does not hold.

    Tables like that of Kinetics give the times at which clips were cut from longer videos. Those
    clips are used whole.
    """
    timed = [(row, file) for row, file in zip(table.rows, files, strict=True) if row.span != WHOLE]
    rows_of: dict[Path, list[Row]] = collections.defaultdict(list)
    for row, file in timed:
        if is_still(file):
            raise UserError(f"{table.where(row)}: {row.path} is a still, and has no start or end.")
        rows_of[file].append(row)
    lengths = parallel.thread_map(lambda file: _duration(file, rows_of[file]), list(rows_of))
    durations = dict(zip(rows_of, lengths, strict=True))
    measured = [(row, file, length) for row, file in timed if (length := durations[file])]
    outside = [(row, length) for row, _, length in measured if not _fits(row.span, length)]
    if not outside:
        return [row.span for row in table.rows]
    has_one_span_a_file = all(len({row.span for row in rows}) == 1 for rows in rows_of.values())
    already_cut = sum(_is_cut_to(row.span, file, length) for row, file, length in measured)
    none_is_longer = all(_is_no_longer(row.span, length) for row, _, length in measured)
    if has_one_span_a_file and none_is_longer and 2 * already_cut > len(measured):
        log.info("%s: the clips are already cut to their start and end.", table.path)
        return [WHOLE] * len(table.rows)
    row, length = outside[0]
    start, end = row.span
    stretch = f"starts at {start:g} s" if end is None else f"ends at {end:g} s"
    raise UserError(
        f"{table.where(row)}: the segment {stretch}, but {row.path} lasts {length:.2f} s. "
        "Give start and end in seconds from the file's first frame, not as frame numbers. "
        "If the clips are already cut, delete those columns."
    )


def _duration(file: Path, rows: Sequence[Row]) -> float | None:
    """Returns a video's length, or None if it cannot be read, which is reported later."""
    try:
        # The header is quick to read. It may be wrong, so it can only accept the rows.
        with container.open_video(file) as (opened, _):
            stated = (opened.duration or 0) / av.time_base
        if stated and all(_fits(row.span, stated) for row in rows):
            return stated
        return Footage(file).duration
    except UnreadableFileError:
        return None


def _fits(span: Span, duration: float) -> bool:
    start, end = span
    return start < duration and (end is None or end <= duration + _ROUNDING)


def _is_no_longer(span: Span, duration: float) -> bool:
    start, end = span
    return end is not None and duration <= end - start + _ROUNDING


def _is_cut_to(span: Span, file: Path, duration: float) -> bool:
    """Returns whether a clip is as long as the span, or is named like id_000010_000020.mp4."""
    start, end = span
    if end is None:
        return False
    numbers = [float(number) for number in re.findall(r"\d+", file.stem)]
    is_named_so = start > 0 and numbers[-2:] == [start, end]
    return is_named_so or abs(duration - (end - start)) <= min(_ROUNDING, duration / 4)
