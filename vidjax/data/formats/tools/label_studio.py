"""Label Studio: JSON, JSON-MIN or CSV, with choices, ratings, or labels along the timeline."""

import collections
import contextlib
import dataclasses
import itertools
import json
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.examples import LeftOut
from vidjax.data.formats import ambiguity, column_names, group_columns, label_table, split_names
from vidjax.data.formats.label_file import LabelFile, cell_text, is_records
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.times import Clock, Span

Value = dict[str, Any]  # one result, such as {"choices": ["walk"]}

_BOOKKEEPING = {
    "id",
    "annotation_id",
    "annotator",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
}
_NAMES = ("choices", "timelinelabels", "labels", "taxonomy", "rating", "number")
_UPLOAD = re.compile(
    r"^(?:.*/)?upload/(?:\d+/)?(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}-|[0-9a-f]{8}-)?"
)
_FRAME_RATE = re.compile(r"""<Video\b[^>]*\bframeRate=["']([\d.]+)["']""", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class _Annotation:
    line: int
    annotator: str
    data: dict[str, Any]  # of its task: the video, and whatever was imported with it
    results: dict[str, list[Value]]  # by the name of the control that gave them
    is_ground_truth: bool = False
    frame_rate: float | None = None  # at which the project counts frames, if the file says


def read(file: LabelFile) -> Table | None:
    annotations = _annotations(file)
    if not annotations:
        return None
    samples = {
        control: labels[0]
        for annotation in reversed(annotations)
        for control, values in annotation.results.items()
        if (labels := [name for value in values for name in _names(value)])
    }
    if not samples:
        raise NoLabelsError(f"{file.origin} has no annotations with labels.")
    controls = file.pick("label", samples, "fields that could hold the labels")
    field = _video_field(file, annotations)
    labelled, unlabelled = collections.defaultdict(list), []
    for annotation in annotations:
        values = [value for control in controls for value in annotation.results.get(control, [])]
        video = cell_text(annotation.data.get(field))
        rows = list(_rows(annotation, _local_name(video), values))
        if rows:
            labelled[video].append((annotation, rows))
        else:
            unlabelled.append(video)
    reason = f"has no label in {file.path.name}"
    left_out = [
        LeftOut(_local_name(video), reason) for video in unlabelled if video not in labelled
    ]
    agreed = [_agreed(file, rivals) for rivals in labelled.values()]
    table = Table(
        file.origin,
        [row for _, rows in agreed for row in rows],
        "a Label Studio export",
        [f"labels from the field {', '.join(controls)}"],
        _clock(file, annotations, controls),
        unused_columns=[control for control in samples if control not in controls],
        left_out=left_out,
        is_one_of_many=True,
    )
    sheet = file.sheet_of(
        (row.line, annotation.data) for annotation, rows in agreed for row in rows
    )
    return label_table.with_context(table, sheet, [sheet.names.index(field)])


def _annotations(file: LabelFile) -> list[_Annotation]:
    header = file.header({"annotationid", "annotator"}.issubset)
    if header is not None:
        sheet = header.sheet({})
        rows = (
            dict(zip(sheet.names, map(_parsed, cells), strict=True))
            for cells in zip(*sheet.cells, strict=True)
        )
        return _flat(file, list(zip(sheet.lines, rows, strict=True)))
    documents = [file.json] if isinstance(file.json, dict) else file.json
    if not is_records(documents):
        return []
    first = documents[0]
    if {"annotation_id", "annotator"} <= {key for document in documents for key in document}:
        return _flat(file, list(enumerate(documents, 1)))
    is_task = isinstance(first.get("data"), dict) and first.keys() & {"annotations", "completions"}
    if is_task or (isinstance(first.get("task"), dict) and first.keys() & {"annotation", "result"}):
        return [
            found for line, document in enumerate(documents, 1) for found in _full(line, document)
        ]
    return []


def _full(line: int, document: dict[str, Any]) -> Iterator[_Annotation]:
    """Reads a task with its annotations, or one annotation with its task."""
    task = document.get("task") or document
    own = (
        task.get("annotations", task.get("completions"))
        if task is document
        else [document.get("annotation", document)]
    )
    project = document.get("project")
    rate = (
        _FRAME_RATE.search(project.get("label_config", "")) if isinstance(project, dict) else None
    )
    for annotation in [a for a in own or [] if not a.get("was_cancelled")] or [{}]:
        results = collections.defaultdict(list)
        for result in annotation.get("result") or []:
            if "from_name" in result:  # A relation between two regions has none.
                results[result["from_name"]].append(result["value"])
        annotator = annotation.get("completed_by")
        annotator = (
            annotator.get("email", annotator.get("id"))
            if isinstance(annotator, dict)
            else annotator
        )
        is_truth = bool(annotation.get("ground_truth"))
        frame_rate = float(rate[1]) if rate else _rate_in(task["data"])
        yield _Annotation(
            line, cell_text(annotator), task["data"], dict(results), is_truth, frame_rate
        )


def _rate_in(data: dict[str, Any]) -> float | None:
    """A project may take its frame rate from each task, as in frameRate="$fps"."""
    rates = [value for key, value in data.items() if sheets.column_key(key) in ("fps", "framerate")]
    return float(rates[0]) if rates and rates[0] else None


def _parsed(cell: str) -> Any:
    if cell.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(cell)
    return sheets.cleaned(cell)


def _flat(file: LabelFile, records: Sequence[tuple[int, dict[str, Any]]]) -> list[_Annotation]:
    """JSON-MIN and CSV have the task's data and the results side by side."""
    names = [
        n
        for n in dict.fromkeys(n for _, record in records for n in record)
        if n not in _BOOKKEEPING
    ]
    controls = [name for name in names if _may_be_control(name, [r.get(name) for _, r in records])]
    evident = [
        name
        for name in controls
        if sheets.column_key(name) in column_names.LABELS
        or any(isinstance(record.get(name), list | dict) for _, record in records)
    ]
    named = set(map(sheets.column_key, file.choice.named("label")))
    controls = [name for name in names if sheets.column_key(name) in named] or evident or controls
    annotations = []
    for line, record in records:
        data = {name: record.get(name) for name in names if name not in controls}
        results = {name: _values(record.get(name)) for name in controls}
        annotator = cell_text(record.get("annotator"))
        annotations.append(_Annotation(line, annotator, data, results, frame_rate=_rate_in(data)))
    return annotations


def _may_be_control(name: str, cells: Sequence[Any]) -> bool:
    key = sheets.column_key(name)
    is_data = key in (*column_names.DESCRIPTIONS, *split_names.COLUMNS, "framerate", "")
    names_videos = any(sheets.names_media(_local_name(cell_text(cell))) for cell in cells)
    return not (is_data or names_videos or group_columns.word_of(key))


def _values(cell: Any) -> list[Value]:
    items = cell if isinstance(cell, list) else [] if cell in (None, "") else [cell]
    return [item if isinstance(item, dict) else {"choices": [item]} for item in items]


def _names(value: Value) -> list[str]:
    found: Any = next((value[key] for key in _NAMES if key in value), [])
    # A taxonomy gives each label as its path from the root.
    items = found if isinstance(found, list) else [found]
    return ["/".join(item) if isinstance(item, list) else cell_text(item) for item in items]


def _video_field(file: LabelFile, annotations: Sequence[_Annotation]) -> str:
    first = annotations[0].data
    local = {name: _local_name(cell_text(cell)) for name, cell in first.items()}
    place = label_table.path_column(file, file.sheet_of([(1, local)]))
    if place is None:
        raise NoLabelsError(f"{file.origin} has labels, but its tasks have no video or picture.")
    return list(first)[place]


def _local_name(address: str) -> str:
    """Returns a video's path as it was before Label Studio stored it under a name of its own."""
    embedded = re.search(r"""\bsrc=["']?([^"'> ]+)""", address)
    address = embedded[1] if embedded else address
    if "local-files/?d=" in address:
        return urllib.parse.unquote(address.partition("?d=")[2])
    is_upload = _UPLOAD.match(address)
    return urllib.parse.unquote(address[is_upload.end() :]) if is_upload else address


def _rows(annotation: _Annotation, video: str, values: Sequence[Value]) -> Iterator[Row]:
    tags = [name for value in values if not _is_timed(value) for name in _names(value)]
    if tags:
        yield Row(annotation.line, video, tags=tuple(sorted(set(tags))))
    for value in filter(_is_timed, values):
        for span, name in itertools.product(_spans(value, annotation.frame_rate), _names(value)):
            yield Row(annotation.line, video, name, span=span)


def _is_timed(value: Value) -> bool:
    return bool(value.keys() & {"ranges", "sequence", "start"})


def _spans(value: Value, frame_rate: float | None) -> list[Span]:
    """Returns seconds, or else frames. Label Studio counts those from 1, and includes the last."""
    if "start" in value:
        return [(round(value["start"], 6), round(value["end"], 6))]
    ranges = (
        [(r["start"], r["end"]) for r in value["ranges"]]
        if "ranges" in value
        else _tracked(value["sequence"])
    )
    rate = frame_rate or 1
    return [(round(max(first - 1, 0) / rate, 6), round(last / rate, 6)) for first, last in ranges]


def _tracked(keyframes: Sequence[Value]) -> list[tuple[int, int]]:
    """Returns the frames from each first keyframe of a box to the last before it is hidden."""
    ranges, first = [], None
    in_order = sorted(keyframes, key=lambda keyframe: keyframe["frame"])
    for keyframe in in_order:
        first = keyframe["frame"] if first is None else first
        if not keyframe.get("enabled", True) or keyframe is in_order[-1]:
            ranges.append((first, keyframe["frame"]))
            first = None
    return ranges


def _clock(file: LabelFile, annotations: Sequence[_Annotation], controls: Sequence[str]) -> Clock:
    clocks = {
        Clock.SECONDS if "start" in value or annotation.frame_rate else Clock.FRAMES
        for annotation in annotations
        for control in controls
        for value in filter(_is_timed, annotation.results.get(control, []))
    }
    if len(clocks) > 1:
        raise UserError(
            f"{file.origin} has labels in seconds and in frames. Name one field in data.columns."
        )
    return clocks.pop() if clocks else Clock.SECONDS


def _agreed(
    file: LabelFile, rivals: Sequence[tuple[_Annotation, list[Row]]]
) -> tuple[_Annotation, list[Row]]:
    """Returns the one of a video's annotations that counts."""
    rivals = [rival for rival in rivals if rival[0].is_ground_truth] or rivals
    preferred = file.choice.named("annotator")
    rivals = next(
        (own for name in preferred if (own := [r for r in rivals if r[0].annotator == name])),
        rivals,
    )
    if len({frozenset((row.labels, row.span) for row in rows) for _, rows in rivals}) == 1:
        return rivals[0]
    said = {
        annotation.annotator: "; ".join(dict.fromkeys(n for row in rows for n in row.labels))
        for annotation, rows in rivals
    }
    if len(said) == 1:
        return rivals[-1]  # One person's later annotation replaces their earlier one.
    row = rivals[0][1][0]
    kept = file.choice.by_name
    raise ambiguity.AmbiguousError.of(
        f"{file.origin.where(row.line)}: the annotators of {row.path} disagree, and no "
        "annotation is marked as the ground truth.",
        ", ".join(f"{name}: {labels}" for name, labels in said.items()),
        {
            f"where they differ, follow {name}": ambiguity.columns(*kept, ("annotator", name))
            for name in said
        },
    )
