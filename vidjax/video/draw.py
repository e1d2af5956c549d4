"""Drawing on frames."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

from vidjax.video import fonts
from vidjax.video.resize import Picture

Overlay = UInt8[np.ndarray, "height width 4"]

_LETTERS = 14  # a panel's width, in heights of its text


def write(
    pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, size: int, fill: str = "white"
) -> None:
    """Draws one line in any script. `at` is the middle of its left edge."""
    left, middle = at
    ascent, descent = font(size).getmetrics()
    baseline = middle + (ascent - descent) / 2
    for face, run in fonts.runs(text, size):
        pen.text((left, baseline), run, fill, face, "ls")
        left += face.getlength(run)


def font(size: int) -> ImageFont.FreeTypeFont:
    """Returns the font for numbers and English. A user's text goes through `write`."""
    return fonts.DEFAULT.at_size(size)


def bars(title: str, rows: Sequence[tuple[str, float]], text_size: int) -> Overlay:
    """Returns a panel with a title, and a bar for each name and share."""
    line, width, gap = round(1.4 * text_size), _LETTERS * text_size, text_size // 3
    panel = Image.new("RGBA", (width, line * (len(rows) + 1)), (0, 0, 0, 160))
    pen = ImageDraw.Draw(panel)
    write(pen, (gap, line / 2), _fitted(title, text_size, width - 2 * gap), text_size, "#ffd84d")
    for number, (name, share) in enumerate(rows, 1):
        top, middle = number * line, (number + 0.5) * line
        pen.rectangle((0, top + 1, share * width, top + line - 2), (40, 120, 220, 220))
        write(pen, (gap, middle), _fitted(name, text_size, width - 4 * text_size), text_size)
        pen.text((width - gap, middle), f"{share:.0%}", "white", font(text_size), "rm")
    return np.asarray(panel)


def _fitted(text: str, size: int, width: float) -> str:
    """Returns text on one line, shortened until it is no wider than `width`."""
    text = " ".join(text.split())[:100]
    shown = text
    while text and sum(face.getlength(run) for face, run in fonts.runs(shown, size)) > width:
        text = text[:-1]
        shown = text + "…"
    return shown


def text_size(height: int, width: int, panels: int) -> int:
    """Returns a size at which so many panels of bars fit side by side in a frame."""
    return max(min(max(height // 30, 10), width // (_LETTERS * panels)), 4)


def laid_over(pixels: Picture, overlay: Overlay) -> Picture:
    """Returns the frame with the overlay in its top left corner."""
    result, overlay = pixels.copy(), overlay[: pixels.shape[0], : pixels.shape[1]]
    corner, top = result[: overlay.shape[0], : overlay.shape[1]], Image.fromarray(overlay)
    below = Image.fromarray(corner)
    below.paste(top, mask=top)
    corner[...] = below
    return result
