"""A small network for a fall seen at fixed moments by a steady camera, as the fabric clips are."""

import dataclasses
import functools
from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx

from vidjax.config.settings import AT_LEAST_0, setting
from vidjax.data.batches import Clips, Features
from vidjax.models.backbones.base import ClipBackbone, Stage, Volumes
from vidjax.models.heads.base import Mask, Outputs, Sequences, Vectors, mean_over_time
from vidjax.models.heads.volumes import Activation, Conv3D
from vidjax.models.scratch import maps, motion

# The first layers are shared by the phases of the fall, and the later ones read all side by side.
PATCH_FRAMES, PATCH_SIDE, PHASES = 4, 4, 3
# Each later layer's stride, and its width as a multiple of the first's.
LAYERS = ((2, 2.5), (1, 2.5), (2, 4), (1, 4))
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
            maps.COUNT * PATCH_FRAMES * PATCH_SIDE**2, first, use_bias=False, rngs=rngs
        )
        self.convs = nnx.List([Conv3D(first, first, (1, 3), (1, 1), rngs)])
        widths, inputs = [first, first], PHASES * first
        for stride, multiple in LAYERS:
            widths.append(round(first * multiple))
            self.convs.append(Conv3D(inputs, widths[-1], (1, 3), (1, stride), rngs))
            inputs = widths[-1]
        self.activations = nnx.List([Activation(width) for width in widths])

    def prepare(self, clips: Clips, rngs: nnx.Rngs | None) -> maps.Maps:
        planes = jnp.moveaxis(jnp.asarray(clips.frames), -1, 0)
        if rngs is not None:
            planes = maps.mirror_and_shift(rngs.dropout(), planes, signed=False)
        return maps.change_maps(planes, clips.mask)

    def stages(self) -> dict[str, Stage]:
        layers = {
            f"layer{n + 1}": functools.partial(self._layer, n) for n in range(len(self.convs))
        }
        return {"patches": self._project, **layers}

    def summarize(self, stage_outputs: Sequence[Features]) -> Vectors:
        means = [mean_over_time(x.mean(axis=(2, 3)), mask) for x, mask, _ in stage_outputs[2:]]
        # The square root compresses ReLU tails for the novelty score.
        return jnp.sqrt(jnp.hstack(means))

    def _project(self, changes: maps.Maps, mask: Mask) -> tuple[Volumes, Mask]:
        blocks = maps.blocks(changes, PATCH_FRAMES, PATCH_SIDE)
        kernel = self.from_patch.kernel[...]
        kernel = kernel.reshape(maps.COUNT, PATCH_FRAMES, PATCH_SIDE, PATCH_SIDE, -1)
        # On a CPU, this is quicker than laying each patch out as a vector first.
        x = jnp.einsum("mbtfrycx,mfyxo->btrco", blocks, kernel)
        mask = mask[:, ::PATCH_FRAMES]
        return self.activations[0](x, mask), mask

    def _layer(self, number: int, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
        if number == 1:
            x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % PHASES), (0, 0), (0, 0), (0, 0)])
            x = jnp.concatenate([x[:, phase::PHASES] for phase in range(PHASES)], axis=-1)
            mask = mask[:, ::PHASES]
        y = self.activations[number + 1](self.convs[number](x), mask)
        return (x + y if x.shape == y.shape else y), mask


class DrapeHead(motion.MotionHead):
    """Scores its outputs, as bins in order, by a bell whose mean and width it learns.

    Every example then teaches every bin, which a free score for each would not.
    """

    frames_a_moment = PATCH_FRAMES * PHASES

    def __init__(self, settings: motion.MotionHead.Settings, rngs: nnx.Rngs):
        super().__init__(dataclasses.replace(settings, classes=2), rngs)
        self.bins = settings.classes

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        outputs = super().outputs(x, mask, rngs)
        mean, doubt = jnp.split(_GAIN * outputs.logits, 2, axis=1)
        if self.bins == 1:  # A plain number has no bins.
            return outputs._replace(logits=mean)
        # Without bounds, training escapes its first errors by making the bell flat for good.
        deviation = _NARROWEST + (_WIDEST - _NARROWEST) * nnx.sigmoid(doubt + 1)
        distances = (jnp.linspace(-2, 2, self.bins) - mean) / deviation
        return outputs._replace(logits=-0.5 * distances**2)
