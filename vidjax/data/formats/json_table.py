"""JSON that amounts to a table, such as Hugging Face's metadata.jsonl."""

from collections.abc import Iterator, Mapping
from typing import Any

from vidjax.data import sheets
from vidjax.data.formats import class_numbers, column_names, label_table, table_header, times
from vidjax.data.formats.label_file import LabelFile, cell_text, is_records
from vidjax.data.formats.rows import NoLabelsError, Table
from vidjax.data.formats.split_names import split_named

Record = dict[str, Any]

_VALUE = "entry"  # the name of the one thing that an object gives for each clip
_PROBED = 50  # keys, to tell whether they name clips
_PAIRS = ("segment", "timestamps", "timestamp", "interval", "span")  # of a start and an end
_STARTS = {*times.STARTS, *_PAIRS}


def read(file: LabelFile) -> Table | None:
    records = _records(file, file.json) if file.json is not None else []
    if not records:
        _refuse_numbered_classes(file)
        return None
    numbered = enumerate(records, 1)
    sheet = file.sheet_of((number, row) for number, record in numbered for row in _rows(record))
    if (
        label_table.path_column(file, sheet) is None
        and not file.namesake
        and not file.finder.videos
    ):
        return None
    if sheet.keys == ["path", _VALUE]:
        sheet.keys[1] = "label"
    table_header.check_named_columns(file, sheet.names)
    if len(sheet.names) == 1 and not file.namesake:
        raise NoLabelsError(f"{file.origin} names videos, but gives no labels.", sheet.cells[0])
    return label_table.from_sheet(file, sheet, "a table in JSON")


def _refuse_numbered_classes(file: LabelFile) -> None:
    names = file.json if isinstance(file.json, dict) else {}
    for side in zip(*names.items(), strict=True):
        if class_numbers.are_counted(list(map(cell_text, side))):
            raise NoLabelsError(f"{file.origin} numbers {len(names)} classes, and labels no video.")


def _records(file: LabelFile, document: Any) -> list[Record]:
    """Returns an object for each clip, from any of the usual ways to arrange them."""
    if is_records(document):
        return list(document)
    if isinstance(document, list) and _are_clips(file, document):
        return [{"path": path} for path in document]
    if not isinstance(document, dict) or not document:
        return []
    if all(map(split_named, document)):
        parts = ((split, _records(file, part)) for split, part in document.items())
        return [{"split": split} | record for split, records in parts for record in records]
    if _are_clips(file, list(document)):
        return [record for path, about in document.items() for record in _of_clip(path, about)]
    if all(isinstance(paths, list) and _are_clips(file, paths) for paths in document.values()):
        return [{"path": path, "label": name} for name, paths in document.items() for path in paths]
    keys = set(map(sheets.column_key, document))
    is_about_one_clip = file.namesake or any(
        sheets.names_media(cell_text(v)) for v in document.values()
    )
    if is_about_one_clip and (keys & {"label", "labels", "class"} or _timed_list(document)):
        return [document]
    inner = [_records(file, value) for value in document.values() if isinstance(value, list | dict)]
    labelled = [records for records in inner if records and _has_clip_and_label(records[0])]
    return labelled[0] if len(labelled) == 1 else []


def _are_clips(file: LabelFile, names: list[Any]) -> bool:
    probed = names[:_PROBED]
    if not probed or not all(isinstance(name, str) for name in probed):
        return False
    return all(map(sheets.names_media, probed)) or file.names_clips(probed)


def _of_clip(path: str, about: Any) -> list[Record]:
    if is_records(about):
        return [record | {"path": path} for record in about]
    return [about | {"path": path} if isinstance(about, dict) else {"path": path, _VALUE: about}]


def _has_clip_and_label(record: Record) -> bool:
    keys = {sheets.column_key(name) for row in _rows(record) for name in row}
    names_clip = keys & {*column_names.PATHS, *column_names.IDS, *_STARTS}
    return bool(names_clip and keys.intersection(column_names.LABELS))


def _timed_list(record: Mapping[str, Any]) -> str | None:
    """Returns the key of a clip's list of segments."""
    for name, value in record.items():
        if is_records(value) and not _STARTS.isdisjoint(map(sheets.column_key, value[0])):
            return name
    return None


def _rows(record: Record) -> Iterator[Record]:
    """Yields a row for each of a clip's segments, or one for the whole of it."""
    name = _timed_list(record)
    if name is None:
        # A clip whose list of segments is empty has no example.
        if not any(record.get(key) == [] for key in ("segments", "annotations", "events")):
            yield _with_start_and_end(record)
        return
    outer = {key: value for key, value in record.items() if key != name}
    for segment in record[name]:
        own_id = {"id": outer["id"]} if "id" in outer else {}
        yield _with_start_and_end(outer | segment | own_id)


def _with_start_and_end(record: Record) -> Record:
    for name in _PAIRS:
        value = record.get(name)
        if isinstance(value, list) and len(value) == 2:
            others = {key: other for key, other in record.items() if key != name}
            return others | {"start": value[0], "end": value[1]}
    return record
