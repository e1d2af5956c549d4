"""A frame's block features: which of each two blocks is brighter, and each block's colours."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, UInt8

from vidjax.models.backbones import BackboneSpec
from vidjax.models.backbones.base import Backbone, Maps, Stage

Images = Int[Array, "images height width 3"]  # from 0 to 255

BRIGHTNESS_BLOCKS, COLOUR_BLOCKS, BINS = 8, 4, 8  # blocks a side, and bins for each of R, G and B
_LUMA = np.array([77, 150, 29])  # BT.601, in 256ths


def brightness_code(images: Images, k: int) -> Bool[Array, "images pairs"]:
    """Returns one bit for each pair of the k x k blocks. Whole numbers keep ties exact."""
    brightness = _blocks(images, k).sum(axis=2) @ _LUMA
    first, second = np.triu_indices(k * k, 1)
    return brightness[:, first] > brightness[:, second]


def colour_histograms(images: Images, k: int, bins: int) -> Float[Array, "images blocks 3 bins"]:
    return (_blocks(images, k)[..., None] * bins // 256 == jnp.arange(bins)).mean(axis=2)


def _blocks(images: Images, k: int) -> Int[Array, "images blocks pixels 3"]:
    count, height, width = len(images), images.shape[1] // k, images.shape[2] // k
    cut = images[:, : k * height, : k * width].reshape(count, k, height, k, width, 3)
    return cut.swapaxes(2, 3).reshape(count, k * k, -1, 3)


class Blocks(Backbone):
    """A backbone without weights. Each kind of feature has about unit length, so both count."""

    input_size = 64

    def __init__(self, brightness: bool, colour: bool, rngs: nnx.Rngs):
        self.brightness, self.colour = brightness, colour

    def normalize(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        return images

    def stages(self) -> dict[str, Stage]:
        return {"blocks": self._describe}

    def _describe(self, x: Maps) -> Maps:
        images, parts = x.astype(jnp.int32), []
        if self.brightness:
            bits = brightness_code(images, BRIGHTNESS_BLOCKS)
            parts.append(bits / bits.shape[1] ** 0.5)
        if self.colour:
            shares = colour_histograms(images, COLOUR_BLOCKS, BINS).reshape(x.shape[0], -1)
            parts.append(jnp.sqrt(shares * BINS / shares.shape[1]))
        return jnp.hstack(parts)[:, None, None]


BOTH = BackboneSpec(partial(Blocks, True, True))
BRIGHTNESS = BackboneSpec(partial(Blocks, True, False))
COLOUR = BackboneSpec(partial(Blocks, False, True))
