"""Kinetics: a YouTube id, and the times at which the clip was cut from that video."""

from vidjax.data import tables
from vidjax.data.formats import label_table, times
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import NoLabelsError, Row, Table

_COLUMNS: tables.Columns = {"id": ["youtubeid"], "start": ["timestart"], "end": ["timeend"]}


def read(file: LabelFile) -> Table | None:
    header = file.header(lambda keys: {"youtubeid", "timestart", "timeend"} <= keys)
    if header is None:
        return None
    if "label" not in header.keys:
        raise NoLabelsError(f"{file.origin} names clips of Kinetics, but gives no labels.")
    sheet = header.sheet({**_COLUMNS, "label": ["label"]})
    ids, labels = (sheet.column(sheet.places[kind]) for kind in ("id", "label"))
    spans = times.read(sheet, ids).spans
    rows = [
        Row(n, name, label, span=s)
        for n, name, label, s in zip(sheet.lines, ids, labels, spans, strict=True)
    ]
    name_clips(file, rows)
    table = Table(sheet.origin, rows, "a Kinetics table", is_partial=True)
    return label_table.with_context(table, sheet, sheet.places.values())


def name_clips(file: LabelFile, rows: list[Row]) -> None:
    """Points each row at the clip that has its times in its name, as ID_000010_000020.mp4 does.

    A file that has only the id for its name may be the whole video, so its row keeps the times.
    """
    cut_names = [f"{row.path}_{row.span[0]:06.0f}_{row.span[1] or 0:06.0f}" for row in rows]
    find_cut, find_whole = file.search(cut_names), file.search([row.path for row in rows])
    for row, cut_name in zip(rows, cut_names, strict=True):
        unpadded = f"{row.path}_{row.span[0]:.0f}_{row.span[1] or 0:.0f}"
        if find_cut(cut_name) or not find_whole(row.path):
            is_unpadded = not find_cut(cut_name) and find_cut(unpadded)
            row.path, row.span = unpadded if is_unpadded else cut_name, times.WHOLE
