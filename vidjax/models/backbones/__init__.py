"""The backbones by name."""

from functools import partial

from vidjax.base.registry import Lazy, Registry
from vidjax.models.backbones import timm_names
from vidjax.models.backbones.base import Backbone, ClipBackbone
from vidjax.models.backbones.densenet import DenseNet
from vidjax.models.backbones.inception import InceptionV3
from vidjax.models.backbones.resnet import ResNet
from vidjax.models.backbones.spec import BackboneSpec
from vidjax.models.backbones.transformers_names import DINOV2, SIGLIP, VJEPA2, XCLIP
from vidjax.models.backbones.vgg import VGG

__all__ = ["BACKBONES", "Backbone", "BackboneSpec", "ClipBackbone"]


def _vgg(name: str, *depths: int) -> BackboneSpec:
    return BackboneSpec(
        partial(VGG, depths), f"timm/{name}.tv_in1k", partial(timm_names.vgg, depths)
    )


def _resnet(name: str, *depths: int, bottleneck: bool = True) -> BackboneSpec:
    return BackboneSpec(
        partial(ResNet, depths, bottleneck), f"timm/{name}.a1_in1k", timm_names.resnet
    )


def _dinov2(size: str, width: int, depth: int, gated: bool = False) -> BackboneSpec:
    config = {
        "hidden_size": width,
        "num_hidden_layers": depth,
        "num_attention_heads": width // 64,
        "use_swiglu_ffn": gated,
        "image_size": 518,
    }
    return DINOV2.sized(config, f"facebook/dinov2-{size}")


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
        "siglip-base": SIGLIP.sized({}, "google/siglip-base-patch16-224"),
        "xclip-base": XCLIP.sized({}, "microsoft/xclip-base-patch32"),
        "vjepa2-large": VJEPA2.sized({}, "facebook/vjepa2-vitl-fpc64-256"),
        "blocks": Lazy("vidjax.classical.blocks:BOTH"),
        "blocks-brightness": Lazy("vidjax.classical.blocks:BRIGHTNESS"),
        "blocks-colour": Lazy("vidjax.classical.blocks:COLOUR"),
    }
)
