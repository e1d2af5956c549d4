"""Charades: a row for each video, with all of its segments in one cell."""

import itertools
import re

from vidjax.base.errors import UserError
from vidjax.data.examples import LeftOut
from vidjax.data.formats import label_table, times
from vidjax.data.formats.column_names import IDS, PATHS
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import Row, Table

_ACTION = re.compile(r"\s*(\S.*?) (\d+(?:\.\d+)?) (\d+(?:\.\d+)?)\s*")
_PROBED_ROWS = 50


def read(file: LabelFile) -> Table | None:
    header = file.header(lambda keys: "actions" in keys and keys & {*PATHS, *IDS})
    if header is None or file.choice.gives("label"):
        return None
    place = header.keys.index("actions")
    probed = [
        cells[place]
        for _, cells in itertools.islice(header.below(), _PROBED_ROWS)
        if len(cells) > place
    ]
    if not any(_ACTION.fullmatch(cell.partition(";")[0]) for cell in probed):
        return None
    sheet = file.with_meanings(header.sheet({"id": [*PATHS, *IDS], "actions": ["actions"]}))
    length = sheet.find(["length", "duration"], "length")
    names = sheet.column(sheet.places["id"])
    rows, numbers, left_out = [], [], []
    for number, (line, cell) in enumerate(zip(sheet.lines, sheet.column(place), strict=True)):
        where = sheet.where(line)
        for action in filter(str.strip, cell.split(";")):
            match = _ACTION.fullmatch(action)
            if not match:
                raise UserError(f"{where}: {action!r} is not a class, a start and an end.")
            start, end = float(match[2]), float(match[3])
            # Many published segments run on for a second or two after their video.
            if length is not None and sheet.cells[length][number].strip():
                end = min(end, times.seconds(sheet.cells[length][number].strip(), where))
            if end <= start:
                left_out.append(LeftOut(where, f"has a segment of no length: {action}"))
                continue
            rows.append(Row(line, names[number], match[1], span=(start, end)))
            numbers.append(number)
    table = Table(sheet.origin, rows, "a Charades table", left_out=left_out, is_partial=True)
    used = [*sheet.places.values(), *([] if length is None else [length])]
    return label_table.with_context(table, sheet.only(numbers), used)
