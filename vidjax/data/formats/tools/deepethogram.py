"""A row for every frame of one video, as DeepEthogram saves its labels."""

import itertools
import re

from vidjax.base.errors import UserError
from vidjax.data.formats.column_names import IDS, LABELS, PATHS
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.times import Clock, runs
from vidjax.data.sheets import Sheet
from vidjax.data.tables import Header

_FRAME = {"", "unnamed0", "frame", "frames", "frameid", "frameidx", "frameindex", "framenumber"}
_ON, _OFF = {"1", "1.0"}, {"0", "0.0", "-1", "-1.0", ""}  # -1 marks a frame that nobody has seen
_NUMBER = re.compile(r"\d{1,15}(\.0+)?")
_PROBED_ROWS = 50


def read(file: LabelFile) -> Table | None:
    header = next(filter(_is_above_frames, file.headers), None)
    if header is None or file.choice.in_order:
        return None
    if file.path.stem.endswith("_predictions") and file.finder.root is not None:
        raise NoLabelsError(f"{file.origin} has a model's predictions. To use them, give its path.")
    video, sheet = file.own_video, header.sheet({})
    first_frame = _first_frame(sheet)
    has_names = _has_names(header)
    places = range(1, len(sheet.names))
    columns = [sheet.column(1)] if has_names else [_marked(sheet, place) for place in places]
    rows = [
        Row(sheet.lines[start], video, label, span=(first_frame + start, first_frame + stop))
        for column in columns
        for label, start, stop in runs(column)
    ]
    rows.sort(key=lambda row: row.line)
    kind = "labels by frame" if has_names else "DeepEthogram's labels by frame"
    return Table(sheet.origin, rows, kind, clock=Clock.FRAMES, is_one_of_many=True)


def _has_names(header: Header) -> bool:
    first, *others = header.keys
    return first.startswith("frame") and len(others) == 1 and others[0] in LABELS


def _is_above_frames(header: Header) -> bool:
    first, *others = header.keys
    # A row of units below the header has dashes, and names no behaviour.
    if first not in _FRAME or not any(others) or {*PATHS, *IDS}.intersection(others):
        return False
    probed = [cells for _, cells in itertools.islice(header.below(), _PROBED_ROWS)]
    marks = [cell.strip() in _ON | _OFF for cells in probed for cell in cells[1:]]
    is_numbered = bool(probed) and all(_NUMBER.fullmatch(cells[0].strip()) for cells in probed)
    return is_numbered and (_has_names(header) or sum(marks) > 0.8 * len(marks))


def _first_frame(sheet: Sheet) -> int:
    """Returns the first row's frame, counting from 0, and raises unless the others follow it."""
    numbers = sheet.column(0)
    first = int(float(numbers[0]))
    for expected, (line, number) in enumerate(zip(sheet.lines, numbers, strict=True), first):
        if not _NUMBER.fullmatch(number) or float(number) != expected:
            raise UserError(f"{sheet.where(line)}: expected frame {expected}, not {number!r}.")
    return 0 if first == 1 else first


def _marked(sheet: Sheet, place: int) -> list[str]:
    """Returns the column's name for each frame that it marks, and "" for the others."""
    cells = sheet.column(place)
    for line, cell in zip(sheet.lines, cells, strict=True):
        if cell not in _ON and cell not in _OFF:
            raise UserError(f"{sheet.where(line)}: {sheet.name(place)} is {cell!r}, not 0 or 1.")
    return [sheet.name(place) if cell in _ON else "" for cell in cells]
