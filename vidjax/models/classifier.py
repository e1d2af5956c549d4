"""The trained part of a run: features or frames in, logits out."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.base.registry import look_up
from vidjax.models.heads import HEADS, HeadSettings
from vidjax.models.heads.base import Logits, Mask, Sequences, Vectors, mean_over_time
from vidjax.models.pixels import PIXEL_MODELS, PixelModel
from vidjax.models.weights import NONE


class Classifier(nnx.Module):
    """A head, behind a fixed shift and scale of the features."""

    def __init__(self, head: str, settings: HeadSettings, rngs: nnx.Rngs):
        self.centre = nnx.Variable(jnp.zeros(settings.features))
        self.spread = nnx.Variable(jnp.ones(settings.features))
        self.head = look_up(HEADS, head, "head")(settings, rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.head(self._standardized(x, mask), mask, rngs)

    def dense_outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> list[Vectors]:
        return self.head.dense_outputs(self._standardized(x, mask), mask, rngs)

    def embed(self, x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
        return mean_over_time(self._standardized(x, mask), mask)

    def scaled(self, x: Float[Any, "... features"]) -> Float[Array, "... features"]:
        return (x - self.centre[...]) / self.spread[...]

    def _standardized(self, x: Sequences, mask: Mask) -> Sequences:
        return jnp.where(mask[..., None], self.scaled(x), 0)

    def standardize(self, clips: Iterable[Float[np.ndarray, "frames features"]]) -> None:
        """Gives the features of these training clips zero mean and about unit variance."""
        count, total, squares = 0, 0.0, 0.0
        for clip in clips:
            count += len(clip)
            total = total + clip.sum(axis=0, dtype=np.float64)
            squares = squares + np.square(clip, dtype=np.float64).sum(axis=0)
        mean = total / count
        variance = np.maximum(squares / count - mean**2, 0)
        self.centre[...] = jnp.asarray(mean, jnp.float32)
        # The floor keeps a feature that hardly fires in training from dominating when it does.
        self.spread[...] = jnp.asarray(
            np.sqrt(variance + 0.1 * variance.mean() + 1e-12), jnp.float32
        )


Model = Classifier | PixelModel


def build_model(backbone: str, head: str, settings: HeadSettings, rngs: nnx.Rngs) -> Model:
    if backbone == NONE.backbone:
        return look_up(PIXEL_MODELS, head, "head")(settings, rngs)
    return Classifier(head, settings, rngs)


def head_settings(config: Mapping[str, Any], features: int, classes: int) -> HeadSettings:
    names = {field.name for field in dataclasses.fields(HeadSettings)}
    chosen = {name: value for name, value in config["model"].items() if name in names}
    return HeadSettings(features, classes, config["data"]["num_frames"], **chosen)
