"""Something-Something: the class is a template, and the `label` is a caption that fills it in."""

from vidjax.data.formats import label_table
from vidjax.data.formats.label_file import LabelFile, is_records
from vidjax.data.formats.rows import Row, Table


def read(file: LabelFile) -> Table | None:
    if not is_records(file.json) or not {"id", "template"} <= file.json[0].keys():
        return None
    if file.choice.gives("label"):
        return None
    sheet = file.sheet_of(enumerate(file.json, 1))
    places = [sheet.names.index(name) for name in ("id", "template")]
    rows = list(map(Row, sheet.lines, *map(sheet.column, places)))
    details = ["labels from the field template"]
    table = Table(sheet.origin, rows, "Something-Something's JSON", details, is_partial=True)
    return label_table.with_context(table, sheet, places)
