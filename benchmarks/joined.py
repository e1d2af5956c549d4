"""Clips joined end to end, so that every cut and every second's label is known."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from vidjax.video import write_video
from vidjax.video.footage import Footage, Picture

RATE = 25


def join(
    clips: Sequence[str | Path], out: Path, size: tuple[int, int], seconds: float = np.inf
) -> Float[np.ndarray, " clips"]:
    """Writes the clips as one video of that width and height, and returns the time each ends.

    A clip that is longer than `seconds` is cut to them.
    """
    footages = [Footage(Path(clip)) for clip in clips]
    counts = [int(min(footage.duration, seconds) * RATE) for footage in footages]

    def frames() -> Iterator[Picture]:
        for footage, count in zip(footages, counts, strict=True):
            for frame, repeats in footage.at((np.arange(count) + 0.5) / RATE):
                yield from [
                    np.asarray(ImageOps.fit(Image.fromarray(frame.rgb(None)), size))
                ] * repeats

    write_video(out, frames(), RATE)
    return np.cumsum(counts) / RATE
