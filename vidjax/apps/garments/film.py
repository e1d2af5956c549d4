"""The annotated video."""

from pathlib import Path

import cv2
import numpy as np

from vidjax.apps.garments import geometry
from vidjax.apps.garments.journal import Journal
from vidjax.apps.garments.pictures import Pictures, Thumbnail
from vidjax.apps.garments.watch import Record
from vidjax.base import parallel, progress
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage, Frame, Picture

_GARMENT, _CUSTOMER, _STAFF = (255, 200, 0), (60, 160, 255), (200, 200, 200)


def write(path: Path, footage: Footage, found: Journal, pictures: Pictures) -> None:
    def drawn(pair: tuple[Frame, Record]) -> tuple[Frame, Picture]:
        frame, record = pair
        pixels = pictures.frame(frame.rgb(None))
        garments = [(found.garments[seen["id"]], seen["box"]) for seen in record["garments"]]
        for garment, box in garments:
            if pictures.are_drawings and garment.miniature is not None:
                _paste(pixels, box, garment.miniature)
        for person in record["people"]:
            if person["sure"]:
                role = ("staff", _STAFF) if person["staff"] else ("customer", _CUSTOMER)
                _mark(pixels, person["box"], *role)
        for garment, box in garments:
            _mark(pixels, box, f"{garment.id} {' '.join(garment.colours)}", _GARMENT)
        return frame, pixels

    frames = parallel.thread_map(drawn, zip(footage.frames(), found.records(), strict=True), 1)
    counted = progress.bar(frames, "Drawing", "frame", total=footage.count)
    write_edit(path, footage, counted, silent=True)


def _paste(pixels: Picture, box: list[float], thumbnail: Thumbnail) -> None:
    place = pixels[geometry.window(np.array(box))]
    if place.size:
        fitted = cv2.resize(thumbnail, place.shape[1::-1])
        is_opaque = (fitted[..., 3] > 127).view(np.uint8)
        cv2.copyTo(cv2.cvtColor(fitted, cv2.COLOR_RGBA2RGB), is_opaque, place)


def _mark(pixels: Picture, box: list[float], text: str, colour: tuple[int, int, int]) -> None:
    left, top, right, bottom = map(round, box)
    size = max(len(pixels) / 1100, 0.3)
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
