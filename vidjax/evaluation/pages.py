"""What pages and figures share: templates, and pictures inside a page or in a file."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from jaxtyping import UInt8
from matplotlib.figure import Figure
from PIL import Image

from vidjax.base import storage

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vidjax.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["percent"] = "{:.1%}".format


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def figure_url(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(
        content := io.BytesIO(),
        format="svg",
        metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
    )
    return _data_url("svg+xml", content)


def save_figure(path: Path, figure: Figure) -> None:
    with storage.atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The font lacks some scripts.
        figure.savefig(scratch, dpi=110)


def picture_url(picture: UInt8[np.ndarray, "height width 3"]) -> str:
    Image.fromarray(picture).save(content := io.BytesIO(), "jpeg", quality=85)
    return _data_url("jpeg", content)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
