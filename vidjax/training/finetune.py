"""Training a backbone's later stages together with the head."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.data.batches import Frames
from vidjax.features.extractor import Extractor
from vidjax.features.frozen import freeze
from vidjax.models.backbones import Backbone
from vidjax.models.classifier import Classifier
from vidjax.models.heads.base import Logits, Mask, Sequences, Vectors


class FineTuned(nnx.Module):
    """Frames in, logits out. The stages before `model.finetune_from` run in their frozen form."""

    def __init__(self, extractor: Extractor, classifier: Classifier, config: ConfigDict):
        self.backbone, self.classifier = extractor.weights.build(), classifier
        places = {name: place for place, name in enumerate(self.backbone.stages())}
        self.first = look_up(places, config.model.finetune_from, f"{config.model.backbone} stage")
        self.frozen = freeze(extractor.weights.build(), jax.default_backend() == "cpu")
        types = {"auto": extractor.dtype, "float32": jnp.float32, "bfloat16": jnp.bfloat16}
        self.dtype = jnp.dtype(look_up(types, config.train.precision, "precision")).name
        self.grid, self.remat = extractor.grid, config.train.remat

    def trainable(self) -> Callable[[Any, Any], bool]:
        """Returns the filter for the parameters of the head and of the later stages."""
        stages = list(self.backbone.stages().values())[self.first :]
        if not all(isinstance(stage, nnx.Module) for stage in stages):
            raise UserError("To be fine-tuned, a backbone's stages must be modules, not functions.")
        chosen = {id(node) for _, node in nnx.iter_graph([self.classifier, *stages])}
        paths = {
            path
            for path, node in nnx.iter_graph(self)
            if isinstance(node, nnx.Param) and id(node) in chosen
        }
        return lambda path, _: path in paths

    def __call__(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.classifier(self._features(x), mask, rngs)

    def dense_outputs(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None) -> list[Vectors]:
        return self.classifier.dense_outputs(self._features(x), mask, rngs)

    def _features(self, clips: Frames) -> Sequences:
        frozen, backbone = self._cast(self.frozen), self._cast(self.backbone)
        x = backbone.normalize(clips.pixels.reshape(-1, *clips.pixels.shape[2:])).astype(self.dtype)
        for stage in list(frozen.stages().values())[: self.first]:
            x = stage(x)
        for stage in list(backbone.stages().values())[self.first :]:
            x = jax.checkpoint(lambda x, stage=stage: stage(x))(x) if self.remat else stage(x)
        x = jax.lax.optimization_barrier(x).astype(jnp.float32)  # as in the extractor
        return backbone.features(x, self.grid).reshape(*clips.times.shape, -1)

    def _cast(self, backbone: Backbone) -> Backbone:
        """The parameters stay in float32, and only their use is rounded."""
        graph, state = nnx.split(backbone)
        return nnx.merge(graph, jax.tree.map(lambda leaf: jnp.asarray(leaf, self.dtype), state))
