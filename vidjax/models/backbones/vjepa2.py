"""V-JEPA 2's encoder (Assran et al., 2025), in which every patch of a clip attends to all."""

import dataclasses
import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.models.attention import Block, Encoder, Heads
from vidjax.models.backbones import vit
from vidjax.models.backbones.base import ClipBackbone, Maps, Volumes

MomentMask = Bool[Array, "clips moments"]


@dataclasses.dataclass(frozen=True)
class Sizes(vit.Sizes):
    tubelet: int  # the frames that make one moment


class Tubelets(nnx.Module):
    """Gives a token for each patch of each moment."""

    def __init__(self, sizes: Sizes, rngs: nnx.Rngs):
        self.length = sizes.tubelet
        tubelet = (sizes.tubelet, sizes.patch, sizes.patch)
        self.project = vit.PatchProjection(tubelet, sizes.encoder.width, rngs)

    def __call__(self, x: Volumes, mask: Bool[Array, "clips frames"]) -> tuple[Volumes, MomentMask]:
        # The last real frame is repeated to fill its tubelet, as the makers do with a still.
        moments = math.ceil(mask.shape[1] / self.length)
        last_real = jnp.maximum(mask.sum(axis=1, keepdims=True) - 1, 0)
        frames = jnp.minimum(jnp.arange(moments * self.length), last_real)
        filled = x[jnp.arange(len(x))[:, None], frames]
        return self.project(filled), mask[:, :: self.length]


class SpaceTimeBlock(nnx.Module):
    def __init__(self, sizes: Encoder, rngs: nnx.Rngs, last: bool):
        self.block = Block(sizes, rngs, last)

    def __call__(self, x: Volumes, mask: MomentMask) -> tuple[Volumes, MomentMask]:
        clips, moments, height, across, width = x.shape
        real_tokens = jnp.repeat(mask, height * across, axis=1)
        rotate = partial(_rotate, (moments, height, across))
        tokens = self.block(x.reshape(clips, -1, width), real_tokens[:, None], rotate=rotate)
        return tokens.reshape(x.shape), mask


def _rotate(grid: tuple[int, int, int], x: Heads) -> Heads:
    """Gives a third of each head's channels a rotary position in time, a third in each side."""
    pairs = x.shape[-1] // 6
    places = np.indices(grid).reshape(3, -1).T
    angles = places[..., None] / 10_000 ** (np.arange(pairs) / pairs)
    # The angles are tiled, and not repeated for the two channels of a pair. The weights were
    # trained that way, although it is then no true rotation.
    angles = np.tile(angles, 2).reshape(len(places), 1, -1)
    angles = np.pad(angles, [(0, 0), (0, 0), (0, x.shape[-1] - 6 * pairs)])
    turned = jnp.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)
    return x * jnp.asarray(np.cos(angles), x.dtype) + turned * jnp.asarray(np.sin(angles), x.dtype)


class VJEPA2(vit.VisionTransformer, ClipBackbone):
    takes_one_frame = True

    def __init__(self, sizes: Sizes, rngs: nnx.Rngs):
        blocks = vit.stack(SpaceTimeBlock, sizes.encoder, rngs)
        super().__init__(sizes, Tubelets(sizes, rngs), blocks)

    def maps(self, x: Float[Array, "moments height width channels"]) -> Maps:
        return x
