"""Cutting the lines of a list without a header into cells."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats import class_numbers
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.sheets import Line

_SEPARATORS = "\t;,|"
PROBED_LINES = 50
# The path ends at its extension, so that both it and the label may contain spaces.
_END_OF_PATH = re.compile(r'(\.\w+)"?(\s+|$)')
_ID_AND_NUMBERS = re.compile(r"(.+?)((?:\s+-?\d+)+)")
TIME = re.compile(r"-?\d[\d.:]*|inf")


@dataclasses.dataclass(frozen=True)
class Cells:
    rows: list[Line]
    separator: str  # a space, or what stands between the cells of CSV
    title: Sequence[str] = ()  # the line just above the rows

    def column(self, place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for _, cells in self.rows]

    @property
    def widths(self) -> set[int]:
        return {len(cells) for _, cells in self.rows}


def read(file: LabelFile) -> Cells | None:
    """Returns the cells of each line. Lines above the first video's are titles."""
    probed = [content for _, content in itertools.islice(_lines(file), PROBED_LINES)]
    separator = _separator(probed)
    rows = [(line, _cells(content, separator)) for line, content in _lines(file)]
    first = next(
        (n for n, (_, cells) in enumerate(rows) if any(map(sheets.names_media, cells))), None
    )
    if first is None:
        return _of_ids(file, Cells(rows, separator))
    titles, found = (
        rows[:first],
        Cells(rows[first:], separator, rows[first - 1][1] if first else ()),
    )
    labels = {cells[-1] for _, cells in found.rows} if titles else set()
    mistyped = [(n, c) for n, c in titles if re.search(r"\.[^\W\d]\w*$", c[0]) and c[-1] in labels]
    without_video = ((n, c) for n, c in found.rows if not any(map(sheets.names_media, c)))
    for line, cells in itertools.chain(mistyped, without_video):
        raise UserError(
            f"{file.origin.where(line)}: expected a video's path and a label, "
            f"not {separator.join(cells)!r}."
        )
    return found


def _lines(file: LabelFile) -> Iterator[tuple[int, str]]:
    for line, content in enumerate(map(str.strip, sheets.lines_of(file.text)), 1):
        if content.startswith("#"):
            firsts = (_cells(content, separator)[0] for separator in f"{_SEPARATORS} ")
            if not any(sheets.is_hashed_file(first, file.path.parent) for first in firsts):
                continue
        if content.strip(_SEPARATORS):
            yield line, content


def _separator(lines: Sequence[str]) -> str:
    def count(separator: str) -> tuple[int, int]:
        rows = [_cells(content, separator) for content in lines]
        several = [cells for cells in rows if len(cells) > 1]
        return sum(any(map(sheets.names_media, cells)) for cells in several), len(several)

    # "a.mp4, cat" has a comma and a space, and "a.mp4 cat, black" has them the other way round.
    return (
        max(f"{_SEPARATORS} ", key=count) if any(map(any, map(count, f"{_SEPARATORS} "))) else " "
    )


def _cells(content: str, separator: str) -> list[str]:
    if separator != " ":
        cells = [
            cell.strip()
            for cell in next(csv.reader([content], delimiter=separator, skipinitialspace=True))
        ]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        return cells
    for end in _END_OF_PATH.finditer(content):
        path = content[: end.end(1)].lstrip('"')
        if sheets.names_media(path):
            return [path, *content[end.end() :].strip('"').split()]
    numbered = _ID_AND_NUMBERS.fullmatch(content)
    if numbered and "/" in numbered[1]:  # The path of a folder of frames may have spaces too.
        return [numbered[1], *numbered[2].split()]
    return content.split()


def _of_ids(file: LabelFile, found: Cells) -> Cells | None:
    """Any text has lines that start with a word, so those words must name clips that exist."""
    if not found.rows:
        return None
    ids = found.column(0)
    if file.choice.in_order and "path" not in file.choice.in_order:
        return found
    if are_segments(found) and (file.namesake or len(file.finder.videos) == 1):
        return found
    if file.choice.in_order:
        ids = found.column(file.choice.in_order.index("path"))
    if not file.names_clips(ids):
        return None
    class_numbers.refuse_list_of_classes(file, ids, [" ".join(row[1:]) for _, row in found.rows])
    has_header = len(ids) > 2 and found.separator != " " and not file.names_clips(ids[:1])
    if (
        has_header
        and not re.search(r"\d", ids[0])
        and found.column(1).count(found.column(1)[0]) == 1
    ):
        return Cells(found.rows[1:], found.separator)
    return found


def are_segments(found: Cells) -> bool:
    """Returns whether each line is a start, an end and a name, as in Audacity's labels."""
    return all(
        len(cells) > 2 and all(map(TIME.fullmatch, cells[:2])) and not TIME.fullmatch(cells[2])
        for _, cells in found.rows
    )
