"""The columns of a table that say where a stretch of a video starts and ends."""

import collections
import dataclasses
import enum
import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from vidjax.base.errors import UserError
from vidjax.data.formats import ambiguity
from vidjax.data.sheets import Sheet

Span = tuple[float, float | None]  # None is the end of the video
WHOLE: Span = (0.0, None)


class Clock(enum.Enum):
    """What spans count."""

    SECONDS = enum.auto()
    FRAMES = enum.auto()  # from 0, and the end is the first frame that is not part of the span
    UNSTATED = enum.auto()  # whole numbers under names such as `start`, which may be either


@dataclasses.dataclass(frozen=True)
class Times:
    spans: list[Span]
    places: list[int]  # of the columns that were used
    clock: Clock = Clock.SECONDS


_SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "ssmsec", ""], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 0.001),
    **dict.fromkeys(["mmss", "hhmmss", "hhmmssms"], 1.0),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}
_FORMS = "{} {}time time{} {}timestamp {}at {}pos t{} clip{} segment{} event{} action{}".split()
_FRAME_FORMS = (
    "{}frame {}frames frame{} frames{} {}ingframe {}frameno {}framenum {}framenumber {}frameidx "
    "{}frameindex {}frameid"
).split()
_TIME = re.compile(r"(\d+:)?([0-5]?\d:)?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d\d?)?( ?s)?")
_WHOLE_NUMBER = re.compile(r"\d{1,15}(\.0+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_WHOLE_MINUTES = re.compile(r"(\d+:\d\d):00(\.0+)?")
_TO_THE_END = ("inf", "end")


def _names(*words: str) -> dict[str, str]:
    """Returns the names that a column may have, each with its unit."""
    return {
        form.format(word) + unit: unit
        for unit in _SECONDS_PER_UNIT
        for word in words
        for form in _FORMS
    }


def _frame_names(*words: str) -> dict[str, str]:
    return {form.format(word): "frames" for word in words for form in _FRAME_FORMS}


START = _names("start", "begin", "onset") | {"from": ""}
END = _names("end", "stop", "offset", "finish") | {"to": ""}
_DURATION = _names("duration", "length")
_START_FRAME = _frame_names("start", "begin", "first", "from", "onset")
_END_FRAME = _frame_names("end", "stop", "last", "to", "offset")
_FRAME_COUNT = dict.fromkeys(["durationframes", "lengthframes"], "frames")
_UNITS = START | END | _DURATION | _START_FRAME | _END_FRAME | _FRAME_COUNT

STARTS, ENDS, DURATIONS = [*START, *_START_FRAME], [*END, *_END_FRAME], [*_DURATION, *_FRAME_COUNT]


def read(sheet: Sheet, paths: Sequence[str]) -> Times:
    """Returns each row's stretch, or `WHOLE`. `paths` names the video of each row."""
    places = _columns(sheet)
    if not places:
        _refuse_lone_columns(sheet)
        return Times([WHOLE] * len(sheet), [])
    firsts, seconds = map(sheet.column, places)
    units = [_UNITS[sheet.keys[place]] for place in places]
    is_duration = sheet.keys[places[1]] in DURATIONS
    cells = {cell for cell in {*firsts, *seconds} if cell.casefold() not in ("", *_TO_THE_END)}
    if not units[0].endswith("mmss"):
        _refuse_minutes_saved_as_hours(sheet, places, cells)
    _refuse_points_for_thousands(sheet, cells)

    @functools.cache
    def value(text: str, unit: str) -> float:
        return _value(text, unit, sheet.separator)

    spans = []
    for line, first, second in zip(sheet.lines, firsts, seconds, strict=True):
        try:
            if not first and (not second or is_duration):
                spans.append(WHOLE)
                continue
            start = value(first, units[0])
            end = None if second.casefold() in _TO_THE_END else value(second, units[1])
            if end is not None and is_duration:
                end = round(start + end, 6)
            spans.append(_checked(start, end, units[0] == "frames"))
        except ValueError as error:
            raise UserError(f"{sheet.where(line)}: {error}") from None
    if units[0] == "frames":
        return Times(spans if is_duration else _from_zero(spans, paths), places, Clock.FRAMES)
    is_unstated = not any(units) and cells and all(map(_WHOLE_NUMBER.fullmatch, cells))
    return Times(spans, places, Clock.UNSTATED if is_unstated else Clock.SECONDS)


def _columns(sheet: Sheet) -> list[int]:
    """Returns the columns of the start and of the end or duration. Times count before frames."""
    start, end = sheet.find(START, "start"), sheet.find(END, "end")
    duration = sheet.find(_DURATION, "duration")
    if start is None and duration is not None:
        # Beside an onset, an offset is the end. Beside a duration, it is the start.
        start, end = sheet.find(["offset"], "start"), None
    other = duration if end is None else end
    if start is None or other is None:
        start, other = sheet.find(_START_FRAME, "start"), sheet.find(_END_FRAME, "end")
        other = sheet.find(_FRAME_COUNT, "duration") if other is None else other
    return [] if start is None or other is None else [start, other]


def _refuse_lone_columns(sheet: Sheet) -> None:
    # On their own, these words are more likely to be about something else.
    sides = {*STARTS, *ENDS} - {"from", "to", "offset"}
    for place, key in enumerate(sheet.keys):
        if key in sides and sheet.is_filled(place):
            name = sheet.name(place)
            raise UserError(
                f"{sheet.origin}: the column {name!r} gives only one side of a stretch. Give both "
                f"start and end, or to use whole videos set {ambiguity.columns(('ignore', name))}."
            )


def _refuse_minutes_saved_as_hours(sheet: Sheet, places: list[int], cells: set[str]) -> None:
    """A spreadsheet takes 1:23 for a time of day, and saves it as 01:23:00."""
    clock_times = [cell for cell in cells if ":" in cell]
    if clock_times and all(map(_WHOLE_MINUTES.fullmatch, clock_times)):
        start, other = map(sheet.name, places)
        word = "duration" if sheet.keys[places[1]] in DURATIONS else "end"
        raise ambiguity.AmbiguousError.of(
            f"{sheet.origin}: every time ends in :00, as when a spreadsheet has taken minutes and "
            "seconds for hours and minutes.",
            sheet.shown_row(),
            {
                reading: ambiguity.columns((f"start_{unit}", start), (f"{word}_{unit}", other))
                for reading, unit in [("M:SS", "mmss"), ("H:MM:SS", "hhmmss")]
            },
        )


def _refuse_points_for_thousands(sheet: Sheet, cells: set[str]) -> None:
    """Beside 10 and 20, 1.200 is twelve hundred as much of Europe writes it."""
    pointed = {cell for cell in cells if not cell.isdecimal()}
    if not pointed or not cells - pointed - {"0"} or not all(map(_THOUSANDS.fullmatch, pointed)):
        return
    # A program that writes 10 for 10.0 writes no decimal with a 0 at its end.
    if sheet.separator == ";" or any(cell.endswith("0") for cell in pointed):
        raise UserError(
            f"{sheet.origin}: among whole numbers, the point in {min(pointed)!r} could mark "
            "thousands or decimals. Write the times without marks for thousands, and any "
            "decimals to more or fewer than three places."
        )


def _checked(start: float, end: float | None, counts_frames: bool) -> Span:
    if end is not None and (end < start or (end == start and not counts_frames)):
        moment = f"frame {end:g}" if counts_frames else f"{end:g} s"
        raise ValueError(f"the segment ends at {moment}, not after its start.")
    return start, end


def _from_zero(spans: Sequence[Span], paths: Sequence[str]) -> list[Span]:
    """Tells from how rows meet whether a table's end frames are included, and if it counts from 1.

    With 0-49 and 50-99 they are, and with 0-50 and 50-100 they are not.
    """
    starts = collections.defaultdict(set)
    for path, (start, _) in zip(paths, spans, strict=True):
        starts[path].add(start)
    ends = [(p, a, b) for p, (a, b) in zip(paths, spans, strict=True) if b is not None]
    follow = sum(end + 1 in starts[path] for path, _, end in ends)
    touch = sum(end in starts[path] for path, _, end in ends)
    from_one = min((start for _, start, _ in ends), default=0) == 1
    is_included = follow > touch or any(a == b for _, a, b in ends) or (from_one and not touch)
    return [
        (max(start - from_one, 0), None if end is None else end - from_one + is_included)
        for start, end in spans
    ]


def _value(text: str, unit: str, separator: str) -> float:
    """Returns a cell in seconds, or in frames. `unit` is that of a plain number in its column."""
    if not text:
        raise ValueError("a time is missing. Give both, or neither for the whole video.")
    if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"the comma in {text!r} could mark thousands or decimals. Write the time without it."
        )
    if _SECONDS_PER_UNIT.get(unit, 0) < 1 and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(f"{text!r} could have a mark for thousands. Write it without one.")
    if unit == "frames":
        if not _WHOLE_NUMBER.fullmatch(text):
            raise ValueError(f"{text!r} is not the number of a frame.")
        return float(text)
    if unit == "mmss" and (as_typed := _WHOLE_MINUTES.fullmatch(text)):
        text = as_typed[1]
    return round(_seconds(text) * (1 if ":" in text else _SECONDS_PER_UNIT[unit]), 6)


def runs(labels: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Yields each run of frames that have one label, with its first frame and the one after it."""
    start = 0
    for label, run in itertools.groupby(labels):
        stop = start + len(list(run))
        if label:
            yield label, start, stop
        start = stop


def seconds(text: str, where: str) -> float:
    """Returns a time that was typed as seconds, M:SS or H:MM:SS."""
    try:
        return _seconds(text)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None


def _seconds(text: str) -> float:
    if _TIME.fullmatch(text):
        parts = [float(part) for part in text.rstrip(" s").replace(",", ".").split(":")]
        if all(part < 60 for part in parts[1:]):
            return sum(part * 60**power for power, part in enumerate(reversed(parts)))
    raise ValueError(f"{text!r} is not a time, such as 83.5, 1:23.5 or 0:01:23.")
