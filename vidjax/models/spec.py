"""From a config's `model` keys to a VideoModel."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from vidjax.base import sources
from vidjax.base.errors import UserError
from vidjax.base.registry import look_up
from vidjax.config import settings
from vidjax.data.augment import Augmentation
from vidjax.data.batches import Clips, Features, spec_of
from vidjax.data.examples import Dataset
from vidjax.models import arrays, foreground, layout, text
from vidjax.models import precision as precision_lib
from vidjax.models import weights as weights_lib
from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec
from vidjax.models.backbones.base import traced_once
from vidjax.models.backbones.spec import abstract
from vidjax.models.heads import HEADS, Head, HeadFactory, words
from vidjax.models.scratch import NETWORKS
from vidjax.models.video_model import VideoModel, pooled

NO_BACKBONE = "none"


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The parts that a config's `model` section names, before any weights are read."""

    keys: Mapping[str, Any]  # that section
    backbone: BackboneSpec  # with its settings
    head: HeadFactory

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Architecture":
        backbone_name, head_name = keys["backbone"], keys["head"]
        if head_name == words.NAME:
            return cls._with_words(keys)
        from_scratch = backbone_name == NO_BACKBONE
        look_up(dict.fromkeys([*HEADS, *NETWORKS]), head_name, "head")
        if head_name not in (NETWORKS if from_scratch else HEADS):
            raise UserError(
                f"model.head={head_name} does not go with model.backbone={backbone_name}. The "
                f"backbone is none for the networks that train from scratch "
                f"({', '.join(NETWORKS)}), and for no other."
            )
        if "/" in backbone_name and backbone_name not in BACKBONES:
            raise UserError(
                f"{backbone_name} looks like a checkpoint, which goes in model.weights. Set "
                "model.backbone to a backbone of its family, such as dinov2-small or xclip-base."
            )
        if from_scratch:
            backbone, head = NETWORKS[head_name]
        else:
            backbone, head = look_up(BACKBONES, backbone_name, "backbone"), HEADS[head_name]
            backbone = weights_lib.sized(backbone_name, backbone, keys.get("weights", "imagenet"))
        return cls(dict(keys), backbone.configured(keys), head)

    @classmethod
    def _with_words(cls, keys: Mapping[str, Any]) -> "Architecture":
        """A zero-shot run's head is sized by the same checkpoint as its backbone."""
        text.check_knows_words(keys["backbone"])
        backbone = cls.of({**keys, "head": "mean"}).backbone
        return cls(dict(keys), backbone, functools.partial(words.Words, text.scorer_for(backbone)))

    @property
    def needs_exclusive_outputs(self) -> bool:
        return _class_of(self.head).needs_exclusive_outputs

    @property
    def takes_any_length(self) -> bool:
        """Says whether a long clip may have more frames. A backbone that trains has no room."""
        return _class_of(self.head).takes_any_length and not self.trained_stages

    def check(self) -> None:
        """Raises for settings that the parts do not accept."""
        if self.keys["head"] == words.NAME:
            raise UserError(
                "The words head is made by `vidjax zeroshot`, and cannot be trained. "
                "To train on labelled data, start from --config folder."
            )
        self.head_settings(features=1, classes=1, num_frames=1)
        name, first = self.keys["backbone"], self.keys.get("finetune_from")
        if first and not self.has_weights:
            raise UserError(f"model.backbone={name} has nothing for model.finetune_from to tune.")
        if first:
            look_up(self.abstract_backbone.stages(), first, f"{name} stage")
        if first and _class_of(self.head).needs_fixed_features:
            raise UserError(
                f"The {self.keys['head']} head is fitted to fixed features. "
                "Set model.finetune_from to nothing."
            )
        if self.input_size < self.abstract_backbone.min_size:
            least = self.abstract_backbone.min_size
            raise UserError(f"For {name}, model.frame_size must be at least {least}.")

    @property
    def abstract_backbone(self) -> Backbone:
        return abstract(self.backbone)

    @property
    def from_scratch(self) -> bool:
        return self.keys["backbone"] == NO_BACKBONE

    @property
    def has_weights(self) -> bool:
        """Says whether the backbone starts from weights that `model.weights` names."""
        return not self.from_scratch and bool(layout.shapes(self.backbone))

    @property
    def input_size(self) -> int:
        return self.keys.get("frame_size") or self.abstract_backbone.input_size

    @property
    def trained_stages(self) -> tuple[str, ...]:
        stages = tuple(self.abstract_backbone.stages())
        if self.from_scratch:
            return stages
        first = self.keys.get("finetune_from")
        return stages[stages.index(first) :] if first else ()

    @property
    def default_settings(self) -> dict[str, Any]:
        """Returns the `model` keys that the backbone and the head declare, with their defaults."""
        return settings.defaults(_class_of(self.head).Settings) | self.backbone.defaults()

    @property
    def settings(self) -> dict[str, Any]:
        """Returns the value of each of those keys."""
        return {
            name: default if self.keys.get(name) is None else self.keys[name]
            for name, default in self.default_settings.items()
        }

    @functools.cached_property
    def plugins(self) -> dict[str, str]:
        """Returns a digest of the code of each part that a user has brought."""
        digests = {
            f"backbone {self.keys['backbone']}": sources.digest(self.backbone.build),
            f"head {self.keys['head']}": sources.digest(self.head),
        }
        return {part: digest for part, digest in digests.items() if digest}

    def head_settings(self, **sizes: int) -> Head.Settings:
        return settings.fill(_class_of(self.head).Settings, self.keys, "model", **sizes)

    def read_weights(self, source: Any) -> weights_lib.Weights:
        """Returns the weights that `model.weights` names, which the backbone is sized for."""
        if not self.has_weights:
            return weights_lib.Weights(self.keys["backbone"], self.backbone, "none", {})
        return weights_lib.resolve(self.keys["backbone"], source, self.backbone)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """All that it takes to build a VideoModel, and to name its cached features."""

    architecture: Architecture
    weights: weights_lib.Weights
    num_frames: int
    num_outputs: int
    precision: str = "auto"
    remat: bool = False
    augmentation: Augmentation | None = None

    def build(self, seed: int = 0) -> VideoModel:
        """Returns the model with the backbone's weights, and all else drawn from the seed."""
        backbone, head = jax.jit(self._new_parts)(jax.random.key(seed))
        return self._assemble(backbone, head)

    def build_abstract(self) -> VideoModel:
        """Returns the same with shapes in place of what is drawn, for a checkpoint to fill."""
        return self._assemble(*nnx.eval_shape(lambda: self._new_parts(jax.random.key(0))))

    def _new_parts(self, key: jax.Array) -> tuple[Backbone | None, Head]:
        rngs, parts = nnx.Rngs(key), self.architecture
        backbone = parts.backbone.create(rngs) if parts.from_scratch else None
        sizes = {"features": self.num_features, "classes": self.num_outputs}
        return backbone, parts.head(parts.head_settings(**sizes, num_frames=self.num_frames), rngs)

    def _assemble(self, new_backbone: Backbone | None, head: Head) -> VideoModel:
        return VideoModel(
            self.weights.build() if new_backbone is None else new_backbone,
            head,
            self.num_features,
            trained_stages=self.architecture.trained_stages,
            dtype=self.dtype,
            remat=self.remat,
            augmentation=self.augmentation,
        )

    @property
    def dtype(self) -> str:
        if self.precision != "auto":
            return self.precision
        if not self.architecture.has_weights:
            return "float32"
        # A CPU gains only in frozen layers, and accuracy is measured only for vidjax's backbones.
        is_plugin = bool(sources.digest(self.architecture.backbone.build))
        return precision_lib.fastest(suits_cpu=not (self.architecture.trained_stages or is_plugin))

    @property
    def grid(self) -> int:
        return self._head.grid

    @property
    def _head(self) -> type[Head]:
        return _class_of(self.architecture.head)

    @property
    def scene_width(self) -> int:
        """Returns how many of a moment's features, from the first on, are the backbone's own."""
        width = self.num_features
        return foreground.widths(width)[0] if self._head.reads_foreground else width

    @property
    def num_features(self) -> int:
        return int(self._pooled_piece.values.shape[-1])

    @functools.cached_property
    def frames_a_piece(self) -> int:
        """Returns how many of a clip's frames the model's frozen part needs together."""
        if self.architecture.trained_stages:
            return 1
        return self.frames_together

    @property
    def frames_together(self) -> int:
        """Returns how many frames the backbone and its pooling need together."""
        if self._head.reads_foreground:
            return self.num_frames
        return self.architecture.abstract_backbone.frames_a_piece(self.num_frames)

    def feature_spec(self, frames: int) -> Features:
        """Returns the shapes and types of the frozen part's output, for a clip of that length."""
        if self.architecture.trained_stages:
            return Features(*clip_spec((frames,), self.input_size))
        moments = math.ceil(frames / self.frames_a_piece) * self._pooled_piece.mask.shape[1]
        if frames == 1 and self.architecture.abstract_backbone.takes_one_frame:
            moments = 1
        return jax.tree.map(
            lambda part: jax.ShapeDtypeStruct((moments, *part.shape[2:]), part.dtype),
            self._pooled_piece,
        )

    def frames_for(self, moments: int, least: int) -> int:
        """Returns the least multiple of `least` frames whose features have so many moments."""
        return least * math.ceil(moments / len(self.feature_spec(least).mask))

    @functools.cached_property
    def _pooled_piece(self) -> Features:
        """Returns the shapes of the backbone's features, for one batch of one piece."""
        backbone = self.architecture.abstract_backbone
        clips = clip_spec((1, self.frames_together), self.input_size)
        skeleton, weights = arrays.split(backbone)

        def features(weights: arrays.Arrays, clips: Clips) -> Features:
            filled = skeleton.fill(weights)
            *_, last = filled.encode(clips, wrap_stage=traced_once)
            return pooled(filled, self._head, last, clips)

        return jax.eval_shape(features, spec_of(weights), clips)

    @property
    def input_size(self) -> int:
        return self.architecture.input_size

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Returns how frames are sized and normalised, as a run records it."""
        backbone = self.architecture.abstract_backbone
        return {"size": self.input_size, "mean": list(backbone.mean), "std": list(backbone.std)}

    @functools.cached_property
    def frozen_key(self) -> tuple[Any, ...]:
        """Returns all that the model's frozen part depends on, beginning with a name for it."""
        if self.architecture.trained_stages:
            return "frames", self.input_size
        backbone = self.architecture.backbone
        definition: tuple[str, ...]
        definition = sources.digest(backbone.build), repr(backbone.settings), self.weights.digest
        if backbone.config:
            definition += (backbone.config,)
        pooling = "foreground and look" if self._head.reads_foreground else self.grid
        return self.weights.backbone, definition, self.preprocessing, pooling, self.dtype

    def with_finetuning(self, first_stage: str) -> "ModelSpec":
        """Returns the same model, fine-tuned from another stage. With "" it is as it predicts."""
        if first_stage == self.architecture.keys.get("finetune_from", ""):
            return self
        keys = {**self.architecture.keys, "finetune_from": first_stage}
        architecture = dataclasses.replace(self.architecture, keys=keys)
        return dataclasses.replace(self, architecture=architecture, precision=self.dtype)

    def with_weights_of(self, model: VideoModel, dataset: Dataset | None = None) -> "ModelSpec":
        """Returns the spec of a model that began with this one and has trained on `dataset`."""
        if not self.architecture.keys.get("finetune_from"):
            return self
        tuned = self.weights.updated(model.backbone, dataset)
        return dataclasses.replace(self, weights=tuned)

    def checkpointed(self, model: VideoModel) -> arrays.Arrays:
        """Returns the arrays that a checkpoint holds: all but those that a weights file does."""
        _, named = arrays.split(model)
        if self.architecture.from_scratch:
            return named
        return {name: x for name, x in named.items() if not name.startswith(arrays.BACKBONE)}


def clip_spec(shape: tuple[int, ...], size: int) -> Clips:
    """Returns the shapes and types of clips, where `shape` ends with the number of frames."""
    return Clips(
        jax.ShapeDtypeStruct((*shape, size, size, 3), np.uint8),
        jax.ShapeDtypeStruct(shape, bool),
        jax.ShapeDtypeStruct(shape, np.float32),
    )


def declared_settings() -> dict[str, dict[str, Any]]:
    """Returns the `model` keys and their defaults, for every registered head and backbone."""
    declared = {f"model.backbone={name}": spec.defaults() for name, spec in BACKBONES.items()}
    for name, head in HEADS.items():
        declared[f"model.head={name}"] = settings.defaults(_class_of(head).Settings)
    for name, (backbone, head) in NETWORKS.items():
        own = settings.defaults(_class_of(head).Settings) | backbone.defaults()
        declared[f"model.head={name} from scratch"] = own
    return declared


def _class_of(head: HeadFactory) -> type[Head]:
    """Returns the class that holds a head's declarations, looking through functools.partial."""
    kind = getattr(head, "func", head)
    return kind if isinstance(kind, type) and issubclass(kind, Head) else Head
