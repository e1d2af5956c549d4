"""`vidjax keyframes`: a still from every shot, and a table in which to label them."""

import glob
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.base import outputs, storage
from vidjax.data.formats.matches import LEAST_MATCHES
from vidjax.video.footage import Footage, Picture
from vidjax.video.picture import write_still
from vidjax.video.shots import Shot, find_shots

TABLE = "labels.csv"
NUMBERED = "[0-9]" * 5  # a glob for the number of a still

# Gives each shot its "label" and "confidence". With it apart, stills alone need no JAX.
Labeller = Callable[[Footage, Sequence[Shot]], Sequence[Mapping[str, Any]]]


def key_frames(footage: Footage, shots: Sequence[Shot]) -> Iterator[Picture]:
    moments = np.concatenate([shot.moments(1) for shot in shots])
    return (frame.rgb(None) for frame, repeats in footage.at(moments) for _ in range(repeats))


def export(
    videos: Sequence[Path], out: Path, overwrite: bool = False, label: Labeller | None = None
) -> dict[str, Any]:
    """Writes the stills and TABLE in `out`, and returns the table's rows.

    `label` fills in the table, for a person to correct.
    """
    videos = list(dict.fromkeys(videos))
    matches = [f"match{number}-{video.stem}" for number, video in enumerate(videos, 1)]
    with outputs.claim(
        out,
        "keyframes",
        [TABLE],
        patterns=[f"{glob.escape(match)}-{NUMBERED}.jpg" for match in matches],
        inputs=videos,
        overwrite=overwrite,
        for_training=True,
    ) as writer:
        footages = [Footage(video) for video in videos]
        frames = []
        for match, footage in zip(matches, footages, strict=True):
            shots = find_shots(footage)
            guesses = _guesses(label, footage, shots)
            stills = zip(shots, key_frames(footage, shots), guesses, strict=True)
            for number, (shot, pixels, guess) in enumerate(stills, 1):
                file = writer.write(f"{match}-{number:05d}.jpg", write_still, pixels)
                group = match if len(videos) >= LEAST_MATCHES else file.stem
                time = round(shot.moments(1).item(), 2)
                frames.append({"name": file.name, **guess, "group": group, "time": time})
        rows = [list(frames[0]), *(list(frame.values()) for frame in frames)]
        table = writer.write(TABLE, storage.write_csv, rows)
    return {"table": str(table), "frames": frames}


def _guesses(
    label: Labeller | None, footage: Footage, shots: Sequence[Shot]
) -> list[dict[str, Any]]:
    if label is None:
        return [{"label": ""}] * len(shots)
    return [
        {"label": shot["label"], "confidence": round(shot["confidence"], 3)}
        for shot in label(footage, shots)
    ]
