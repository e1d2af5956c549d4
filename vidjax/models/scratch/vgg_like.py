"""The UCF101 write-up's two networks from scratch. It gives their plan, and not their sizes."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx

from vidjax.config.settings import AT_LEAST_0, AT_LEAST_1, setting
from vidjax.data.batches import Clips, Features
from vidjax.models.backbones.base import ClipBackbone, Stage, Volumes
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Outputs,
    Sequences,
    Vectors,
    dense,
    mean_over_time,
)
from vidjax.models.heads.recurrent import LSTM
from vidjax.models.heads.volumes import Block

MULTIPLES = (1, 2, 4, 8)  # of the first block's width


class Backbone3D(ClipBackbone):
    """Convolutions over time as well as space (Tran et al., 2015), in four blocks.

    Each block halves the picture, and the later ones halve time too.
    """

    @dataclasses.dataclass(frozen=True)
    class Settings:
        width: int = setting(32, AT_LEAST_0)  # channels of the first block
        depth: int = setting(1, AT_LEAST_1)  # convolutions in each later block

    input_size = 64
    kernel_frames: ClassVar[int] = 3

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        widths = [(settings.width or 32) * multiple for multiple in MULTIPLES]
        size = (self.kernel_frames, 3)
        pool = (min(self.kernel_frames, 2), 2)
        # A stride in place of the first pooling spares the layer with the largest maps.
        self.blocks = nnx.List([Block([6, widths[0]], size, (1, 2), (1, 1), rngs)])
        for inputs, width in itertools.pairwise(widths):
            self.blocks.append(Block([inputs] + [width] * settings.depth, size, (1, 1), pool, rngs))

    def prepare(self, clips: Clips, rngs: nnx.Rngs | None) -> Volumes:
        """Returns each frame beside its difference from the clip's mean.

        From colours alone, a network that starts from scratch learns the background, not motion.
        """
        real = clips.mask[..., None, None, None]
        colours = jnp.where(real, clips.frames / 64 - 1.8, 0)
        mean = colours.sum(axis=1, keepdims=True) / jnp.maximum(real.sum(axis=1, keepdims=True), 1)
        change = jnp.where(real, colours - mean, 0)
        power = mean_over_time(jnp.square(change).mean(axis=(2, 3, 4))[..., None], clips.mask)
        change *= jax.lax.rsqrt(power + 1e-3)[:, None, None, None]
        return jnp.concatenate([colours, change], axis=-1)

    def stages(self) -> dict[str, Stage]:
        return {f"block{number}": block for number, block in enumerate(self.blocks, 1)}


class Backbone2D(Backbone3D):
    """The same blocks on each frame alone."""

    kernel_frames = 1

    def stages(self) -> dict[str, Stage]:
        blocks = super().stages()
        return {name: functools.partial(_frame_by_frame, block) for name, block in blocks.items()}

    def summarize(self, stage_outputs: Sequence[Features]) -> Vectors:
        last = stage_outputs[-1]
        return mean_over_time(last.values.mean(axis=(2, 3)), last.mask)


def _frame_by_frame(block: Stage, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
    y, _ = block(x.reshape(-1, 1, *x.shape[2:]), mask.reshape(-1, 1))
    return y.reshape(*mask.shape, *y.shape[2:]), mask


class Conv3DHead(EmbeddingHead):
    """One ReLU layer on the mean over time and space."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        hidden: int = setting(128, AT_LEAST_1)

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        self.hidden = dense(settings.features, settings.hidden, rngs)
        self.classify = dense(settings.hidden, settings.classes, rngs)
        self.rate = settings.dropout

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        return nnx.relu(self.hidden(mean_over_time(x, mask)))


class LRCNHead(EmbeddingHead):
    """An LSTM over each frame's whole feature maps (Donahue et al., 2015)."""

    Settings = Conv3DHead.Settings
    grid = 5  # as the last maps are at 80 pixels

    def __init__(self, settings: Conv3DHead.Settings, rngs: nnx.Rngs):
        self.norm = nnx.LayerNorm(settings.features, rngs=rngs)
        self.lstm = LSTM(LSTM.Settings(**dataclasses.asdict(settings), depth=1), rngs)

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        return self.lstm.outputs(self.norm(x), mask, rngs)
