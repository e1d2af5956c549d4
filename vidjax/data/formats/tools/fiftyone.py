"""FiftyOne: labels.json of a classification or temporal detection export, or samples.json."""

from collections.abc import Iterator
from typing import Any

from vidjax.base.errors import UserError
from vidjax.data.examples import LeftOut
from vidjax.data.formats import label_table
from vidjax.data.formats.label_file import LabelFile, cell_text, is_records
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named
from vidjax.data.formats.times import Clock

# Each kind of label field, and the key of its list if it has one.
_FIELDS = {
    "Classification": None,
    "Classifications": "classifications",
    "TemporalDetection": None,
    "TemporalDetections": "detections",
    "Regression": None,
}


def read(file: LabelFile) -> Table | None:
    document = file.json if isinstance(file.json, dict) else {}
    if "classes" in document and isinstance(document.get("labels"), dict):
        return _labels(file, document["labels"], document["classes"] or [])
    samples = document.get("samples")
    if is_records(samples) and "filepath" in document["samples"][0]:
        return _samples(file, document["samples"])
    return None


def _labels(file: LabelFile, targets: dict[str, Any], classes: list[str]) -> Table:
    labelled = []
    for number, (name, target) in enumerate(targets.items(), 1):
        items = target if isinstance(target, list) else [] if target is None else [target]
        labels = [item if isinstance(item, dict) else {"label": item} for item in items]
        for label in labels:
            if classes and isinstance(label["label"], int):
                label["label"] = classes[label["label"]]
        labelled.append((number, name, None if target is None else labels))
    return _table(file, labelled, "a FiftyOne export")


def _samples(file: LabelFile, samples: list[dict[str, Any]]) -> Table:
    examples = {
        name: _name(labels[0])
        for sample in reversed(samples)
        for name, field in sample.items()
        if (labels := _labels_in(field))
    }
    if not examples:
        raise NoLabelsError(f"{file.origin} has no classifications or temporal detections.")
    fields = file.pick("label", examples, "fields that could hold the labels")
    labelled = []
    for number, sample in enumerate(samples, 1):
        own = [labels for name in fields if (labels := _labels_in(sample.get(name))) is not None]
        labels = [label for some in own for label in some] if own else None
        labelled.append((number, sample["filepath"], labels))
    table = _table(
        file, labelled, "a FiftyOne data set", f"labels from the field {', '.join(fields)}"
    )
    for row in table.rows:
        splits = set(map(split_named, samples[row.line - 1].get("tags") or [])) - {""}
        row.split = splits.pop() if len(splits) == 1 else ""
    own_fields = {*fields, "filepath", "tags", "metadata", "created_at", "last_modified_at"}
    sheet = file.sheet_of(
        (
            row.line,
            {k: v for k, v in samples[row.line - 1].items() if k not in own_fields and k[0] != "_"},
        )
        for row in table.rows
    )
    return label_table.with_context(table, sheet, ())


def _labels_in(field: Any) -> list[dict[str, Any]] | None:
    if not isinstance(field, dict) or field.get("_cls") not in _FIELDS:
        return None
    key = _FIELDS[field["_cls"]]
    return field.get(key, []) if key else [field]


def _name(label: dict[str, Any]) -> str:
    return cell_text(label.get("label", label.get("value")))


def _table(
    file: LabelFile,
    labelled: list[tuple[int, str, list[dict[str, Any]] | None]],
    kind: str,
    *details: str,
) -> Table:
    every = [label for *_, labels in labelled for label in labels or []]
    if any("bounding_box" in label for label in every):
        raise NoLabelsError(
            f"{file.origin} has boxes around objects, and no labels of whole clips."
        )
    timing = next(
        (
            key
            for key in ("support", "timestamps")
            if every and all(key in label for label in every)
        ),
        None,
    )
    if timing is None and any(label.keys() & {"support", "timestamps"} for label in every):
        raise UserError(
            f"{file.origin} gives times in frames, in seconds or not at all. Use one of them."
        )
    rows = [
        row
        for number, name, labels in labelled
        if labels is not None
        for row in _rows(number, name, labels, timing)
    ]
    left_out = [
        LeftOut(name, f"has no label in {file.path.name}")
        for _, name, labels in labelled
        if labels is None
    ]
    clock = Clock.FRAMES if timing == "support" else Clock.SECONDS
    return Table(file.origin, rows, kind, details, clock, left_out=left_out)


def _rows(
    number: int, name: str, labels: list[dict[str, Any]], timing: str | None
) -> Iterator[Row]:
    if timing is None:
        yield Row(number, name, tags=tuple(map(_name, labels)))
        return
    for label in labels:
        first, last = map(float, label[timing])
        # A support counts frames from 1, and includes its last.
        yield Row(number, name, _name(label), span=(first - (timing == "support"), last))
