"""ActivityNet's JSON, in which THUMOS, HACS and Kinetics are published too."""

from typing import Any

from vidjax.data.examples import LeftOut
from vidjax.data.formats.datasets import kinetics
from vidjax.data.formats.label_file import LabelFile, cell_text
from vidjax.data.formats.rows import NoLabelsError, Row, Table
from vidjax.data.formats.split_names import split_named


def read(file: LabelFile) -> Table | None:
    videos = file.json.get("database", file.json) if isinstance(file.json, dict) else None
    if not isinstance(videos, dict) or not any(map(_has_segments, videos.values())):
        return None
    search = file.search([*videos, *(f"v_{name}" for name in videos)])
    rows, clips, left_out = [], [], []
    for number, (name, video) in enumerate(videos.items(), 1):
        # The downloaded files have v_ before their ids.
        path = f"v_{name}" if not search(name) and search(f"v_{name}") else name
        split = split_named(video.get("subset", ""))
        annotations: Any = video.get("annotations") or []
        is_one_clip = isinstance(annotations, dict)  # as in Kinetics
        for annotation in [annotations] if is_one_clip else annotations:
            start, end = map(float, annotation["segment"])
            if not is_one_clip:
                end = min(end, float(video.get("duration", video.get("duration_second", end))))
            row = Row(number, path, cell_text(annotation["label"]), split, (max(start, 0.0), end))
            if end <= row.span[0]:
                left_out.append(LeftOut(file.origin.where(number), "has a segment of no length"))
            elif row.label:
                rows.append(row)
                clips += [row] if is_one_clip else []
    if not rows:
        raise NoLabelsError(f"{file.origin} names videos, but gives no labels.")
    kinetics.name_clips(file, clips)
    return Table(file.origin, rows, "ActivityNet's JSON", left_out=left_out, is_partial=True)


def _has_segments(video: object) -> bool:
    annotations = video.get("annotations") if isinstance(video, dict) else None
    first = annotations[0] if isinstance(annotations, list) and annotations else annotations
    return isinstance(first, dict) and {"segment", "label"} <= first.keys()
