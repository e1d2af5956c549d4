"""COCO's JSON: writing detections, and scoring them against true boxes."""

import collections
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from vidjax.apps.garments import geometry, journal
from vidjax.apps.garments.geometry import Box
from vidjax.apps.garments.watch import Record
from vidjax.base import storage
from vidjax.base.errors import UserError

Truth = dict[int, list[Box]]  # by frame, from 0

THRESHOLD = 0.55  # the paper's
THRESHOLDS = [round(0.05 * n, 2) for n in range(1, 20)]


def write(path: Path, lines: Path, width: int, height: int) -> None:
    """Writes the journal's garments an entry at a time, since an hour has a hundred thousand."""
    images = (
        {"id": r["frame"], "frame": r["frame"], "time": r["time"], "width": width, "height": height}
        | {"file_name": f"frame_{r['frame']:06d}.jpg"}
        for r in journal.read(lines)
    )
    seen = ((r["frame"], one) for r in journal.read(lines) for one in r["garments"])
    annotations = (_annotation(number, *pair) for number, pair in enumerate(seen, 1))
    with storage.atomic(path) as scratch, scratch.open("w") as file:
        file.write('{"info": {}, "categories": [{"id": 1, "name": "garment"}]')
        for key, entries in [("images", images), ("annotations", annotations)]:
            file.write(f',\n"{key}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(one)}" for n, one in enumerate(entries))
            file.write("]")
        file.write("}\n")


def _annotation(number: int, frame: int, seen: Mapping[str, Any]) -> dict[str, Any]:
    left, top, right, bottom = seen["box"]
    size = [round(right - left, 1), round(bottom - top, 1)]
    facts = {
        "id": number,
        "image_id": frame,
        "category_id": 1,
        "track_id": seen["id"],
        "iscrowd": 0,
    }
    return facts | {"bbox": [left, top, *size], "area": round(size[0] * size[1], 1)}


def read_truth(path: Path, frames: int) -> Truth:
    """Returns the boxes of every image that the file lists, but for those of people."""
    try:
        document = storage.read_json(path)
        numbers = {image["id"]: _frame(image) for image in document["images"]}
        people = {c["id"] for c in document.get("categories", []) if c["name"].lower() == "person"}
        truth: Truth = {frame: [] for frame in numbers.values()}
        for one in document["annotations"]:
            left, top, width, height = map(float, one["bbox"])
            box = np.array([left, top, left + width, top + height])
            if not np.isfinite(box).all() or min(width, height) < 0:
                raise UserError(f"{path}: {one['bbox']} is no left, top, width and height.")
            if one.get("category_id") not in people:
                truth[numbers[one["image_id"]]].append(box)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not COCO JSON with images and annotations ({error!r})."
        ) from error
    if not truth or not 0 <= min(truth) <= max(truth) < frames:
        raise UserError(
            f"{path} must list frames of the video, which are numbered 0 to {frames - 1}."
        )
    ((frame, count),) = collections.Counter(numbers.values()).most_common(1)
    if count > 1:
        raise UserError(f'{path}: {count} images seem to be frame {frame}. Give each its "frame".')
    return truth


def _frame(image: Mapping[str, Any]) -> int:
    name = image.get("file_name", "").partition(".rf.")[0]  # Roboflow adds a hash.
    in_name = re.findall(r"\d+", PureWindowsPath(name).stem)
    return int(image.get("frame", in_name[-1] if in_name else image["id"]))


def score(pairs: Iterable[tuple[Record, Sequence[Box]]]) -> dict[str, Any]:
    """Matches boxes one to one in each frame. The mean IoU is over the pairs that overlap."""
    overlaps, found, true = [], 0, 0
    for record, wanted in pairs:
        ious = geometry.iou(np.array([one["box"] for one in record["garments"]]), np.array(wanted))
        overlaps += [value for value in ious[linear_sum_assignment(-ious)].tolist() if value]
        found, true = found + len(record["garments"]), true + len(wanted)
    hits = {level: sum(value >= level for value in overlaps) for level in THRESHOLDS}
    curve = [
        {"iou": level, "precision": count / max(found, 1), "recall": count / max(true, 1)}
        for level, count in hits.items()
    ]
    return curve[THRESHOLDS.index(THRESHOLD)] | {
        "mean_iou": float(np.mean(overlaps or 0)),
        "true_positives": hits[THRESHOLD],
        "false_positives": found - hits[THRESHOLD],
        "false_negatives": true - hits[THRESHOLD],
        "curve": curve,
    }
