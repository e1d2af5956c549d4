"""The backbones by name."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from flax import nnx

from vidjax.models.backbones import timm_names
from vidjax.models.backbones.base import Backbone
from vidjax.models.backbones.densenet import DenseNet
from vidjax.models.backbones.dinov2 import DINOv2
from vidjax.models.backbones.inception import InceptionV3
from vidjax.models.backbones.resnet import ResNet
from vidjax.models.backbones.vgg import VGG

__all__ = ["BACKBONES", "Backbone", "BackboneSpec"]


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """How to build a backbone, and where its pretrained weights are."""

    build: Callable[[nnx.Rngs], Any]  # gives a Backbone, or DETR
    repo: str | None = None  # on the Hugging Face hub
    layer_name: Callable[[timm_names.LayerPath], str] = timm_names.own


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


BACKBONES = {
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
}
