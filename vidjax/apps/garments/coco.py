"""COCO's JSON: writing detections, and scoring them against true boxes."""

import collections
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy.optimize import linear_sum_assignment

from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Box
from vidjax.apps.garments.journal import Journal
from vidjax.apps.garments.watch import Record
from vidjax.base import storage
from vidjax.base.errors import UserError


class TrueBoxes(NamedTuple):
    garments: list[Box]
    crowds: list[Box]  # regions such as a full rack, in which detections count for nothing


Truth = dict[int, TrueBoxes]  # by frame, from 0

THRESHOLD = 0.55  # the paper's
THRESHOLDS = [round(0.05 * n, 2) for n in range(1, 20)]


def write(path: Path, found: Journal, width: int, height: int) -> None:
    """Writes the journal's garments an entry at a time, since an hour has a hundred thousand."""
    images = (_image(record, width, height) for record in found.records())
    sightings = (
        (record["frame"], seen) for record in found.records() for seen in record["garments"]
    )
    annotations = (
        _annotation(number, frame, seen) | {"kind": found.garments[seen["id"]].kind}
        for number, (frame, seen) in enumerate(sightings, 1)
    )
    with path.open("w", encoding="utf-8") as file:
        file.write('{"info": {}, "categories": [{"id": 1, "name": "garment"}]')
        for key, entries in [("images", images), ("annotations", annotations)]:
            file.write(f',\n"{key}": [')
            separator = "\n"
            for entry in entries:
                file.write(separator + json.dumps(entry))
                separator = ",\n"
            file.write("]")
        file.write("}\n")


def _image(record: Record, width: int, height: int) -> dict[str, Any]:
    return {
        "id": record["frame"],
        "frame": record["frame"],
        "time": record["time"],
        "width": width,
        "height": height,
        "file_name": f"frame_{record['frame']:06d}.jpg",
    }


def _annotation(number: int, frame: int, seen: Mapping[str, Any]) -> dict[str, Any]:
    left, top, right, bottom = seen["box"]
    width, height = round(right - left, 1), round(bottom - top, 1)
    return {
        "id": number,
        "image_id": frame,
        "category_id": 1,
        "track_id": seen["id"],
        "iscrowd": 0,
        "bbox": [left, top, width, height],
        "area": round(width * height, 1),
        "score": seen["score"],
    }


def read_truth(path: Path, frames: int) -> Truth:
    """Returns the boxes of every image that the file lists, but for those of people."""
    try:
        document = storage.read_json(path)
        numbers = {image["id"]: _frame(image) for image in document["images"]}
        people = {c["id"] for c in document.get("categories", []) if c["name"].lower() == "person"}
        truth: Truth = {frame: TrueBoxes([], []) for frame in numbers.values()}
        for one in document["annotations"]:
            left, top, width, height = map(float, one["bbox"])
            box = np.array([left, top, left + width, top + height])
            if not np.isfinite(box).all() or min(width, height) < 0:
                raise UserError(f"{path}: {one['bbox']} is no left, top, width and height.")
            if one.get("category_id") in people:
                continue
            garments, crowds = truth[numbers[one["image_id"]]]
            is_crowd = int(one.get("iscrowd") or 0)
            (crowds if is_crowd else garments).append(box)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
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


def score(pairs: Iterable[tuple[Record, TrueBoxes]]) -> dict[str, Any]:
    """Matches boxes one to one in each frame. The mean IoU is over the pairs that overlap.

    As in COCO's evaluation, a crowd is nothing to be found, and a detection that has no match
    is ignored if the share of it that lies in a crowd reaches the threshold.
    """
    matched_ious: list[float] = []  # of each detection with its match, or 0
    crowd_shares: list[float] = []
    true_count = 0
    for record, truth in pairs:
        boxes = np.reshape([seen["box"] for seen in record["garments"]], (-1, 4))
        ious = geometry.iou(boxes, np.array(truth.garments))
        rows, columns = linear_sum_assignment(-ious)
        matched = np.zeros(len(boxes))
        matched[rows] = ious[rows, columns]
        in_crowds = geometry.share_inside(boxes[:, None], np.reshape(truth.crowds, (-1, 4)))
        matched_ious += matched.tolist()
        crowd_shares += in_crowds.max(axis=1, initial=0).tolist()
        true_count += len(truth.garments)
    overlaps, in_crowd = np.array(matched_ious), np.array(crowd_shares)

    def is_ignored(threshold: float) -> Bool[np.ndarray, " detections"]:
        return (overlaps < threshold) & (in_crowd >= threshold)

    def counts(threshold: float) -> tuple[int, int]:
        """Returns how many detections are right, and how many count."""
        return int(np.sum(overlaps >= threshold)), int(np.sum(~is_ignored(threshold)))

    def point(threshold: float) -> dict[str, float]:
        hits, counted = counts(threshold)
        precision, recall = hits / max(counted, 1), hits / max(true_count, 1)
        return {"iou": threshold, "precision": precision, "recall": recall}

    hits, counted = counts(THRESHOLD)
    overlapping = overlaps[(overlaps > 0) & ~is_ignored(THRESHOLD)]
    return point(THRESHOLD) | {
        "mean_iou": float(overlapping.mean()) if overlapping.size else 0.0,
        "true_positives": hits,
        "false_positives": counted - hits,
        "false_negatives": true_count - hits,
        "curve": [point(threshold) for threshold in THRESHOLDS],
    }
