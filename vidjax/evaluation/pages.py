"""What pages and figures share: templates, and pictures inside a page or in a file."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from jaxtyping import UInt8
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from vidjax.base import storage
from vidjax.tasks import measures
from vidjax.video import fonts

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vidjax.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["percent"] = "{:.1%}".format
_TEMPLATES.filters["answer"] = measures.answer_text


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def figure_url(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    content = io.BytesIO()
    no_metadata = dict.fromkeys(["Date", "Creator", "Type", "Format"])
    with _in_any_script(figure):
        figure.savefig(content, format="svg", metadata=no_metadata)
    return _data_url("svg+xml", content)


def save_figure(path: Path, figure: Figure) -> None:
    with storage.atomic(path) as scratch, _in_any_script(figure):
        figure.savefig(scratch, dpi=110)


@contextlib.contextmanager
def _in_any_script(figure: Figure) -> Iterator[None]:
    """Lets each text of a figure fall back on the system's fonts for letters that its own lacks."""
    # The labels of ticks get their text only when they are asked for.
    for axes in figure.axes:
        axes.get_xticklabels()
        axes.get_yticklabels()
    texts = figure.findobj(Text)
    families = fonts.matplotlib_families(" ".join(text.get_text() for text in texts))
    if families:
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *families])
    with warnings.catch_warnings():
        # `fonts` has already said which font to install.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def picture_url(picture: UInt8[np.ndarray, "height width 3"]) -> str:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "jpeg", quality=85)
    return _data_url("jpeg", content)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
