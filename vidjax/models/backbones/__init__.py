"""The backbones by name."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from flax import nnx

from vidjax.base.registry import Lazy, Registry
from vidjax.config import settings as settings_lib
from vidjax.models.backbones import timm_names
from vidjax.models.backbones.base import Backbone, ClipBackbone
from vidjax.models.backbones.densenet import DenseNet
from vidjax.models.backbones.dinov2 import DINOv2
from vidjax.models.backbones.inception import InceptionV3
from vidjax.models.backbones.resnet import ResNet
from vidjax.models.backbones.vgg import VGG

__all__ = ["BACKBONES", "Backbone", "BackboneSpec", "ClipBackbone"]


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """How to build a backbone, and where its pretrained weights are."""

    build: Callable[..., Any]  # gives a Backbone, or DETR
    repo: str | None = None  # on the Hugging Face hub
    layer_name: Callable[[timm_names.LayerPath], str] = timm_names.own
    settings: Any = None  # once `configured`, if the backbone declares any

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


def _vgg(name: str, *depths: int) -> BackboneSpec:
    return BackboneSpec(
        partial(VGG, depths), f"timm/{name}.tv_in1k", partial(timm_names.vgg, depths)
    )


def _resnet(name: str, *depths: int, bottleneck: bool = True) -> BackboneSpec:
    return BackboneSpec(
        partial(ResNet, depths, bottleneck), f"timm/{name}.a1_in1k", timm_names.resnet
    )


def _dinov2(size: str, width: int, depth: int, gated: bool = False) -> BackboneSpec:
    return BackboneSpec(
        partial(DINOv2, width, depth, gated),
        f"facebook/dinov2-{size}",
        partial(timm_names.dinov2, gated),
    )


BACKBONES: Registry[BackboneSpec] = Registry(
    {
        "vgg13": _vgg("vgg13", 2, 2, 2, 2, 2),
        "vgg16": _vgg("vgg16", 2, 2, 3, 3, 3),
        "vgg19": _vgg("vgg19", 2, 2, 4, 4, 4),
        "resnet18": _resnet("resnet18", 2, 2, 2, 2, bottleneck=False),
        "resnet50": _resnet("resnet50", 3, 4, 6, 3),
        "resnet152": _resnet("resnet152", 3, 8, 36, 3),
        "densenet121": BackboneSpec(
            partial(DenseNet, (6, 12, 24, 16)), "timm/densenet121.tv_in1k", timm_names.densenet
        ),
        "inceptionv3": BackboneSpec(InceptionV3, "timm/inception_v3.tv_in1k", timm_names.inception),
        "dinov2-small": _dinov2("small", 384, 12),
        "dinov2-base": _dinov2("base", 768, 12),
        "dinov2-large": _dinov2("large", 1024, 24),
        "dinov2-giant": _dinov2("giant", 1536, 40, gated=True),
        "blocks": Lazy("vidjax.classical.blocks:BOTH"),
        "blocks-brightness": Lazy("vidjax.classical.blocks:BRIGHTNESS"),
        "blocks-colour": Lazy("vidjax.classical.blocks:COLOUR"),
    }
)
