"""`vidjax keyframes`: a still from every shot, and a table in which to label them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.data.matches import LEAST_MATCHES
from vidjax.video.footage import Footage, Picture
from vidjax.video.picture import write_still
from vidjax.video.shots import Shot, find_shots

TABLE = "labels.csv"


def key_frames(footage: Footage, shots: Sequence[Shot]) -> Iterator[Picture]:
    moments = np.concatenate([shot.moments(1) for shot in shots])
    return (frame.rgb(None) for frame, repeats in footage.at(moments) for _ in range(repeats))


def export(videos: Sequence[Path], out: Path) -> dict[str, Any]:
    table = storage.outputs(out, {"table": TABLE}, videos)["table"]
    if table.exists():
        raise UserError(f"{table} exists, and may hold your labels. Choose another --out.")
    footages, frames = list(map(Footage, dict.fromkeys(videos))), []
    for match, footage in enumerate(footages, 1):
        shots, name = find_shots(footage), f"match{match}-{footage.path.stem}"
        for number, (shot, pixels) in enumerate(
            zip(shots, key_frames(footage, shots), strict=True), 1
        ):
            write_still(file := table.with_name(f"{name}-{number:05d}.jpg"), pixels)
            group = name if len(footages) >= LEAST_MATCHES else file.stem
            time = round(shot.moments(1).item(), 2)
            frames.append({"name": file.name, "label": "", "group": group, "time": time})
    storage.write_csv(table, [list(frames[0]), *(list(frame.values()) for frame in frames)])
    return {"table": str(table), "frames": frames}
