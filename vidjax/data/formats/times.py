"""The columns of a table that say where a stretch of a video starts and ends."""

import re

from vidjax.base.errors import UserError
from vidjax.data.sheets import Sheet

Span = tuple[float, float | None]  # in seconds; None is the end of the video
WHOLE: Span = (0.0, None)

_SECONDS_PER_UNIT = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds", "mmss", "hhmmss"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}
_FORMS = "{} {}time time{} {}timestamp {}at {}pos t{} clip{} segment{} event{} action{}".split()
_FRAME_COLUMN = re.compile(
    r"(start|begin|first|from|onset|end|stop|last|to|offset)(ing)?frame(s|no|num|number|idx|index)?"
    r"|frames?(start|begin|from|end|stop|to)"
)
_TIME = re.compile(r"(\d+:)?([0-5]?\d:)?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d\d?)?( ?s)?")


def _names(*words: str) -> dict[str, float]:
    """Returns the names that a column may have, each with the seconds in its unit."""
    return {
        form.format(word) + unit: seconds
        for unit, seconds in _SECONDS_PER_UNIT.items()
        for word in words
        for form in _FORMS
    }


START = _names("start", "begin", "onset") | {"from": 1.0}
END = _names("end", "stop", "offset", "finish") | {"to": 1.0}
DURATION = _names("duration", "length")
_UNITS = START | END | DURATION


def read_spans(sheet: Sheet) -> tuple[list[Span], list[int]]:
    """Returns each row's stretch, or `WHOLE`, and the columns that were used."""
    start = sheet.find(list(START), "start")
    end = sheet.find(list(END), "end")
    duration = sheet.find(list(DURATION), "duration")
    if start is None and duration is not None:
        # Beside an onset, an offset is the end. Beside a duration, it is the start.
        start = sheet.find(["offset"], "start")
        end = None if start is not None else end
    other = duration if end is None else end
    if start is None or other is None:
        _refuse_unusable_columns(sheet, [place for place in (start, end) if place is not None])
        return [WHOLE] * len(sheet.rows), []
    spans = []
    start_unit, other_unit = (_UNITS[sheet.keys[place]] for place in (start, other))
    for (line, _), first, second in zip(
        sheet.rows, sheet.column(start), sheet.column(other), strict=True
    ):
        where = sheet.where(line)
        if not first and not second:
            spans.append(WHOLE)
            continue
        start_time = _time(first, start_unit, sheet.separator, where)
        if second.casefold() in ("inf", "end"):
            spans.append((start_time, None))
            continue
        end_time = _time(second, other_unit, sheet.separator, where)
        if end is None:
            end_time = round(start_time + end_time, 6)
        if end_time <= start_time:
            raise UserError(f"{where}: the segment ends at {end_time:g} s, not after its start.")
        spans.append((start_time, end_time))
    return spans, [start, other]


def _refuse_unusable_columns(sheet: Sheet, unpaired: list[int]) -> None:
    for name, key in zip(sheet.names, sheet.keys, strict=True):
        if _FRAME_COLUMN.fullmatch(key):
            raise UserError(
                f"{sheet.path}: the column {name!r} counts frames. Give start and end in seconds "
                "(the frame's number over the frame rate), or delete it to use whole videos."
            )
    for place in unpaired:
        # On their own, these words are more likely to be about something else.
        if sheet.keys[place] not in ("from", "to", "offset"):
            raise UserError(
                f"{sheet.path}: the column {sheet.names[place]!r} gives only one side of a "
                "stretch. Give both start and end, or delete it to use whole videos."
            )


def _time(text: str, unit: float, separator: str, where: str) -> float:
    """Returns a cell in seconds. `unit` is that of a plain number in its column."""
    if not text:
        raise UserError(f"{where}: a time is missing. Give both, or neither for the whole video.")
    if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UserError(
            f"{where}: the comma in {text!r} could mark thousands or decimals. "
            "Write the time without it."
        )
    time = seconds(text, where)
    return round(time if ":" in text else time * unit, 6)


def seconds(text: str, where: str) -> float:
    """Returns a time that was typed as seconds, M:SS or H:MM:SS."""
    if _TIME.fullmatch(text):
        parts = [float(part) for part in text.rstrip(" s").replace(",", ".").split(":")]
        if all(part < 60 for part in parts[1:]):
            return sum(part * 60**power for power, part in enumerate(reversed(parts)))
    raise UserError(f"{where}: {text!r} is not a time, such as 83.5, 1:23.5 or 0:01:23.")
