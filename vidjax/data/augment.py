"""Random rotation, shift, zoom and flip, on the device."""

import dataclasses

import dm_pix
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt8


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The most that a clip is changed, either way."""

    rotation: float = 0.0  # degrees
    shift: float = 0.0  # as a fraction of the frame
    zoom: float = 0.0
    flip: bool = False

    def __call__(
        self, key: PRNGKeyArray, frame: UInt8[Array, "height width 3"]
    ) -> UInt8[Array, "height width 3"]:
        """Returns the frame as `key` changes it. All the frames of a clip get the same key."""
        turn, zoom, down, across, side = jax.random.uniform(key, (5,), minval=-1)
        cos, sin = (f(jnp.radians(self.rotation) * turn) for f in (jnp.cos, jnp.sin))
        mirror = jnp.where(self.flip & (side < 0), -1, 1)
        # Maps a pixel of the result to its place in the source.
        linear = jnp.array([[cos, -sin * mirror], [sin, cos * mirror]]) / (1 + self.zoom * zoom)
        size = jnp.array(frame.shape[:2])
        centre = (size - 1) / 2
        with jax.default_matmul_precision("highest"):
            offset = centre - linear @ (centre + self.shift * size * jnp.array([down, across]))
            moved = dm_pix.affine_transform(
                frame.astype(jnp.float32),
                jnp.eye(3).at[:2, :2].set(linear),
                offset=jnp.append(offset, 0),
            )
        return jnp.round(moved).astype(jnp.uint8)
