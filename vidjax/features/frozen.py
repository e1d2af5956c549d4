"""Rewriting a backbone whose weights are fixed into one that computes the same, faster."""

import math
from collections.abc import Collection
from typing import Any, TypeVar

import jax
from flax import nnx

from vidjax.features import kernels
from vidjax.features.layers import FrozenAttention, FrozenConv, FrozenLinear, FrozenNorm, Target
from vidjax.models import arrays, convolution
from vidjax.models.attention import Attention, FeedForward
from vidjax.models.backbones.base import ConvNorm, Stage, traced_once
from vidjax.models.video_model import VideoModel

Network = TypeVar("Network", bound=nnx.Module)

_CHUNK_PIXELS = 1200  # or tokens, in what a stage puts out


def accelerated(model: VideoModel) -> VideoModel:
    """Returns a copy of a model in which the backbone's layers that never train are frozen."""
    target, copy = Target(jax.default_backend(), model.dtype), nnx.clone(model)
    if model.trained_stages and model.dtype != "float32":
        target = Target("any")  # Its values pass between the layers in bfloat16, with gradients.
    elif target.platform == "cpu":
        copy.dtype = "float32"  # The frozen layers round their own factors.
    trainable = [name.removeprefix(arrays.BACKBONE) for name in model.trainable_names()]
    copy.backbone = freeze(copy.backbone, target, trainable)
    return copy


def freeze(network: Network, target: Target, trainable: Collection[str] = ()) -> Network:
    """Returns a faster network. Layers that hold a parameter named in `trainable` stay."""
    kept_layers = {name.rpartition("-")[0] for name in trainable}

    def fold(path: tuple[Any, ...], node: Any) -> Any:
        if isinstance(node, ConvNorm) and arrays.name_of([*path, "conv"]) not in kept_layers:
            return FrozenConv(node.conv, node.norm, target)
        if isinstance(node, Attention) and arrays.name_of([*path, "query"]) not in kept_layers:
            return _with_frozen_linears(FrozenAttention(node, target), target)
        if isinstance(node, FeedForward) and arrays.name_of([*path, "expand"]) not in kept_layers:
            return _with_frozen_linears(node, target)
        return node

    def fix(path: tuple[Any, ...], node: Any) -> Any:
        if arrays.name_of(path) in kept_layers:
            return node
        if isinstance(node, nnx.BatchNorm):
            return FrozenNorm(node)
        return FrozenConv(node, None, target) if convolution.is_plain(node) else node

    return nnx.recursive_map(fix, nnx.recursive_map(fold, network))


def _with_frozen_linears(module: Network, target: Target) -> Network:
    for name, child in list(nnx.iter_children(module)):
        if type(child) is nnx.Linear and target.platform == "cpu":
            setattr(module, str(name), FrozenLinear(child, target))
    return module


def in_chunks(stage: Stage) -> Stage:
    """Returns a stage that works on a few images at a time, which is faster on a CPU.

    Large maps stay in the cache only one at a time, while small ones need many images to repay
    reading their stage's weights.
    """
    return traced_once(jax.tree_util.Partial(_chunked, stage))


def _chunked(stage: Stage, *inputs: Any) -> Any:
    stage = traced_once(stage)
    maps, *_ = jax.tree.leaves(jax.eval_shape(lambda inputs: stage(*inputs), inputs))
    images, pixels = len(maps), math.prod(maps.shape[1:-1])
    chunk = kernels.largest_divisor(images, _CHUNK_PIXELS // pixels)
    if chunk == images:
        return stage(*inputs)
    chunks = jax.tree.map(lambda x: x.reshape(-1, chunk, *x.shape[1:]), inputs)
    outputs = jax.lax.map(lambda inputs: stage(*inputs), chunks)
    return jax.tree.map(lambda y: y.reshape(images, *y.shape[2:]), outputs)
