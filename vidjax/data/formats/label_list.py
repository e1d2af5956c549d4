"""Lists without a header, as mmaction2, SlowFast, VideoMAE, Jester and UCF101 have them."""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats import ambiguity, class_numbers, label_table, lengths
from vidjax.data.formats.column_names import Choice
from vidjax.data.formats.label_file import JSON_SUFFIXES, LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named
from vidjax.data.sheets import Line, Sheet

_SEPARATORS = "\t;,|"
_PROBED_LINES, _MEASURED_CLIPS = 50, 12
# The path ends at its extension, so that both it and the label may contain spaces.
_END_OF_PATH = re.compile(r'(\.\w+)"?(\s+|$)')
_ID_AND_NUMBERS = re.compile(r"(.+?)((?:\s+-?\d+)+)")
_SHOWN = {"": "-", "startseconds": "start", "endseconds": "end"}
_INTEGER = re.compile(r"-?\d+")
_TIME = re.compile(r"-?\d[\d.:]*|inf")


@dataclasses.dataclass(frozen=True)
class _List:
    rows: list[Line]
    separator: str  # a space, or what stands between the cells of CSV
    title: Sequence[str] = ()  # the line just above the rows

    def column(self, place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for _, cells in self.rows]

    @property
    def widths(self) -> set[int]:
        return {len(cells) for _, cells in self.rows}


def read(file: LabelFile) -> Table | None:
    found = None if file.suffix in JSON_SUFFIXES else _cut(file)
    if found is None:
        return None
    meanings = list(file.choice.in_order)
    if not meanings or (file.options.scoring and len(meanings) != max(found.widths)):
        meanings = _meanings(file, found)
    if "label" not in meanings:
        return _labelled_by_folders(file, found, meanings)
    sheet = _sheet(file, found, meanings)
    del found  # A long list would otherwise be in memory three times.
    table = label_table.from_sheet(file, sheet, "a list")
    shown = ", ".join(_SHOWN.get(meaning, meaning) for meaning, _ in itertools.groupby(meanings))
    return dataclasses.replace(table, details=[f"columns {shown}"], has_class_numbers=True)


def _cut(file: LabelFile) -> _List | None:
    """Returns the cells of each line. Lines above the first video's are titles."""
    probed = [content for _, content in itertools.islice(_lines(file), _PROBED_LINES)]
    separator = _separator(probed)
    rows = [(line, _cells(content, separator)) for line, content in _lines(file)]
    first = next(
        (n for n, (_, cells) in enumerate(rows) if any(map(sheets.names_media, cells))), None
    )
    if first is None:
        return _of_ids(file, _List(rows, separator))
    titles, found = (
        rows[:first],
        _List(rows[first:], separator, rows[first - 1][1] if first else ()),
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


def _of_ids(file: LabelFile, found: _List) -> _List | None:
    """Any text has lines that start with a word, so those words must name clips that exist."""
    if not found.rows:
        return None
    ids = found.column(0)
    if file.choice.in_order and "path" not in file.choice.in_order:
        return found
    if _are_segments(found) and (file.namesake or len(file.finder.videos) == 1):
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
        return _List(found.rows[1:], found.separator)
    return found


def _are_segments(found: _List) -> bool:
    """Returns whether each line is a start, an end and a name, as in Audacity's labels."""
    return all(
        len(cells) > 2 and all(map(_TIME.fullmatch, cells[:2])) and not _TIME.fullmatch(cells[2])
        for _, cells in found.rows
    )


def _meanings(file: LabelFile, found: _List) -> list[str]:
    """Returns what each column means, where only one reading fits."""
    first, width = found.rows[0][1], max(found.widths)
    with contextlib.suppress(UserError):  # A header may have spaces between its names.
        if len(found.title) == width > 2 and "path" in (named := Choice.of(found.title).in_order):
            return list(named)
    rest_is_a_name = found.separator == " " or width == 3
    if _are_segments(found) and rest_is_a_name and not file.names_clips(found.column(0)):
        return ["start", "end", "label"]
    path = next((place for place, cell in enumerate(first) if sheets.names_media(cell)), 0)
    meanings = {path: "path"}
    for place, cell in enumerate(first if found.separator != " " or width == 2 else ()):
        splits = set(map(split_named, set(found.column(place)))) if split_named(cell) else {""}
        # Beside the path alone, one such word may be a class.
        if "" not in splits and (width > 2 or len(splits) > 1):
            meanings[place] = "split"
    places = [place for place in range(width) if place not in meanings]
    rest = _meanings_of_values(file, found, path, places) if places else []
    if rest is None:
        raise _unknown_columns(file, found, meanings, places)
    meanings |= zip(places, rest, strict=False)
    return [meanings[place] for place in sorted(meanings)]


def _meanings_of_values(
    file: LabelFile, found: _List, path: int, places: Sequence[int]
) -> list[str] | None:
    rows = {
        tuple(cells[place] for place in places if place < len(cells)) for _, cells in found.rows
    }
    if all(_INTEGER.fullmatch(cell) for row in rows for cell in row):
        return _meanings_of_integers(file, found, path, places)
    if len(places) == 1:
        return ["label"]
    if all(len(row) == 3 and all(map(_TIME.fullmatch, row[1:])) for row in rows):
        # Vertex AI's order. Whole numbers there could as well be counts, or further labels.
        if any(not _INTEGER.fullmatch(cell) for row in rows for cell in row[1:]):
            return ["label", "startseconds", "endseconds"]
        return None
    if found.separator != " ":
        are_words = not any(_TIME.fullmatch(cell) for row in rows for cell in row)
        return ["label"] * len(places) if are_words and file.options.task == "tags" else None
    has_times = any(
        all(map(_TIME.fullmatch, pair)) for row in rows for pair in itertools.pairwise(row)
    )
    has_splits = all(len(row) > 1 and (split_named(row[0]) or split_named(row[-1])) for row in rows)
    if has_times or has_splits:
        return None
    if all(len(row) > 1 and _TIME.fullmatch(row[0]) for row in rows):
        return ["", "label"] if _counts_frames(file, found, path, places[0]) else None
    return ["label"]  # a name with spaces


def _meanings_of_integers(
    file: LabelFile, found: _List, path: int, places: Sequence[int]
) -> list[str] | None:
    has_counts = _counts_frames(file, found, path, places[0])
    if has_counts and (len(places) > 1 or file.options.task != "number"):
        return ["", *["label"] * (len(places) - 1)]
    if len(places) == 1:
        return ["label"]
    if len(places) == 3 and set(found.column(places[0])) <= {"0", "1"}:
        # VideoMAE V2 gives the number of the first frame, and then their count or -1.
        is_whole = set(found.column(places[1])) == {"-1"}
        if is_whole or _counts_frames(file, found, path, places[1]):
            return ["", "", "label"]
    are_videos = sheets.names_media(found.rows[0][1][path])
    varies = len(found.widths) > 1 and min(found.widths) == places[0] + 1
    return (
        ["label"] * len(places) if are_videos and (varies or file.options.task == "tags") else None
    )


def _counts_frames(file: LabelFile, found: _List, path: int, place: int) -> bool:
    """Returns whether a column has the number of frames in each clip, as a sample of them shows."""
    rows = [cells for _, cells in found.rows[:: len(found.rows) // _MEASURED_CLIPS + 1]]
    numbers = found.column(place)
    if not all(map(str.isdecimal, set(numbers))) or min(map(int, set(numbers))) < 2:
        return False
    names = [cells[path].replace("\\", "/") for cells in rows]
    search, matches = file.search(names), []
    for name, cells in zip(names, rows, strict=True):
        count = next(map(lengths.frame_count, search(name)), None)
        if count:
            matches.append(abs(int(cells[place]) - count) <= 1 + 0.02 * count)
    return bool(matches) and sum(matches) >= 0.8 * len(matches)


def _unknown_columns(
    file: LabelFile, found: _List, known: dict[int, str], places: Sequence[int]
) -> UserError:
    """Offers the readings that the kinds of the values allow."""
    line, cells = max(found.rows[:_PROBED_LINES], key=lambda row: len(row[1]))
    places = [place for place in places if place < len(cells)]
    words = [place for place in places if not _TIME.fullmatch(cells[place])]
    known = known | {place: "split" for place in words if split_named(cells[place])}
    words = [place for place in words if place not in known]
    settings = {}

    def offer(reading: str, meanings: dict[int, str]) -> None:
        in_order = ((known | meanings).get(place, "-") for place in range(len(cells)))
        settings[reading] = "data.columns=" + ",".join(in_order)

    for label in words[:2] or [places[-1], places[0]]:
        offer(f"the label is {cells[label]}", {label: "label"})
        numbers = [p for p in places if p != label and _TIME.fullmatch(cells[p])]
        pairs = [(a, b) for a, b in itertools.pairwise(numbers) if b == a + 1][::2]
        for unit in ("seconds", "frame") if pairs else ():
            sides = {
                p: f"{side}_{unit}"
                for pair in pairs
                for p, side in zip(pair, ("start", "end"), strict=True)
            }
            start, end = (cells[place] for place in pairs[0])
            stretch = f"frame {start} to {end}" if unit == "frame" else f"{start} s to {end} s"
            offer(f"the label is {cells[label]}, from {stretch}", {label: "label"} | sides)
    if len(places) > 1 and len(words) in (0, len(places)):
        offer("each value is a tag", dict.fromkeys(places, "label"))
    return ambiguity.AmbiguousError.of(
        f"{file.origin.where(line)}: several values follow the path, and nothing says what they "
        "are. Add a header, or give the meaning of each column in data.columns.",
        found.separator.join(cells),
        settings,
    )


def _sheet(file: LabelFile, found: _List, meanings: list[str]) -> Sheet:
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


def _labelled_by_folders(file: LabelFile, found: _List, meanings: list[str]) -> Table:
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
