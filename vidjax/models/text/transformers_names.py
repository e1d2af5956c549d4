"""How the checkpoints of Transformers describe the text towers and the scorers."""

import dataclasses
from collections.abc import Callable
from functools import partial

from vidjax.models.backbones import transformers_names as vision
from vidjax.models.backbones.spec import BackboneSpec, Config, Family, Tensors
from vidjax.models.backbones.timm_names import LayerPath
from vidjax.models.text import scorers, tower

# A config file leaves out the values that are the defaults of its class.
_SIGLIP_TEXT = vision.VIT_BASE | {
    "hidden_act": "gelu_pytorch_tanh",
    "vocab_size": 32000,
    "max_position_embeddings": 64,
}
_XCLIP_TEXT = {
    "hidden_size": 512,
    "num_hidden_layers": 12,
    "num_attention_heads": 8,
    "intermediate_size": 2048,
    "layer_norm_eps": 1e-5,
    "hidden_act": "quick_gelu",
    "vocab_size": 49408,
    "max_position_embeddings": 77,
}
_XCLIP = {
    "projection_dim": 512,
    "prompt_layers": 2,
    "prompt_num_attention_heads": 8,
    "prompt_hidden_act": "quick_gelu",
}
_MULTIFRAME = {
    "num_frames": 8,
    "mit_hidden_size": 512,
    "mit_num_hidden_layers": 1,
    "mit_num_attention_heads": 8,
    "mit_intermediate_size": 2048,
}
_SCORER_TENSORS = ("mit.", "prompts_", "visual_projection.", "logit_")


def _tower(text: Config, joint_width: int, causal: bool, projection: str) -> BackboneSpec:
    length = text["max_position_embeddings"]
    sizes = tower.Sizes(vision.encoder(text), text["vocab_size"], length, joint_width, causal)
    return BackboneSpec(
        partial(tower.TextTower, sizes),
        layer_name=partial(_tower_name, projection),
        unused=("vision_model.", *_SCORER_TENSORS),
    )


def _tower_name(projection: str, path: LayerPath) -> str:
    match path:
        case ("tokens",):
            return "text_model.embeddings.token_embedding"
        case ("positions",):
            return "text_model.embeddings.position_embedding"
        case ("blocks", _, "final_norm"):
            return "text_model.final_layer_norm"
        case ("blocks", block, *part):
            return f"text_model.encoder.layers.{block}.{vision.clip_block(part)}"
        case ("project",):
            return projection
    raise KeyError(path)


def _siglip_tower(config: Config) -> BackboneSpec:
    text = _SIGLIP_TEXT | config.get("text_config", {})
    joint_width = text.get("projection_size") or text["hidden_size"]
    return _tower(text, joint_width, causal=False, projection="text_model.head")


def _xclip_tower(config: Config) -> BackboneSpec:
    text = _XCLIP_TEXT | config.get("text_config", {})
    joint_width = {**_XCLIP, **config}["projection_dim"]
    return _tower(text, joint_width, causal=True, projection="text_projection")


def _scorer(build: Callable[..., scorers.Scorer], unused: tuple[str, ...]) -> BackboneSpec:
    return BackboneSpec(build, layer_name=_scorer_name, unused=unused, convert=_in_layers)


def _siglip_scorer(config: Config) -> BackboneSpec:
    return _scorer(scorers.SigLIPScorer, ("text_", "vision_model."))


def _xclip_scorer(config: Config) -> BackboneSpec:
    given = {**_XCLIP, **config, **_MULTIFRAME, **vision.xclip_vision(config)}
    prefixed = {key.removeprefix("mit_"): given[key] for key in _MULTIFRAME}
    multiframe = vision.encoder(given | prefixed)
    prompts = dataclasses.replace(
        multiframe,
        depth=given["prompt_layers"],
        heads=given["prompt_num_attention_heads"],
        hidden=4 * given["projection_dim"],
        activation=given["prompt_hidden_act"],
        qkv_bias=False,
    )
    sizes = scorers.XCLIPSizes(given["hidden_size"], given["num_frames"], multiframe, prompts)
    unused = ("text_", "vision_model.embeddings.", "vision_model.pre_", "vision_model.encoder.")
    return _scorer(partial(scorers.XCLIPScorer, sizes), unused)


def _in_layers(tensors: Tensors) -> Tensors:
    """Renames the tensors that lie in no layer of ours, as `_scorer_name` expects them."""
    names = {
        "logit_scale": "scorer.logit_scale",
        "logit_bias": "scorer.logit_bias",
        "mit.position_embedding": "scorer.position_embedding",
        "prompts_visual_projection": "prompts_generator.projection",
        "prompts_visual_layernorm.weight": "prompts_generator.weight",
        "prompts_visual_layernorm.bias": "prompts_generator.bias",
        "vision_model.post_layernorm.weight": "scorer.backbone_scale",
        "vision_model.post_layernorm.bias": "scorer.backbone_bias",
    }
    return {names.get(name, name): tensor for name, tensor in tensors.items()}


def _scorer_name(path: LayerPath) -> str:
    match path:
        case ():
            return "scorer"
        case ("project",):
            return "visual_projection"
        case ("blocks", block, *part):
            return f"mit.encoder.layers.{block}.{vision.clip_block(part)}"
        case ("prompts", *part):
            names = {
                **vision.PROJECTIONS,
                "attention": "cross_attn",
                "output": "proj",
                "norm2": "norm3",
                "expand": "mlp.0",
                "contract": "mlp.3",
            }
            return vision.renamed(["prompts_generator", *part], names)
    raise KeyError(path)


# By the model_type of the backbone's family.
TOWERS = {"siglip": Family("siglip", _siglip_tower), "xclip": Family("xclip", _xclip_tower)}
SCORERS = {"siglip": Family("siglip", _siglip_scorer), "xclip": Family("xclip", _xclip_scorer)}
