"""How to build a backbone, and how its checkpoints are laid out."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from vidjax.base.errors import UserError
from vidjax.config import settings as settings_lib
from vidjax.models.backbones import timm_names

Tensors = dict[str, np.ndarray]  # named and laid out as in PyTorch
# A checkpoint's config.json, with its preprocessor's config under the key "preprocessor".
Config = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """How to build a backbone, and where its pretrained weights are."""

    build: Callable[..., Any]  # gives a Backbone, or another pretrained network such as DETR
    repo: str | None = None  # on the Hugging Face hub
    layer_name: Callable[[timm_names.LayerPath], str] = timm_names.own
    settings: Any = None  # once `configured`, if the backbone declares any
    unused: tuple[str, ...] = timm_names.UNUSED  # how the names of a file's other tensors begin
    convert: Callable[[Tensors], Tensors] = dict  # from a file's tensors to those of the layers
    family: "Family | None" = None  # if it can take the sizes of any checkpoint
    config: str = ""  # the JSON from which the family has sized it

    def create(self, rngs: nnx.Rngs) -> Any:
        spec = self.configured({}) if self.settings is None else self
        return self.build(rngs) if spec.settings is None else self.build(spec.settings, rngs)

    def configured(self, keys: Mapping[str, Any]) -> "BackboneSpec":
        """Returns this backbone with its settings from a config's `model` section."""
        if self._declaration is None:
            return self
        chosen = settings_lib.fill(self._declaration, keys, "model")
        return dataclasses.replace(self, settings=chosen)

    def defaults(self) -> dict[str, Any]:
        return {} if self._declaration is None else settings_lib.defaults(self._declaration)

    @property
    def _declaration(self) -> Any:
        return getattr(getattr(self.build, "func", self.build), "Settings", None)


@functools.cache
def abstract(spec: BackboneSpec) -> Any:
    """Returns a network with shapes in place of values."""

    def create() -> Any:
        rngs: Any = nnx.Rngs()
        rngs.default = _OneKey(0, tag="default")
        return spec.create(rngs)

    return nnx.eval_shape(create)


class _OneKey(nnx.RngStream):
    """Serves for shapes. Counting the keys of a large network in a trace would take seconds."""

    def __call__(self) -> jax.Array:
        return self.key.get_value()


@dataclasses.dataclass(frozen=True)
class Family:
    """An architecture that comes in many sizes, each of which a Transformers config describes."""

    model_type: str  # as that config names it
    describe: Callable[[Config], BackboneSpec]
    variants: tuple[str, ...] = ()  # other model types that it also describes

    def sized(self, config: Config, repo: str | None = None) -> BackboneSpec:
        """Returns the network of a config. What that leaves out is as in Transformers."""
        return _sized(self, json.dumps(config, sort_keys=True), repo)

    def checked(self, config: Config, source: str, repo: str | None = None) -> BackboneSpec:
        """Returns the same for a config from a user's `source`, which may be of any model."""
        found = config.get("model_type", self.model_type)
        if found not in (self.model_type, *self.variants):
            raise UserError(
                f"{source} is a checkpoint of {found}, but model.backbone is of the "
                f"{self.model_type} family."
            )
        try:
            spec = self.sized(config, repo)
            abstract(spec)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise UserError(f"The config of {source} describes no {found} ({error}).") from error
        return spec


@functools.cache  # Equal configs give one spec, for which shapes are then worked out once.
def _sized(family: Family, config: str, repo: str | None) -> BackboneSpec:
    spec = family.describe(json.loads(config))
    return dataclasses.replace(spec, repo=repo, family=family, config=config)
