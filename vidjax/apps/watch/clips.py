"""Keeping the latest seconds of a stream as small pictures, and writing a clip from them."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from vidjax.video import sample, write_video
from vidjax.video.footage import Frame, Picture

RATE = 15  # frames a second
LONGEST_SIDE = 1280  # pixels


class Still(NamedTuple):
    time: float
    jpeg: bytes


class Camera:
    """Compresses at most `RATE` frames a second, and holds them until they are taken."""

    def __init__(self) -> None:
        self._stills: list[Still] = []
        self._latest_tick = -1

    def film(self, frame: Frame) -> None:
        tick = math.floor(frame.start * RATE + 1e-6)
        if tick == self._latest_tick:
            return
        image, file = Image.fromarray(frame.rgb(None)), io.BytesIO()
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BILINEAR, reducing_gap=1)
        image.save(file, "JPEG", quality=90)
        self._stills.append(Still(tick / RATE, file.getvalue()))
        self._latest_tick = tick

    def take(self) -> list[Still]:
        stills, self._stills = self._stills, []
        return stills


def write(path: Path, stills: Sequence[Still]) -> None:
    """Writes stills as a video of the first one's size, rounded up to even sides."""
    times = np.array([still.time for still in stills])
    moments = np.arange(times[0], times[-1] + 0.5 / RATE, 1 / RATE)
    width, height = (side + side % 2 for side in Image.open(io.BytesIO(stills[0].jpeg)).size)

    def pictures() -> Iterator[Picture]:
        for number in sample.on_screen(times, moments):
            image = Image.open(io.BytesIO(stills[number].jpeg))
            yield np.asarray(ImageOps.pad(image, (width, height)))

    write_video(path, pictures(), RATE, compression=23)
