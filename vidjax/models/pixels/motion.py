"""A small 3D network over maps of motion, which gets the frames' times too."""

import math

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.data.batches import Frames
from vidjax.models.heads import HeadSettings
from vidjax.models.heads.base import Logits, Mask, dense, dropout, mean_over_time
from vidjax.models.heads.volumes import Activation, Conv3D, Volumes
from vidjax.models.pixels import maps
from vidjax.models.pixels.base import PixelModel

PATCH_FRAMES, PATCH_SIDE = 2, 4
# Each layer's size and stride, in time and space, and its width as a multiple of the first's.
LAYERS = (
    ((1, 3), (1, 1), 1),
    ((1, 3), (1, 2), 1.5),
    ((3, 1), (1, 1), 1.5),
    ((1, 3), (1, 1), 1.5),
    ((3, 3), (2, 2), 3),
    ((3, 1), (1, 1), 3),
    ((3, 3), (2, 2), 4),
)


class MotionNetwork(PixelModel):
    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        widths = [settings.width or 32]
        widths += [round(widths[0] * multiple) for _, _, multiple in LAYERS]
        self.from_patch = nnx.Linear(
            maps.COUNT * PATCH_FRAMES * PATCH_SIDE**2, widths[0], rngs=rngs
        )
        self.from_times = nnx.Linear(2 * PATCH_FRAMES, widths[0], use_bias=False, rngs=rngs)
        self.convs = nnx.List(
            [
                Conv3D(inputs, outputs, size, stride, rngs)
                for inputs, outputs, (size, stride, _) in zip(
                    widths, widths[1:], LAYERS, strict=False
                )
            ]
        )
        self.activations = nnx.List(list(map(Activation, widths)))
        frames_a_moment = PATCH_FRAMES * math.prod(step for _, (step, _), _ in LAYERS)
        moments = -(-settings.num_frames // frames_a_moment)
        self.hidden, self.rate = (
            dense(moments * widths[-1], settings.hidden, rngs),
            settings.dropout,
        )
        self.classify = nnx.Linear(
            settings.hidden, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def volumes(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> tuple[Volumes, Mask]:
        return self._layers(x, mask, rngs)[-1]

    def decide(self, x: Volumes, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        # The moments stay apart: what a motion means depends on how long after the release it is.
        joined = dropout(x.mean(axis=(2, 3)).reshape(len(x), -1), self.rate, rngs)
        joined = jnp.pad(joined, [(0, 0), (0, self.hidden.in_features - joined.shape[1])])
        return self.classify(nnx.relu(self.hidden(joined)))

    def embed(self, x: Frames, mask: Mask) -> Float[Array, "clips width"]:
        layers = self._layers(x, mask, None)
        means = jnp.hstack([mean_over_time(y.mean(axis=(2, 3)), real) for y, real in layers])
        return jnp.sqrt(means)  # Rectified values have long tails, which would hide a stranger.

    def _layers(
        self, clip: Frames, mask: Mask, rngs: nnx.Rngs | None
    ) -> list[tuple[Volumes, Mask]]:
        """Returns each layer's output, and which of its moments are real."""
        seen = maps.motion_maps(clip, mask)
        if rngs is not None:
            seen = maps.mirror_and_shift(rngs.dropout(), seen)
        clock = jnp.stack([clip.times - 1, maps.intervals(clip.times, mask) - 1])
        clock = _patches(jnp.where(mask, clock, 0)[..., None, None], 1)
        mask = mask[:, ::PATCH_FRAMES]
        x = self.from_patch(_patches(seen, PATCH_SIDE)) + self.from_times(clock)
        x = self.activations[0](x, mask)
        outputs = [(x, mask)]
        for conv, activation in zip(self.convs, self.activations[1:], strict=True):
            mask = mask[:, :: conv.stride[0]]
            y = activation(conv(x), mask)
            x = x + y if x.shape == y.shape else y
            outputs.append((x, mask))
        return outputs


def _patches(seen: maps.Maps, side: int) -> Volumes:
    """Returns blocks of PATCH_FRAMES x side x side values, each as one vector."""
    block = (PATCH_FRAMES, side, side)
    gaps = [(0, -size % part) for size, part in zip(seen.shape[2:], block, strict=True)]
    count, clips, frames, height, width = (seen := jnp.pad(seen, [(0, 0), (0, 0), *gaps])).shape
    outer = frames // PATCH_FRAMES, height // side, width // side
    blocks = seen.reshape(count, clips, outer[0], PATCH_FRAMES, outer[1], side, outer[2], side)
    return blocks.transpose(1, 2, 4, 6, 0, 3, 5, 7).reshape(clips, *outer, -1)
