"""What stands in the place of a backbone for a model that reads the frames themselves."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from vidjax.base.errors import UserError
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Frames
from vidjax.features.extractor import Extractor, Job
from vidjax.models import weights as weights_lib

T = TypeVar("T")
DEFAULT_SIZE = 64


class Pixels:
    """Passes frames and their times on, through the interface of an `Extractor`."""

    features = 3  # red, green and blue

    def __init__(self, size: int):
        self.weights, self.input_size = weights_lib.NONE, size
        self.preprocessing: dict[str, Any] = {"size": size}
        self.key = ("pixels", size)

    def stream(
        self, jobs: Iterable[Job[T]], augmentation: Augmentation | None = None
    ) -> Iterator[tuple[T, Frames]]:
        for job in jobs:
            yield job.tag, Frames(job.frames, np.asarray(job.times, np.float32))

    def whole_clip(self, num_frames: int) -> tuple[Any, ...]:
        shapes: list[Any] = [
            jax.ShapeDtypeStruct((num_frames, self.input_size, self.input_size, 3), np.uint8),
            jax.ShapeDtypeStruct((num_frames,), np.float32),
        ]
        return Frames(*shapes)


Encoder = Extractor | Pixels


def encoder(weights: weights_lib.Weights, frame_size: int, grid: int = 0) -> Encoder:
    size = input_size(weights.backbone, frame_size)
    return Pixels(size) if weights is weights_lib.NONE else Extractor(weights, size, grid)


def input_size(backbone: str, frame_size: int) -> int:
    """Returns the pixels a side that the model sees: `frame_size`, or at 0 the model's own."""
    if backbone == weights_lib.NONE.backbone:
        return frame_size or DEFAULT_SIZE
    outline = weights_lib.outline(backbone)
    if 0 < frame_size < outline.min_size:
        raise UserError(f"For {backbone}, model.frame_size must be at least {outline.min_size}.")
    return frame_size or outline.input_size
