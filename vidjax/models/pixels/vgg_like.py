"""The UCF101 write-up's two networks from scratch. It gives their plan, and not their sizes."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
from flax import nnx

from vidjax.data.batches import Frames
from vidjax.models.heads import HeadSettings
from vidjax.models.heads.base import Logits, Mask, dense, dropout, mean_over_time
from vidjax.models.heads.recurrent import LSTMLayer, Recurrent
from vidjax.models.heads.volumes import Block, Volumes
from vidjax.models.pixels.base import PixelModel

MULTIPLES = (1, 2, 4, 8)  # of the first block's width
GRID = 5  # cells a side in the last maps, at 80 pixels


def colours_and_changes(clip: Frames, mask: Mask) -> Volumes:
    """Returns each frame beside its difference from the clip's mean.

    From colours alone, a network that starts from scratch learns the background and not the motion.
    """
    real = mask[..., None, None, None]
    x = jnp.where(real, clip.pixels / 64 - 1.8, 0)
    mean = x.sum(axis=1, keepdims=True) / jnp.maximum(real.sum(axis=1, keepdims=True), 1)
    change = jnp.where(real, x - mean, 0)
    power = mean_over_time(jnp.square(change).mean(axis=(2, 3, 4))[..., None], mask)
    return jnp.concatenate([x, change * jax.lax.rsqrt(power + 1e-3)[:, None, None, None]], axis=-1)


class Blocks(nnx.Module):
    """Four blocks that each halve the picture. With a `span` over 1, the later ones halve time."""

    def __init__(self, settings: HeadSettings, span: int, rngs: nnx.Rngs):
        widths = [(settings.width or 32) * multiple for multiple in MULTIPLES]
        # A stride in place of the first pooling spares the layer with the largest maps.
        self.blocks = nnx.List([Block([6, widths[0]], (span, 3), (1, 2), (1, 1), rngs)])
        for inputs, width in itertools.pairwise(widths):
            layers = [inputs] + [width] * settings.depth
            self.blocks.append(Block(layers, (span, 3), (1, 1), (min(span, 2), 2), rngs))
        self.outputs = widths[-1]

    def __call__(self, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
        for block in self.blocks:
            x, mask = block(x, mask)
        return x, mask


class LRCN(PixelModel):
    """A 2D network on each frame, feeding an LSTM (Donahue et al., 2015)."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.blocks = Blocks(settings, 1, rngs)
        features = GRID**2 * self.blocks.outputs
        self.norm = nnx.LayerNorm(features, rngs=rngs)
        self.lstm = Recurrent(
            LSTMLayer, dataclasses.replace(settings, features=features, depth=1), rngs
        )

    def volumes(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> tuple[Volumes, Mask]:
        seen = colours_and_changes(x, mask)
        alone, _ = self.blocks(seen.reshape(-1, 1, *seen.shape[2:]), mask.reshape(-1, 1))
        return alone.reshape(*mask.shape, *alone.shape[2:]), mask

    def decide(self, x: Volumes, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        x = jax.image.resize(x, (*mask.shape, GRID, GRID, x.shape[-1]), "linear")
        return self.lstm(self.norm(x.reshape(*mask.shape, -1)), mask, rngs)


class Network3D(PixelModel):
    """Convolutions over time as well as space (Tran et al., 2015)."""

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.blocks, self.rate = Blocks(settings, 3, rngs), settings.dropout
        self.hidden = dense(self.blocks.outputs, settings.hidden, rngs)
        self.classify = dense(settings.hidden, settings.classes, rngs)

    def volumes(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> tuple[Volumes, Mask]:
        return self.blocks(colours_and_changes(x, mask), mask)

    def decide(self, x: Volumes, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        x = nnx.relu(self.hidden(mean_over_time(x.mean(axis=(2, 3)), mask)))
        return self.classify(dropout(x, self.rate, rngs))
