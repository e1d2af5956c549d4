"""ELAN: an .eaf file, or its export as tab-delimited text."""

import dataclasses
import itertools
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import PurePosixPath
from xml.etree import ElementTree

from vidjax.base.errors import UserError
from vidjax.data import sheets, tables
from vidjax.data.examples import LeftOut
from vidjax.data.formats import column_names, group_columns, label_table, split_names, times
from vidjax.data.formats.label_file import JSON_SUFFIXES, LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table

_BEGIN = {"begintimemsec", "begintimessmsec", "begintimehhmmssms"}
_TIME = re.compile(r"\d+:\d\d:\d\d\.\d{3}|\d+\.\d{1,3}|\d+")
_NOT_TIERS = {
    *times.STARTS,
    *times.ENDS,
    *times.DURATIONS,
    *column_names.PATHS,
    *split_names.COLUMNS,
    "",
}

Tiers = dict[str, list[Row]]


def read(file: LabelFile) -> Table | None:
    if file.suffix == ".eaf":
        return _document(file)
    header = file.header(_BEGIN.intersection)
    if header is not None:
        return _tiers_as_columns(file, header)
    return None if file.suffix in JSON_SUFFIXES else _annotations_as_rows(file)


def _table(file: LabelFile, tiers: Tiers, kind: str, left_out: Sequence[LeftOut] = ()) -> Table:
    """An annotation without text takes the name of its tier, if none in that tier has any."""
    for name, rows in tiers.items():
        if not any(row.label for row in rows):
            tiers[name] = [dataclasses.replace(row, label=name) for row in rows]
    filled = {name: [row for row in rows if row.label] for name, rows in tiers.items()}
    samples = {name: rows[0].label for name, rows in filled.items() if rows}
    if not samples:
        raise NoLabelsError(f"{file.origin} has no annotations.")
    are_classes = all(row.label == name for name, rows in filled.items() for row in rows)
    if are_classes and not file.choice.named("label"):
        picked = list(samples)
    else:
        # A tier that is named may well be empty in some of the files.
        named = dict.fromkeys(filled, "") if file.choice.named("label") else {}
        picked = file.pick("label", named | samples, "tiers that could hold the labels")
    return Table(
        file.origin,
        [row for name in picked for row in filled[name]],
        kind,
        [] if are_classes else [f"labels from the tier {', '.join(picked)}"],
        unused_columns=[name for name in samples if name not in picked],
        left_out=left_out,
        is_one_of_many=True,
    )


def _document(file: LabelFile) -> Table:
    try:
        root = ElementTree.fromstring(file.text)
    except ElementTree.ParseError as error:
        raise UserError(f"{file.path} is not valid XML: {error}.") from error
    video, origin = _video(file, root)
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    annotations = {node.get("ANNOTATION_ID"): node for node in root.iterfind("TIER/ANNOTATION/*")}
    numbers = itertools.count(1)
    source = sheets.Origin(file.path, unit="annotation")
    tiers: Tiers = {}
    left_out = []
    for tier in root.iter("TIER"):
        rows = tiers.setdefault(tier.attrib["TIER_ID"], [])
        for node in tier.iterfind("ANNOTATION/*"):
            number, aligned = next(numbers), node
            for _ in annotations:  # One on a dependent tier has the times of its parent.
                if "ANNOTATION_REF" not in aligned.attrib:
                    break
                aligned = annotations[aligned.get("ANNOTATION_REF")]
            begin, end = (slots.get(aligned.get(f"TIME_SLOT_REF{side}")) for side in (1, 2))
            if begin is None or end is None:
                left_out.append(LeftOut(source.where(number), "is not aligned with the video"))
                continue
            span = (int(begin) + origin) / 1000, (int(end) + origin) / 1000
            label = " ".join((node.findtext("ANNOTATION_VALUE") or "").split())
            rows.append(Row(number, video, label, span=span))
    return dataclasses.replace(_table(file, tiers, "an ELAN document", left_out), origin=source)


def _video(file: LabelFile, root: ElementTree.Element) -> tuple[str, int]:
    """Returns the first linked video, and the millisecond in it at which ELAN's clock starts."""
    for media in root.iter("MEDIA_DESCRIPTOR"):
        relative = urllib.parse.unquote(media.get("RELATIVE_MEDIA_URL", "")).removeprefix("file:")
        absolute = urllib.parse.unquote(media.get("MEDIA_URL", "")).removeprefix("file://")
        paths = [path for path in (relative, absolute) if sheets.names_media(path)]
        if paths:
            found = next((path for path in paths if file.names_clips([path])), None)
            return found or file.namesake or paths[-1], int(media.get("TIME_ORIGIN", 0))
    return file.own_video, 0


def _video_of_document(name: str) -> str:
    """An export of several documents names each one's .eaf file, which has its video's name."""
    path = PurePosixPath(name.replace("\\", "/"))
    return path.stem if path.suffix.lower() == ".eaf" else name


def _tiers_as_columns(file: LabelFile, header: tables.Header) -> Table:
    sheet = file.with_meanings(header.sheet({}))
    place = sheet.find(["path", "file", "filename", *column_names.PATHS], "path")
    videos = (
        [file.own_video] * len(sheet)
        if place is None
        else list(map(_video_of_document, sheet.column(place)))
    )
    found = times.read(sheet, videos)
    tier_places = [
        p
        for p, key in enumerate(header.keys)
        if p != place and key not in _NOT_TIERS and not group_columns.word_of(sheet.keys[p])
    ]
    rows = list(zip(sheet.lines, videos, found.spans, strict=True))
    tiers = {
        sheet.name(p): [
            Row(line, video, " ".join(cell.split()), span=span)
            for (line, video, span), cell in zip(rows, sheet.cells[p], strict=True)
            if cell.strip()
        ]
        for p in tier_places
    }
    table = _table(file, tiers, "an ELAN export")
    numbers = {line: number for number, line in enumerate(sheet.lines)}
    timing = [p for p, key in enumerate(header.keys) if key in _NOT_TIERS]
    own_rows = sheet.only([numbers[row.line] for row in table.rows])
    return label_table.with_context(
        table, own_rows, [*tier_places, *timing, *([] if place is None else [place])]
    )


def _annotations_as_rows(file: LabelFile) -> Table | None:
    """Reads lines of a tier, a participant, times in one or more forms, the text, and any file."""
    tiers: Tiers = {}
    for line, text in enumerate(sheets.lines_of(file.text), 1):
        tier, *cells = text.rstrip("\n").split("\t")
        if not text.strip() or text.startswith(('"#', "#")):
            continue
        if cells and not _TIME.fullmatch(cells[0]):
            cells = cells[1:]  # the participant
        parsed = _span(cells)
        if parsed is None or sheets.names_media(tier):
            if not tiers:
                return None
            raise UserError(f"{file.origin.where(line)}: expected a tier, times and a label.")
        span, (label, *others) = parsed[0], [*cells[parsed[1] :], ""]
        document = next((cell for cell in others if cell.lower().endswith(".eaf")), None)
        if not tiers and (_TIME.fullmatch(tier) or file.names_clips([tier])):
            return None  # a list whose lines start with a video's id
        video = _video_of_document(document) if document else file.own_video
        tiers.setdefault(tier, []).append(Row(line, video, label.strip(), span=span))
    return _table(file, tiers, "an ELAN export") if tiers else None


def _span(cells: Sequence[str]) -> tuple[times.Span, int] | None:
    """Returns the span at the start of some cells, and how many cells it takes.

    ELAN writes the begin, the end and perhaps the duration, each in the same one to three forms.
    """
    texts = list(itertools.takewhile(_TIME.fullmatch, cells[:-1]))
    values = [int(text) / 1000 if text.isdecimal() else times.seconds(text, "") for text in texts]
    forms = len(list(itertools.takewhile(lambda value: abs(value - values[0]) < 0.002, values)))
    if not values or len(values) < 2 * forms or values[forms] <= values[0]:
        return None
    begin, end = values[0], values[forms]
    has_duration = len(values) >= 3 * forms and abs(end - begin - values[2 * forms]) < 0.002
    # Two whole numbers alone need not be ELAN's milliseconds.
    if not has_duration and all(map(str.isdecimal, texts)):
        return None
    return (round(begin, 6), round(end, 6)), (3 if has_duration else 2) * forms
