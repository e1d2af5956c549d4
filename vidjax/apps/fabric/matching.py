"""What `vidjax match` does with a run of `fabric`: the estimate, and a swatch that falls alike."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vidjax.apps import restage
from vidjax.apps.fabric.filmed import Drop, Filmed
from vidjax.apps.fabric.run import FabricRun, clip_of, prediction_of
from vidjax.apps.restage import FRAME_RATE, PICTURE_SIZE, Picture, Restaged, Video
from vidjax.base.errors import UnreadableFileError
from vidjax.cloth import mesh
from vidjax.cloth.fabric import clips, setups, studio, takes
from vidjax.cloth.fabric.takes import Take
from vidjax.cloth.simulator import Motion

_HIGHEST = 50  # degrees of a camera's elevation
_DISTANCE = 1.3  # from which the whole motion is in view, also after the camera has moved
_SMALL, _LARGE = 96, 512  # pixels a side, before the crop to what moves
_MARGIN = 0.35  # The pictures show so much more than the model's crop, above it and to its sides.


def match(
    run: FabricRun, videos: Sequence[Path], size: float, weight: float | None
) -> tuple[dict[str, Any], Restaged | None]:
    """Returns the estimate from all the videos, and with an answer, the clearest one restaged."""
    predictions, drops = [], []
    for video, reading in zip(videos, run.readings(videos, None, size), strict=True):
        if isinstance(reading, UnreadableFileError):
            raise reading
        predictions.append(prediction_of(video, reading, weight))
        if reading.drop is not None:
            low, high = reading.estimate["interval"]
            drops.append((high / low, video, reading.drop))
    found = run.combine(predictions, weight)
    if found["estimate"]["value"] is None:
        return found, None
    _, video, drop = min(drops, key=lambda judged: judged[:2])
    return found, _restaged(video, drop, size, found["estimate"]["value"])


def best_take(bending_length: float, clip: clips.Clip) -> tuple[Take, Motion]:
    """Returns the take that is most like a cut clip. The bending length is in sides."""
    small = studio.Studio(size=_SMALL)

    def view(take: Take, motion: Motion) -> Video:
        return clips.cut(np.stack(list(small.render(take, studio.at(motion, clips.MOMENTS)))))

    return restage.best_take(small, list(_takes(bending_length)), view, clip, _HIGHEST)


def _takes(bending_length: float) -> Iterator[Take]:
    """Yields swatches of that bending length, which differ in all that is not estimated."""
    for scene in setups.SETUPS:
        for number in range(2 * restage.POSES):
            drawn = takes.draw(0, f"match-{scene}", number, scene)
            material = drawn.material._replace(bending_length=bending_length, warp_over_weft=1)
            yield dataclasses.replace(
                drawn, material=material, distance=_DISTANCE, look=takes.STUDIO
            )


def _restaged(video: Path, drop: Drop, size: float, centimetres: float) -> Restaged:
    filmed, unit = Filmed(video, None, size), clips.time_unit(size)
    take, path = best_take(centimetres / 100 / size, clip_of(filmed, drop, size))
    seconds = np.arange(0, studio.TIMES[-1] * unit, 1 / FRAME_RATE)
    motion, large = studio.at(path, seconds / unit), studio.Studio(size=_LARGE)
    moments = np.abs(seconds - clips.moments(size)[:, None]).argmin(axis=1)

    def close_up(frames: Video) -> Iterator[Picture]:
        left, top, side = clips.moving_box(frames[moments])
        corner = np.array([left - _MARGIN * side / 2, top - _MARGIN * side])
        transform = np.column_stack([np.eye(2), -corner]) * PICTURE_SIZE / ((1 + _MARGIN) * side)
        return (cv2.warpAffine(frame, transform, (PICTURE_SIZE, PICTURE_SIZE)) for frame in frames)

    settings = restage.with_units({"bending_length": (centimetres / 100, "m"), "side": (size, "m")})
    settings |= {
        "video": str(video),
        "scene": take.scene,
        "material_in_sides": take.material._asdict(),
        "setup_in_sides": dataclasses.asdict(take.setup),
        "camera": restage.camera_of(take),
        "particles_a_side": large.mesh,
    }
    return Restaged(
        close_up(filmed.frames(drop, seconds, _LARGE)),
        close_up(np.stack(list(large.render(take, motion)))),
        ("Video", f"Simulation: bending length {centimetres:.2f} cm"),
        mesh.square(large.mesh),
        size * motion,
        settings,
    )
