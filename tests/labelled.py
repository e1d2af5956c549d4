"""Making small labelled data sets, and reading them as `vidjax inspect` does."""

import functools
import json
import re
import shlex
import tempfile
from pathlib import Path

import media
import numpy as np
import pytest

from vidjax.data import layouts
from vidjax.data.formats.ambiguity import AmbiguousError


@functools.cache
def _video(frames, rate):
    with tempfile.TemporaryDirectory() as folder:
        black = np.zeros((frames, 16, 16, 3), np.uint8)
        return media.encode(Path(folder, "a.mp4"), black, rate=rate).read_bytes()


def make(root, videos, files=None, frames=100, rate=10):
    """Writes videos, by default of 10 s, and files of text, bytes or JSON."""
    names = videos.split() if isinstance(videos, str) else videos
    for name, content in (dict.fromkeys(names, _video(frames, rate)) | (files or {})).items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def discover(path, columns="", **options):
    entries = tuple(columns.split(",")) if columns else ()
    return layouts.discover(path, layouts.Options(columns=entries, **options))


def summary(examples):
    """Returns a line such as "a.mp4 walk 2-4 train" for each example."""
    lines = []
    for e in examples:
        span = f"{e.start:g}-{'' if e.end is None else format(e.end, 'g')}" if e.is_stretch else ""
        label = e.label if e.tags is None else f"[{e.label}]"
        lines.append(" ".join(filter(None, [Path(e.path).name, label, span, e.split])))
    return sorted(lines)


def read(path, columns="", **options):
    return summary(discover(path, columns, **options).examples)


def offered(path, **options):
    """Returns the message of ambiguous data, and what each setting that it offers then reads."""
    with pytest.raises(AmbiguousError) as caught:
        discover(path, **options)
    readings = []
    for flag in re.findall(r": ('?--config\..*)$", str(caught.value), re.MULTILINE):
        key, _, value = shlex.split(flag)[0].removeprefix("--config.data.").partition("=")
        if key == "path":
            readings.append(read(Path(value), **options))
        elif "NAME" not in value:
            readings.append(read(path, **options | {key: value}))
    return str(caught.value), readings
