"""The annotated video."""

import functools
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from vidjax.apps.garments import geometry
from vidjax.apps.garments.journal import Journal
from vidjax.apps.garments.pictures import Pictures, Thumbnail
from vidjax.apps.garments.watch import Record
from vidjax.base import parallel, progress
from vidjax.video import draw, fonts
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
                role = (
                    ("staff", _STAFF)
                    if person["staff"]
                    else (f"customer {person['id']}", _CUSTOMER)
                )
                _mark(pixels, person["box"], *role)
        for garment, box in garments:
            label = " ".join(filter(None, [str(garment.id), *garment.colours, garment.kind]))
            _mark(pixels, box, label, _GARMENT)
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
    cv2.rectangle(pixels, (left, top), (right, bottom), colour, max(len(pixels) // 280, 1))
    label = _label(text, colour, max(len(pixels) // 40, 9))
    place = pixels[max(top - len(label), 0) :, max(left, 0) :][: len(label), : label.shape[1]]
    place[...] = label[: len(place), : place.shape[1]]


@functools.lru_cache(256)
def _label(text: str, colour: tuple[int, int, int], size: int) -> Picture:
    """A kind is the user's own word, which may be in any script."""
    width = sum(face.getlength(run) for face, run in fonts.runs(text, size))
    label = Image.new("RGB", (round(width) + 4, round(1.3 * size)), colour)
    draw.write(ImageDraw.Draw(label), (2, label.height / 2), text, size, "black")
    return np.asarray(label)
