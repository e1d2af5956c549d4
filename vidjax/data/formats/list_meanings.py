"""What the columns of a list without a header mean, where only one reading fits."""

import contextlib
import itertools
import re
from collections.abc import Sequence

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.formats import ambiguity, lengths
from vidjax.data.formats.column_names import Choice
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.list_cells import PROBED_LINES, TIME, Cells, are_segments
from vidjax.data.formats.split_names import split_named

_MEASURED_CLIPS = 12
_INTEGER = re.compile(r"-?\d+")


def guess(file: LabelFile, found: Cells) -> list[str]:
    """Returns what each column means, where only one reading fits."""
    first, width = found.rows[0][1], max(found.widths)
    with contextlib.suppress(UserError):  # A header may have spaces between its names.
        if len(found.title) == width > 2 and "path" in (named := Choice.of(found.title).in_order):
            return list(named)
    rest_is_a_name = found.separator == " " or width == 3
    if are_segments(found) and rest_is_a_name and not file.names_clips(found.column(0)):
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
    file: LabelFile, found: Cells, path: int, places: Sequence[int]
) -> list[str] | None:
    rows = {
        tuple(cells[place] for place in places if place < len(cells)) for _, cells in found.rows
    }
    if all(_INTEGER.fullmatch(cell) for row in rows for cell in row):
        return _meanings_of_integers(file, found, path, places)
    if len(places) == 1:
        return ["label"]
    if all(len(row) == 3 and all(map(TIME.fullmatch, row[1:])) for row in rows):
        # Vertex AI's order. Whole numbers there could as well be counts, or further labels.
        if any(not _INTEGER.fullmatch(cell) for row in rows for cell in row[1:]):
            return ["label", "startseconds", "endseconds"]
        return None
    if found.separator != " ":
        are_words = not any(TIME.fullmatch(cell) for row in rows for cell in row)
        return ["label"] * len(places) if are_words and file.options.task == "tags" else None
    has_times = any(
        all(map(TIME.fullmatch, pair)) for row in rows for pair in itertools.pairwise(row)
    )
    has_splits = all(len(row) > 1 and (split_named(row[0]) or split_named(row[-1])) for row in rows)
    if has_times or has_splits:
        return None
    if all(len(row) > 1 and TIME.fullmatch(row[0]) for row in rows):
        return ["", "label"] if _counts_frames(file, found, path, places[0]) else None
    return ["label"]  # a name with spaces


def _meanings_of_integers(
    file: LabelFile, found: Cells, path: int, places: Sequence[int]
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


def _counts_frames(file: LabelFile, found: Cells, path: int, place: int) -> bool:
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
    file: LabelFile, found: Cells, known: dict[int, str], places: Sequence[int]
) -> UserError:
    """Offers the readings that the kinds of the values allow."""
    line, cells = max(found.rows[:PROBED_LINES], key=lambda row: len(row[1]))
    places = [place for place in places if place < len(cells)]
    words = [place for place in places if not TIME.fullmatch(cells[place])]
    known = known | {place: "split" for place in words if split_named(cells[place])}
    words = [place for place in words if place not in known]
    settings = {}

    def offer(reading: str, meanings: dict[int, str]) -> None:
        in_order = ((known | meanings).get(place, "-") for place in range(len(cells)))
        settings[reading] = "data.columns=" + ",".join(in_order)

    for label in words[:2] or [places[-1], places[0]]:
        offer(f"the label is {cells[label]}", {label: "label"})
        numbers = [p for p in places if p != label and TIME.fullmatch(cells[p])]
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
