"""A row for every frame of one video, as DeepEthogram saves its labels."""

import itertools
from collections.abc import Iterator, Sequence

from vidjax.base.errors import UserError
from vidjax.data.formats.column_names import IDS, LABELS, PATHS
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.times import Clock
from vidjax.data.sheets import Sheet

_FRAME = {"", "unnamed0", "frame", "frames", "frameid", "frameidx", "frameindex", "framenumber"}
_ON, _OFF = {"1", "1.0"}, {"0", "0.0", "-1", "-1.0", ""}  # -1 marks a frame that nobody has seen
_PROBED_ROWS = 50


def read(file: LabelFile) -> Table | None:
    if not file.headers or file.choice.in_order:
        return None
    header = next((h for h in file.headers if not h.titles and len(h.names) > 1), None)
    if header is None or header.keys[0] not in _FRAME or {*PATHS, *IDS} & set(header.keys):
        return None
    probed = [cells for _, cells in itertools.islice(header.below(), _PROBED_ROWS)]
    has_marks = all(cell.strip() in _ON | _OFF for cells in probed for cell in cells[1:])
    has_names = (
        header.keys[0].startswith("frame") and len(header.keys) == 2 and header.keys[1] in LABELS
    )
    if not (
        probed
        and all(cells[0].strip().isdecimal() for cells in probed)
        and (has_marks or has_names)
    ):
        return None
    if file.path.stem.endswith("_predictions") and file.finder.root is not None:
        raise NoLabelsError(f"{file.origin} has a model's predictions. To use them, give its path.")
    video, sheet = file.own_video, header.sheet({})
    first_frame = _first_frame(sheet)
    columns = (
        [sheet.column(1)] if has_names else [_marked(sheet, p) for p in range(1, len(sheet.names))]
    )
    rows = [
        Row(sheet.lines[start], video, label, span=(first_frame + start, first_frame + stop))
        for column in columns
        for label, start, stop in _runs(column)
    ]
    rows.sort(key=lambda row: row.line)
    kind = "labels by frame" if has_names else "DeepEthogram's labels by frame"
    return Table(sheet.origin, rows, kind, clock=Clock.FRAMES, is_one_of_many=True)


def _first_frame(sheet: Sheet) -> int:
    """Returns the first row's frame, counting from 0, and raises unless the others follow it."""
    numbers = sheet.column(0)
    first = int(numbers[0])
    for expected, (line, number) in enumerate(zip(sheet.lines, numbers, strict=True), first):
        if not number.isdecimal() or int(number) != expected:
            raise UserError(f"{sheet.where(line)}: expected frame {expected}, not {number!r}.")
    return 0 if first == 1 else first


def _marked(sheet: Sheet, place: int) -> list[str]:
    """Returns the column's name for each frame that it marks, and "" for the others."""
    cells = sheet.column(place)
    for line, cell in zip(sheet.lines, cells, strict=True):
        if cell not in _ON and cell not in _OFF:
            raise UserError(f"{sheet.where(line)}: {sheet.name(place)} is {cell!r}, not 0 or 1.")
    return [sheet.name(place) if cell in _ON else "" for cell in cells]


def _runs(labels: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    start = 0
    for label, run in itertools.groupby(labels):
        stop = start + len(list(run))
        if label:
            yield label, start, stop
        start = stop
