"""Drawing on frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

from vidjax.video.footage import Picture

Overlay = UInt8[np.ndarray, "height width 4"]

_LETTERS = 14  # a panel's width, in heights of its text


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Returns Matplotlib's font, which has many more alphabets than Pillow's."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def bars(title: str, rows: Sequence[tuple[str, float]], text_size: int) -> Overlay:
    """Returns a panel with a title, and a bar for each name and share."""
    line, width, gap = round(1.4 * text_size), _LETTERS * text_size, text_size // 3
    panel = Image.new("RGBA", (width, line * (len(rows) + 1)), (0, 0, 0, 160))
    draw, face = ImageDraw.Draw(panel), font(text_size)
    draw.text((gap, line / 2), _fitted(title, face, width - 2 * gap), "#ffd84d", face, "lm")
    for number, (name, share) in enumerate(rows, 1):
        top, middle = number * line, (number + 0.5) * line
        draw.rectangle((0, top + 1, share * width, top + line - 2), (40, 120, 220, 220))
        draw.text((gap, middle), _fitted(name, face, width - 4 * text_size), "white", face, "lm")
        draw.text((width - gap, middle), f"{share:.0%}", "white", face, "rm")
    return np.asarray(panel)


def _fitted(text: str, face: ImageFont.FreeTypeFont, width: float) -> str:
    shown = text = " ".join(text.split())[:100]
    while face.getlength(shown) > width:
        shown = (text := text[:-1]) + "…"
    return shown


def text_size(height: int, width: int, panels: int) -> int:
    """Returns a size at which so many panels of bars fit side by side in a frame."""
    return max(min(max(height // 30, 10), width // (_LETTERS * panels)), 4)


def laid_over(pixels: Picture, overlay: Overlay) -> Picture:
    """Returns the frame with the overlay in its top left corner."""
    result, overlay = pixels.copy(), overlay[: pixels.shape[0], : pixels.shape[1]]
    corner, top = result[: overlay.shape[0], : overlay.shape[1]], Image.fromarray(overlay)
    (below := Image.fromarray(corner)).paste(top, mask=top)
    corner[...] = below
    return result
