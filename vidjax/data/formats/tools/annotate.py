"""The segments.csv that `vidjax annotate` and `vidjax summarize` write, once it is corrected."""

import dataclasses
import re

from vidjax.data.examples import LeftOut
from vidjax.data.formats import label_table
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import Table
from vidjax.data.formats.times import Clock

_UNKNOWN = "unknown"
_DEFUSED = re.compile(r"^'(?=\s*[=+\-@])")  # The quote keeps a spreadsheet from running a formula.


def read(file: LabelFile) -> Table | None:
    header = file.header({"start", "end", "label", "confidence", "track"}.issubset)
    if header is None:
        return None
    sheet = file.with_meanings(header.sheet({"label": ["label"], "track": ["track"]}))
    labels = [_DEFUSED.sub("", label) for label in sheet.column(sheet.places["label"])]
    tracks = sheet.column(sheet.places["track"])
    samples = {
        track: label for track, label in zip(tracks[::-1], labels[::-1], strict=True) if track
    }
    picked = file.pick(
        "track", dict(sorted(samples.items())), "tracks, from runs with other classes"
    )
    # A row that was added by hand may have no track.
    numbers = [number for number, track in enumerate(tracks) if track in ("", *picked)]
    left_out = [
        LeftOut(sheet.where(sheet.lines[number]), f"is still labelled {_UNKNOWN}")
        for number in numbers
        if labels[number] == _UNKNOWN
    ]
    sheet.cells[sheet.places["label"]] = labels
    known = sheet.only([number for number in numbers if labels[number] != _UNKNOWN])
    table = label_table.from_sheet(file, known, "vidjax's segments")
    return dataclasses.replace(
        table, clock=Clock.SECONDS, details=(), left_out=left_out, is_one_of_many=True
    )
