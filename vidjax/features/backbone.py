"""A frozen backbone on its own, as `vidjax.load_backbone` gives it."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float, Int, UInt8

from vidjax.base.errors import UserError, check_type
from vidjax.features.extractor import Extractor, Job
from vidjax.models import precision as precision_lib
from vidjax.models.spec import Architecture, ModelSpec

_CLIP_FRAMES = 16  # that a backbone of whole clips reads at a time


class FrozenBackbone:
    """Call it with uint8 RGB images to get float32 features."""

    def __init__(self, spec: ModelSpec):
        self.extractor = Extractor(spec)
        self.input_size = spec.input_size
        self.interpolation = spec.architecture.abstract_backbone.interpolation
        self._min_size = spec.architecture.abstract_backbone.min_size

    def __call__(
        self, images: UInt8[np.ndarray, "images height width 3"]
    ) -> Float[np.ndarray, "images features"]:
        return self.numbered(images)[0]

    def numbered(
        self, images: UInt8[np.ndarray, "images height width 3"]
    ) -> tuple[Float[np.ndarray, "moments features"], Int[np.ndarray, " moments"]]:
        """Also returns the number of each row's first image, since a backbone may merge frames."""
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] != 3:
            raise UserError(
                f"Images must be uint8 [N, H, W, 3], not {images.dtype} {list(images.shape)}."
            )
        if not len(images) or min(images.shape[1:3]) < self._min_size:
            raise UserError(f"Give at least one image, of at least {self._min_size} pixels a side.")
        ((_, features),) = self.extractor.stream([Job(None, images, np.arange(len(images)))])
        return features.values, features.times.astype(int)


def load_backbone(
    name: str, weights: str | Path = "imagenet", precision: str | None = None
) -> FrozenBackbone:
    """Returns a function from uint8 RGB images [N, H, W, 3] to float32 features [N, D].

    It normalises the images but does not resize them: its `input_size` is the size they should be.
    `weights` is "imagenet", "random", an id on the hub, or the path of a checkpoint or of a run.
    `precision` is as `train.precision`. Without it, a CPU computes in float32.
    """
    check_type("name", name, str)
    check_type("weights", weights, str, Path)
    if precision is None:
        precision = "float32" if jax.default_backend() == "cpu" else "auto"
    precision_lib.check(precision, "precision")
    architecture = Architecture.of({"backbone": name, "head": "mean", "weights": weights})
    if architecture.abstract_backbone.uses_times:
        raise UserError(f"{name} reads the frames' times too. Use it in a run, with run.embed.")
    tensors = architecture.read_weights(weights)
    return FrozenBackbone(ModelSpec(architecture, tensors, _CLIP_FRAMES, 1, precision))
