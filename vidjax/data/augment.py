"""Random rotation, shift, zoom and flip, on the device."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax.scipy import ndimage
from jaxtyping import Array, PRNGKeyArray, UInt8
from ml_collections import ConfigDict


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The most that a clip is changed, either way."""

    rotation: float = 0.0  # degrees
    shift: float = 0.0  # as a fraction of the frame
    zoom: float = 0.0
    flip: bool = False

    @classmethod
    def of(cls, augment: ConfigDict) -> "Augmentation | None":
        """Returns the augmentation that a config's `augment` asks for, if it asks for any."""
        asked = cls(augment.rotation, augment.shift, augment.zoom, augment.flip)
        return None if asked == cls() else asked

    def of_clips(
        self, keys: PRNGKeyArray, clips: UInt8[Array, "clips frames height width 3"]
    ) -> UInt8[Array, "clips frames height width 3"]:
        """Changes each clip as its own key draws, and all the frames of a clip alike."""
        return jax.vmap(jax.vmap(self, (None, 0)))(keys, clips)

    def __call__(
        self, key: PRNGKeyArray, frame: UInt8[Array, "height width 3"]
    ) -> UInt8[Array, "height width 3"]:
        """Returns the frame as `key` changes it."""
        turn, zoom, down, across, side = jax.random.uniform(key, (5,), minval=-1)
        cos, sin = (f(jnp.radians(self.rotation) * turn) for f in (jnp.cos, jnp.sin))
        mirror = jnp.where(self.flip & (side < 0), -1, 1)
        height, width, _ = frame.shape
        row, column = jnp.indices((height, width))
        # Where in the source each pixel of the result lies. Beyond its edge, the edge repeats.
        y = (row - (height - 1) / 2 - self.shift * height * down) / (1 + self.zoom * zoom)
        x = (
            (column - (width - 1) / 2 - self.shift * width * across)
            / (1 + self.zoom * zoom)
            * mirror
        )
        source = cos * y - sin * x + (height - 1) / 2, sin * y + cos * x + (width - 1) / 2
        sample = functools.partial(
            ndimage.map_coordinates, coordinates=source, order=1, mode="nearest"
        )
        channels = jax.vmap(sample, in_axes=2, out_axes=2)(frame.astype(jnp.float32))
        return jnp.round(channels).astype(jnp.uint8)
