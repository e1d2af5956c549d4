"""Lists without a header, as mmaction2, SlowFast, VideoMAE, Jester and UCF101 have them."""

import dataclasses
import itertools
from collections.abc import Iterator

from vidjax.base.errors import UserError
from vidjax.data.formats import label_table, list_cells, list_meanings
from vidjax.data.formats.label_file import JSON_SUFFIXES, LabelFile
from vidjax.data.formats.list_cells import Cells
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named
from vidjax.data.sheets import Line, Sheet

_SHOWN = {"": "-", "startseconds": "start", "endseconds": "end"}


def read(file: LabelFile) -> Table | None:
    found = None if file.suffix in JSON_SUFFIXES else list_cells.read(file)
    if found is None:
        return None
    meanings = list(file.choice.in_order)
    if not meanings or (file.options.scoring and len(meanings) != max(found.widths)):
        meanings = list_meanings.guess(file, found)
    if "label" not in meanings:
        return _labelled_by_folders(file, found, meanings)
    sheet = _sheet(file, found, meanings)
    del found  # A long list would otherwise be in memory three times.
    table = label_table.from_sheet(file, sheet, "a list")
    shown = ", ".join(_SHOWN.get(meaning, meaning) for meaning, _ in itertools.groupby(meanings))
    return dataclasses.replace(table, details=[f"columns {shown}"], has_class_numbers=True)


def _sheet(file: LabelFile, found: Cells, meanings: list[str]) -> Sheet:
    width = len(meanings)
    # Between spaces, a label that comes last may have several words.
    takes_rest = found.separator == " " and meanings.index("label") == width - 1

    def fitted(line: int, cells: list[str]) -> Line:
        if len(cells) > width and not takes_rest:
            raise UserError(
                f"{file.origin.where(line)}: {len(cells)} values, but data.columns gives {width}."
            )
        if len(cells) > width:
            return line, [*cells[: width - 1], " ".join(cells[width - 1 :])]
        return line, cells + [""] * (width - len(cells))

    rows, keys = _one_stretch_a_row(itertools.starmap(fitted, found.rows), meanings)
    sheet = Sheet.of(file.origin, [""] * width, rows, found.separator)
    return dataclasses.replace(sheet, keys=keys)


def _one_stretch_a_row(
    rows: Iterator[Line], meanings: list[str]
) -> tuple[Iterator[Line], list[str]]:
    """A line may have room for several stretches, with -1 in those that it does not use."""
    starts = [place for place, meaning in enumerate(meanings[:-1]) if meaning.startswith("start")]
    later = {place for start in starts[1:] for place in (start, start + 1)}

    def apart() -> Iterator[Line]:
        for line, cells in rows:
            pairs = [cells[start : start + 2] for start in starts]
            used = [pair for pair in pairs if pair[0] not in ("", "-1")]
            others = ["" if place in later else cell for place, cell in enumerate(cells)]
            for pair in used or [["", ""]]:
                yield line, [*others[: starts[0]], *pair, *others[starts[0] + 2 :]]

    keys = ["" if place in later else meaning for place, meaning in enumerate(meanings)]
    is_paired = starts and all(meanings[start + 1].startswith("end") for start in starts)
    return (apart(), keys) if is_paired else (rows, meanings)


def _labelled_by_folders(file: LabelFile, found: Cells, meanings: list[str]) -> Table:
    """UCF101's test lists have no labels, and some lists only count each video's frames."""
    if "path" not in meanings:
        raise UserError("data.columns must say which column is the path, and which the label.")
    splits = (
        found.column(meanings.index("split")) if "split" in meanings else [""] * len(found.rows)
    )
    paths, splits = found.column(meanings.index("path")), list(map(split_named, splits))
    folders = [["", *path.replace("\\", "/").split("/")][-2] for path in paths]
    # In a folder, its splits are applied to whatever gives the labels there.
    if not all(folders) or (any(splits) and file.finder.root):
        counts = ": its numbers are counts of frames" if "" in meanings else ""
        problem = f"{file.origin} names videos, but gives no labels{counts}."
        raise NoLabelsError(problem, paths, splits)
    rows = list(map(Row, (line for line, _ in found.rows), paths, folders, splits))
    unused = [f"column {place + 1}" for place, meaning in enumerate(meanings) if not meaning]
    details = ["labels from the folders in its paths"]
    return Table(file.origin, rows, "a list", details, unused_columns=unused)
