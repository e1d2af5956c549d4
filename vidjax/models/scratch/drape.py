"""A small network for a fall seen at fixed moments by a steady camera, as the fabric clips are."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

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
from vidjax.models.heads.volumes import Activation, Conv3D
from vidjax.models.scratch import changes

# The first layers are shared by the phases of the fall, and the later ones read all side by side.
PATCH_FRAMES, PATCH_SIDE, PHASES = 4, 4, 3
_BLOCK = (PHASES * PATCH_FRAMES, PATCH_SIDE, PATCH_SIDE, 1)  # of a map, which it reads whole
# Each later layer's stride, and its width as a multiple of the first's.
LAYERS = ((2, 2.5), (1, 2.5), (2, 4), (1, 4))
# Shifts in pixels. A prediction is the mean over them and their mirror images, which is steadier.
VIEWS = ((0, 0), (2, 1), (-3, 2), (1, -3), (-2, -2), (3, 3))
# The bell's deviation, where the bins span 4, and the gain that keeps its first steps small.
_NARROWEST, _WIDEST, _GAIN = 0.1, 1.3, 0.25


class DrapeBackbone(ClipBackbone):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        width: int = setting(32, AT_LEAST_0)  # channels of the first layer

    input_size = 64

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        first = settings.width or 32
        self.from_patch = nnx.Linear(
            changes.COUNT * PATCH_FRAMES * PATCH_SIDE**2, first, use_bias=False, rngs=rngs
        )
        self.convs = nnx.List([Conv3D(first, first, (1, 3), (1, 1), rngs)])
        widths, inputs = [first, first], PHASES * first
        for stride, multiple in LAYERS:
            widths.append(round(first * multiple))
            self.convs.append(Conv3D(inputs, widths[-1], (1, 3), (1, stride), rngs))
            inputs = widths[-1]
        self.activations = nnx.List([Activation(width) for width in widths])

    def prepare(self, clips: Clips, rngs: nnx.Rngs | None) -> list[changes.Map]:
        """Returns the maps of one random view in training, and else of all the VIEWS in a row."""
        rgb = changes.planes(jnp.asarray(clips.frames))
        if rngs is not None:
            rgb = changes.random_view(rngs.dropout(), rgb)
        maps = [_padded(each, _BLOCK) for each in changes.change_maps(rgb, clips.mask)]
        return maps if rngs is not None else list(map(_in_all_views, maps))

    def stages(self) -> dict[str, Stage]:
        layers = {
            f"layer{n + 1}": functools.partial(self._layer, n) for n in range(len(self.convs))
        }
        return {"patches": self._project, **layers}

    def summarize(self, stage_outputs: Sequence[Features]) -> Vectors:
        means = [mean_over_time(x.mean(axis=(2, 3)), mask) for x, mask, _ in stage_outputs[2:]]
        # The square root compresses ReLU tails for the novelty score.
        return jnp.sqrt(jnp.hstack(means))

    def _project(self, maps: list[changes.Map], mask: Mask) -> tuple[Volumes, Mask]:
        kernels = jnp.split(self.from_patch.kernel[...], len(maps))
        first, *others = (
            jnp.einsum("vtrcb,vo->trcbo", changes.patches(each, PATCH_FRAMES, PATCH_SIDE), kernel)
            for kernel, each in zip(kernels, maps, strict=True)
        )
        x = jax.lax.optimization_barrier(jnp.moveaxis(sum(others, first), 3, 0))
        mask = _padded(mask, (1, _BLOCK[0]))[:, ::PATCH_FRAMES]
        mask = jnp.tile(mask, (1, x.shape[1] // mask.shape[1]))
        return self.activations[0](x, mask), mask

    def _layer(self, number: int, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
        if number == 1:
            x = jnp.concatenate([x[:, phase::PHASES] for phase in range(PHASES)], axis=-1)
            mask = mask[:, ::PHASES]
        y = self.activations[number + 1](self.convs[number](x), mask)
        return (x + y if x.shape == y.shape else y), mask


class DrapeHead(EmbeddingHead):
    """Scores its outputs, as bins in order, by a bell whose mean and width it learns.

    Every example then teaches every bin, which a free score for each would not.
    """

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        hidden: int = setting(128, AT_LEAST_1)

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        self.hidden = dense(settings.features, settings.hidden, rngs)
        self.classify = nnx.Linear(
            settings.hidden, 2, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.rate, self.bins = settings.dropout, settings.classes

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        return mean_over_time(nnx.relu(self.hidden(x)), mask)

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        outputs = super().outputs(x, mask, rngs)
        mean, doubt = jnp.split(_GAIN * outputs.logits, 2, axis=1)
        if self.bins == 1:  # A plain number has no bins.
            return outputs._replace(logits=mean)
        # Without bounds, training escapes its first errors by making the bell flat for good.
        deviation = _NARROWEST + (_WIDEST - _NARROWEST) * nnx.sigmoid(doubt + 1)
        distances = (jnp.linspace(-2, 2, self.bins) - mean) / deviation
        return outputs._replace(logits=-0.5 * distances**2)


def _in_all_views(x: changes.Map) -> changes.Map:
    views = [jnp.roll(x, shift, axis=(1, 2)) for shift in VIEWS]
    return jnp.concatenate([*views, *(view[:, :, ::-1] for view in views)])


def _padded(x: Array, multiples: Sequence[int]) -> Array:
    """Pads each axis to a multiple of its number."""
    return jnp.pad(x, [(0, -size % n) for size, n in zip(x.shape, multiples, strict=True)])
