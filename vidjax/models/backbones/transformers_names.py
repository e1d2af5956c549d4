"""How the checkpoints of Transformers describe each family: its config and its tensors' names."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from vidjax.base.errors import UserError
from vidjax.models.attention import ACTIVATIONS, Encoder
from vidjax.models.backbones import dinov2, siglip, vit, vjepa2, xclip
from vidjax.models.backbones.base import Backbone
from vidjax.models.backbones.spec import BackboneSpec, Config, Family, Tensors
from vidjax.models.backbones.timm_names import LayerPath

# A config file leaves out the values that are the defaults of its class.
VIT_BASE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "layer_norm_eps": 1e-6,
}
_DINOV2 = VIT_BASE | {"hidden_act": "gelu", "mlp_ratio": 4, "image_size": 224, "patch_size": 14}
_SIGLIP = VIT_BASE | {"hidden_act": "gelu_pytorch_tanh", "image_size": 224, "patch_size": 16}
_XCLIP = VIT_BASE | {
    "hidden_act": "quick_gelu",
    "layer_norm_eps": 1e-5,
    "image_size": 224,
    "patch_size": 32,
}
_VJEPA2 = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "mlp_ratio": 4,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "crop_size": 256,
    "patch_size": 16,
    "tubelet_size": 2,
}
_FILTERS = {2: "bilinear", 3: "bicubic"}  # by their numbers in Pillow
_DINOV2_INPUT = 336  # 2 to 4 points better than 224, in validation on actions and stills

PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_CLIP_BLOCK = {
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
    "attention": "self_attn",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    **PROJECTIONS,
}


def encoder(config: Config, **variant: bool) -> Encoder:
    if config["hidden_act"] not in ACTIVATIONS:
        raise UserError(
            f"The checkpoint's activation is {config['hidden_act']}, and vidjax has only "
            f"{', '.join(ACTIVATIONS)}."
        )
    return Encoder(
        width=config["hidden_size"],
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=config["intermediate_size"],
        activation=config["hidden_act"],
        epsilon=config["layer_norm_eps"],
        qkv_bias=config.get("qkv_bias", True),
        **variant,
    )


def _inputs(config: Config, usual: vit.Inputs) -> vit.Inputs:
    """Returns the checkpoint's preprocessing, or where it gives none, the family's usual one."""
    given = config.get("preprocessor", {})
    if given.get("resample", 2) not in _FILTERS:
        raise UserError(
            f"The checkpoint's pictures are resized with Pillow's filter {given['resample']}, and "
            "vidjax has only 2 (bilinear) and 3 (bicubic)."
        )
    return vit.Inputs(
        usual.size,
        tuple(given.get("image_mean", usual.mean)),
        tuple(given.get("image_std", usual.std)),
        _FILTERS.get(given.get("resample"), usual.interpolation),
    )


def _imagenet(size: int, interpolation: str) -> vit.Inputs:
    return vit.Inputs(size, Backbone.mean, Backbone.std, interpolation)


def _sizes(vision: Config, inputs: vit.Inputs) -> vit.Sizes:
    patch = vision["patch_size"]
    return vit.Sizes(encoder(vision), inputs, patch, vision["image_size"] // patch)


def renamed(path: LayerPath, names: Mapping[str, str]) -> str:
    return ".".join(names.get(str(part), str(part)) for part in path)


def clip_block(path: LayerPath) -> str:
    """Returns the name of a layer within a block of CLIP's, or of a model that follows it."""
    return renamed(path, _CLIP_BLOCK)


def _without_prefix(prefix: str, tensors: Tensors) -> Tensors:
    """Returns a base model's tensors, from a checkpoint that has a classifier on top of it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}


def _dinov2(config: Config) -> BackboneSpec:
    vision = {**_DINOV2, **config}
    gated = vision.get("use_swiglu_ffn", False)
    hidden = int(vision["hidden_size"] * vision["mlp_ratio"])
    vision["intermediate_size"] = hidden
    if gated:
        vision |= {"intermediate_size": math.ceil(hidden * 2 // 3 / 8) * 8, "hidden_act": "silu"}
    blocks = encoder(vision, gated=gated, layer_scale=True)
    inputs = _inputs(config, _imagenet(_DINOV2_INPUT, "bicubic"))
    model_type, patch = config.get("model_type", "dinov2"), vision["patch_size"]
    registers = 0 if model_type == "dinov2" else config.get("num_register_tokens", 4)
    sizes = dinov2.Sizes(blocks, inputs, patch, vision["image_size"] // patch, registers)
    return BackboneSpec(
        partial(dinov2.DINOv2, sizes),
        layer_name=partial(_dinov2_name, gated),
        unused=("embeddings.mask_token", f"{model_type}.embeddings.mask_token", "classifier."),
        convert=partial(_without_prefix, f"{model_type}."),
    )


def _dinov2_name(gated: bool, path: LayerPath) -> str:
    match path:
        case ("patches",):
            return "embeddings"
        case ("patches", "project"):
            return "embeddings.patch_embeddings.projection"
        case ("blocks", _, "final_norm"):
            return "layernorm"
        case ("blocks", block, "attention", part):
            inner = "output.dense" if part == "output" else f"attention.{part}"
            return f"encoder.layer.{block}.attention.{inner}"
        case ("blocks", block, *part):
            names = {
                "expand": "mlp.weights_in" if gated else "mlp.fc1",
                "contract": "mlp.weights_out" if gated else "mlp.fc2",
                "scale1": "layer_scale1",
                "scale2": "layer_scale2",
            }
            return f"encoder.layer.{block}.{renamed(part, names)}"
    raise KeyError(path)


def xclip_vision(config: Config) -> Config:
    return _XCLIP | config.get("vision_config", {})


def _xclip(config: Config) -> BackboneSpec:
    vision = xclip_vision(config)
    inputs = _inputs(config, _imagenet(vision["image_size"], "bilinear"))
    return BackboneSpec(
        partial(xclip.XCLIP, _sizes(vision, inputs)),
        layer_name=_clip_name,
        unused=("text_", "mit.", "prompts_", "visual_projection.", "logit_"),
    )


def _siglip(config: Config) -> BackboneSpec:
    vision = _SIGLIP | config.get("vision_config", {})
    usual = vit.Inputs(vision["image_size"], (0.5,) * 3, (0.5,) * 3, "bicubic")
    return BackboneSpec(
        partial(siglip.SigLIP, _sizes(vision, _inputs(config, usual))),
        layer_name=_clip_name,
        unused=("text_", "logit_", "classifier."),
        convert=_with_separate_projections,
    )


def _clip_name(path: LayerPath) -> str:
    match path:
        case ("patches", "norm"):
            return "vision_model.pre_layernorm"
        case ("patches", *part):
            names = {"project": "patch_embedding", "positions": "position_embedding"}
            return renamed(["vision_model.embeddings", *part], names)
        case ("blocks", *_, "final_norm"):
            return "vision_model.post_layernorm"
        case ("blocks", block, "block", *part) | ("blocks", block, *part):
            return f"vision_model.encoder.layers.{block}.{clip_block(part)}"
        case ("attention_pool", *part):
            names = _CLIP_BLOCK | {"attention": "attention", "norm2": "layernorm"}
            return renamed(["vision_model.head", *part], names)
    raise KeyError(path)


def _with_separate_projections(tensors: Tensors) -> Tensors:
    """Splits the one tensor in which PyTorch's own attention keeps its three projections."""
    separate = {}
    for name, tensor in tensors.items():
        layer, is_joined, leaf = name.partition(".in_proj_")
        if is_joined:
            for projection, part in zip("qkv", np.array_split(tensor, 3), strict=True):
                separate[f"{layer}.{projection}_proj.{leaf}"] = part
        else:
            separate[name] = tensor
    return separate


def _vjepa2(config: Config) -> BackboneSpec:
    vision = {**_VJEPA2, **config}
    vision["intermediate_size"] = int(vision["hidden_size"] * vision["mlp_ratio"])
    size, patch = vision["crop_size"], vision["patch_size"]
    inputs = _inputs(config, _imagenet(size, "bilinear"))
    sizes = vjepa2.Sizes(encoder(vision), inputs, patch, size // patch, vision["tubelet_size"])
    return BackboneSpec(
        partial(vjepa2.VJEPA2, sizes),
        layer_name=_vjepa2_name,
        unused=("predictor.", "vjepa2.predictor.", "pooler.", "classifier."),
        convert=partial(_without_prefix, "vjepa2."),
    )


def _vjepa2_name(path: LayerPath) -> str:
    match path:
        case ("patches", "project"):
            return "encoder.embeddings.patch_embeddings.proj"
        case ("blocks", _, "block", "final_norm"):
            return "encoder.layernorm"
        case ("blocks", block, "block", *part):
            names = {"output": "proj", "expand": "mlp.fc1", "contract": "mlp.fc2"}
            return f"encoder.layer.{block}.{renamed(part, names)}"
    raise KeyError(path)


DINOV2 = Family("dinov2", _dinov2, variants=("dinov2_with_registers",))
XCLIP = Family("xclip", _xclip)
SIGLIP = Family("siglip", _siglip)
VJEPA2 = Family("vjepa2", _vjepa2)
