"""A small 3D network over maps of motion, which gets the frames' times too."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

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
    dropout,
    mean_over_time,
    side_by_side,
)
from vidjax.models.heads.volumes import Activation, Conv3D
from vidjax.models.scratch import maps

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


class MotionBackbone(ClipBackbone):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        width: int = setting(32, AT_LEAST_0)  # channels of the first layer

    input_size = 64
    uses_times = True

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        first = settings.width or 32
        widths = [first] + [round(first * multiple) for _, _, multiple in LAYERS]
        self.from_patch = nnx.Linear(maps.COUNT * PATCH_FRAMES * PATCH_SIDE**2, first, rngs=rngs)
        self.from_times = nnx.Linear(2 * PATCH_FRAMES, first, use_bias=False, rngs=rngs)
        self.convs = nnx.List[Conv3D]()
        for number, (size, stride, _) in enumerate(LAYERS):
            self.convs.append(Conv3D(widths[number], widths[number + 1], size, stride, rngs))
        self.activations = nnx.List([Activation(width) for width in widths])

    def prepare(self, clips: Clips, rngs: nnx.Rngs | None) -> Any:
        """Returns patches of the maps of motion, and of the clock."""
        motion = maps.motion_maps(clips)
        if rngs is not None:
            motion = maps.mirror_and_shift(rngs.dropout(), motion)
        clock = jnp.stack([clips.times - 1, maps.intervals(clips.times, clips.mask) - 1])
        clock = jnp.where(clips.mask, clock, 0)[..., None, None]
        return maps.patches(motion, PATCH_FRAMES, PATCH_SIDE), maps.patches(clock, PATCH_FRAMES, 1)

    def stages(self) -> dict[str, Stage]:
        layers = {f"layer{n + 1}": functools.partial(self._layer, n) for n in range(len(LAYERS))}
        return {"patches": self._project, **layers}

    def summarize(self, stage_outputs: Sequence[Features]) -> Vectors:
        means = [mean_over_time(x.mean(axis=(2, 3)), mask) for x, mask, _ in stage_outputs]
        # The square root compresses ReLU tails for the novelty score.
        return jnp.sqrt(jnp.hstack(means))

    def _project(self, patches: tuple[Volumes, Volumes], mask: Mask) -> tuple[Volumes, Mask]:
        motion, clock = patches
        mask = mask[:, ::PATCH_FRAMES]
        return self.activations[0](self.from_patch(motion) + self.from_times(clock), mask), mask

    def _layer(self, number: int, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
        conv, activation = self.convs[number], self.activations[number + 1]
        mask = mask[:, :: conv.stride[0]]
        y = activation(conv(x), mask)
        return (x + y if x.shape == y.shape else y), mask


class MotionHead(EmbeddingHead):
    """Keeps the moments apart: what a motion means depends on how long after the release it is."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        hidden: int = setting(128, AT_LEAST_1)

    frames_a_moment = PATCH_FRAMES * math.prod(step for _, (step, _), _ in LAYERS)

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        moments = math.ceil(settings.num_frames / self.frames_a_moment)
        self.hidden = dense(moments * settings.features, settings.hidden, rngs)
        self.classify = nnx.Linear(
            settings.hidden, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.rate = settings.dropout

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        joined = side_by_side(x, mask, self.hidden.in_features)
        embedding = nnx.relu(self.hidden(dropout(joined, self.rate, rngs)))
        return Outputs(self.classify(embedding), embedding)
