"""The annotated video, in which nobody can be recognised."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np

from vidjax.apps.garments import geometry
from vidjax.apps.garments.journal import Garment
from vidjax.apps.garments.watch import Record
from vidjax.base import parallel, progress
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage, Frame, Picture

_GARMENT, _CUSTOMER, _STAFF = (255, 200, 0), (60, 160, 255), (200, 200, 200)
_BLOCKS = 10  # along the longer side of what is hidden


def anonymous(frame: Frame, record: Record) -> Picture:
    """Returns the frame with coarse blocks over people, and over all else that moves."""
    pixels = frame.rgb(None).copy()
    for box in map(np.array, [person["box"] for person in record["people"]] + record["moving"]):
        part = pixels[geometry.window(geometry.grown(box, 0.06 * (box[3] - box[1])))]
        if part.size:
            cells = [-(-side * _BLOCKS // max(part.shape[:2])) for side in part.shape[1::-1]]
            coarse = cv2.resize(part, cells, interpolation=cv2.INTER_AREA)
            part[...] = cv2.resize(coarse, part.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return pixels


def write(
    path: Path, footage: Footage, records: Iterable[Record], garments: Mapping[int, Garment]
) -> None:
    def drawn(pair: tuple[Frame, Record]) -> tuple[Frame, Picture]:
        pixels, record = anonymous(*pair), pair[1]
        for person in (person for person in record["people"] if person["sure"]):
            role = ("staff", _STAFF) if person["staff"] else ("customer", _CUSTOMER)
            _mark(pixels, person["box"], *role)
        for seen in record["garments"]:
            _mark(
                pixels,
                seen["box"],
                f"{seen['id']} {' '.join(garments[seen['id']].colours)}",
                _GARMENT,
            )
        return pair[0], pixels

    frames = parallel.thread_map(drawn, zip(footage.frames(), records, strict=True), 1)
    write_edit(
        path, footage, progress.bar(frames, "Drawing", "frame", total=footage.count), silent=True
    )


def _mark(pixels: Picture, box: list[float], text: str, colour: tuple[int, int, int]) -> None:
    (left, top, right, bottom), size = map(round, box), max(len(pixels) / 1100, 0.3)
    cv2.rectangle(pixels, (left, top), (right, bottom), colour, max(len(pixels) // 280, 1))
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    line = max(top, height + below)
    cv2.rectangle(pixels, (left, line - height - below), (left + width, line), colour, cv2.FILLED)
    cv2.putText(
        pixels,
        text,
        (left, line - below),
        cv2.FONT_HERSHEY_SIMPLEX,
        size,
        (0, 0, 0),
        1,
        cv2.LINE_AA,
    )
