"""The models that train on frames from scratch, by name."""

from collections.abc import Callable

from flax import nnx

from vidjax.models.heads import HeadSettings
from vidjax.models.pixels.base import PixelModel
from vidjax.models.pixels.motion import MotionNetwork
from vidjax.models.pixels.vgg_like import LRCN, Network3D

__all__ = ["PIXEL_MODELS", "PixelModel"]

PIXEL_MODELS: dict[str, Callable[[HeadSettings, nnx.Rngs], PixelModel]] = {
    "motion": MotionNetwork,
    "lrcn": LRCN,
    "conv3d": Network3D,
}
