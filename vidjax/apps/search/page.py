"""The page of a search: a strip of pictures for each moment, and a link that plays it."""

import os
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vidjax.base import parallel
from vidjax.base.paths import relative, short_names
from vidjax.data.examples import Example
from vidjax.evaluation import pages
from vidjax.evaluation.timelines.timeline import clock
from vidjax.video import read_video

_PICTURES, _PICTURE_SIZE = 4, 320
_AROUND_THE_BEST = 2.0  # seconds on each side, which the pictures show of a longer moment


def render(found: Mapping[str, Any], text: str | None, like: Example | None, folder: Path) -> str:
    """Returns the page, whose links lead from `folder` to the videos."""
    moments = found["moments"]
    videos = [moment["path"] for moment in moments]
    names = dict(zip(videos, short_names(videos), strict=True))

    def shown(moment: Mapping[str, Any]) -> dict[str, Any]:
        video = Path(moment["path"])
        start = max(moment["start"], moment["time"] - _AROUND_THE_BEST)
        end = min(moment["end"], moment["time"] + _AROUND_THE_BEST)
        return {
            **moment,
            "name": names[moment["path"]],
            "link": f"{_link(video, folder)}#t={moment['start']},{moment['end']}",
            "pictures": _pictures(video, start, end),
        }

    return pages.render(
        "search.html",
        **{**found, "moments": list(parallel.thread_map(shown, moments))},
        name=f"Moments like {Path(like.name).name}" if like else f"Moments of “{text}”",
        example=_pictures(Path(like.path), like.start, like.end) if like else [],
        clock=clock,
    )


def _link(video: Path, folder: Path) -> str:
    video, folder = video.resolve(), folder.resolve()
    if video.drive != folder.drive:
        return video.as_uri()
    return urllib.parse.quote(os.fsencode(relative(video, folder)))


def _pictures(video: Path, start: float, end: float | None) -> list[str]:
    frames = read_video(video, _PICTURES, start=start, end=end).frames
    small = (ImageOps.contain(Image.fromarray(frame), (_PICTURE_SIZE,) * 2) for frame in frames)
    return [pages.picture_url(np.asarray(picture)) for picture in small]
