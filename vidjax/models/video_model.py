"""The one model: a backbone, a fixed scaling of its features, and a head."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, UInt8

from vidjax.base.errors import UserError
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Clips, Features
from vidjax.models import arrays, foreground, precision
from vidjax.models.backbones.base import Backbone, StageWrapper, as_it_is
from vidjax.models.heads.base import Head, Outputs, mean_over_time


class VideoModel(nnx.Module):
    """Turns clips into logits, in two parts: `frozen`, which is cached, and then `trainable`.

    If any stage of the backbone trains, the frozen part passes the frames on as they are. Feature
    maps would take more room than frames, and could not be augmented anew in each step.
    """

    def __init__(
        self,
        backbone: Backbone,
        head: Head,
        num_features: int,
        *,
        trained_stages: Sequence[str] = (),
        dtype: str = "float32",
        remat: bool = False,
        augmentation: Augmentation | None = None,
    ):
        self.backbone = backbone
        self.centre = nnx.Variable(np.zeros(num_features, np.float32))
        self.spread = nnx.Variable(np.ones(num_features, np.float32))
        self.head = head
        self.trained_stages = tuple(trained_stages)
        self.dtype = dtype  # in which the backbone computes
        self.remat = remat
        self.augmentation = augmentation

    def __call__(
        self,
        clips: Clips | UInt8[Any, "clips frames height width 3"],
        *,
        rngs: nnx.Rngs | None = None,
    ) -> Outputs:
        """`rngs` is given in training only. A bare array stands for clips without padding."""
        if not isinstance(clips, Clips):
            if self.backbone.uses_times:
                raise UserError("This model reads the frames' times too, so give it vidjax.Clips.")
            shape = clips.shape[:2]
            clips = Clips(clips, jnp.ones(shape, bool), jnp.zeros(shape))
        return self.trainable(self.frozen(clips), rngs=rngs)

    def frozen(self, clips: Clips, wrap_stage: StageWrapper = as_it_is) -> Features:
        """Returns what training never changes, which is what the cache stores."""
        if self.trained_stages:
            return Features(*clips)
        with precision.products_in(self.dtype):
            return self.pooled(self.stage_outputs(clips, wrap_stage)[-1], clips)

    def trainable(self, features: Features, *, rngs: nnx.Rngs | None = None) -> Outputs:
        with precision.products_in(self.dtype):
            if self.trained_stages:
                return self._from_frames(Clips(*features), rngs)
            return self.classify(features, rngs)

    def _from_frames(self, clips: Clips, rngs: nnx.Rngs | None) -> Outputs:
        if rngs is not None and self.augmentation is not None:
            keys = jax.random.split(rngs.dropout(), len(clips.frames))
            clips = clips._replace(frames=self.augmentation.of_clips(keys, clips.frames))
        stage_outputs = self.stage_outputs(clips, _rematerialised if self.remat else as_it_is, rngs)
        outputs = self.classify(self.pooled(stage_outputs[-1], clips), rngs)
        summary = self.backbone.summarize(stage_outputs)
        return outputs if summary is None else outputs._replace(summary=summary)

    def stage_outputs(
        self, clips: Clips, wrap_stage: StageWrapper = as_it_is, rngs: nnx.Rngs | None = None
    ) -> list[Features]:
        """Runs the backbone. Its parameters stay in float32, and only their use is rounded."""
        if self.dtype == "float32":
            return self.backbone.encode(clips, self.dtype, wrap_stage, rngs)
        graph, state = nnx.split(self.backbone)
        rounded = nnx.merge(graph, jax.tree.map(lambda x: jnp.asarray(x, self.dtype), state))
        return rounded.encode(clips, self.dtype, wrap_stage, rngs)

    def pooled(self, last: Features, clips: Clips) -> Features:
        """Returns what the head reads of the backbone's last output for these clips."""
        return pooled(self.backbone, type(self.head), last, clips)

    def classify(self, features: Features, rngs: nnx.Rngs | None = None) -> Outputs:
        """Runs the head on the backbone's pooled features."""
        x = jnp.where(features.mask[..., None], self.scaled(features.values), 0)
        outputs = self.head.outputs(x, features.mask, rngs)
        if outputs.summary is not None:
            return outputs
        return outputs._replace(summary=mean_over_time(x, features.mask))

    def scaled(self, x: Float[Any, "... features"]) -> Float[Any, "... features"]:
        return (x - self.centre.get_value()) / self.spread.get_value()

    def standardize(self, clips: Iterable[Float[np.ndarray, "frames features"]]) -> None:
        """Gives the features of these training clips zero mean and about unit variance."""
        from sklearn.preprocessing import StandardScaler  # Late, since prediction needs none.

        scaler = StandardScaler()
        for frames in clips:
            scaler.partial_fit(frames)
        # The floor keeps a feature that hardly fires in training from dominating when it does.
        floor = 0.1 * scaler.var_.mean() + 1e-12
        self.centre.set_value(scaler.mean_.astype(np.float32))
        self.spread.set_value(np.sqrt(scaler.var_ + floor).astype(np.float32))

    def training_spans(self, moments: int) -> list[slice]:
        """Returns the stretches of a clip's cached features that are each one training example."""
        if self.head.trains_on_frames:
            return [slice(moment, moment + 1) for moment in range(moments)]
        return [slice(0, moments)]

    def trainable_names(self) -> set[str]:
        """Returns the names of the parameters of the head and of the stages that train."""
        stages = self.backbone.stages()
        if self.trained_stages == tuple(stages):
            return arrays.parameter_names(self, [self.head, self.backbone])
        modules = [stages[name] for name in self.trained_stages]
        if not all(isinstance(module, nnx.Module) for module in modules):
            raise UserError("To be fine-tuned, a backbone's stages must be modules, not functions.")
        return arrays.parameter_names(self, [self.head, *modules])


def pooled(backbone: Backbone, head: type[Head], last: Features, clips: Clips) -> Features:
    """Returns a vector for each moment, of the kind that a class of head reads."""
    scene = backbone.pooled(last, head.grid)
    if not head.reads_foreground:
        return scene
    maps = backbone.maps(last.values.reshape(-1, *last.values.shape[2:])).astype(jnp.float32)
    return foreground.appended(scene, maps.reshape(*last.mask.shape, *maps.shape[1:]), clips)


def _rematerialised(stage: Any) -> Any:
    """Returns a stage that is computed again in the backward pass, and so stores nothing."""
    return jax.checkpoint(lambda *inputs: stage(*inputs))
