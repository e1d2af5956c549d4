"""Rewriting a backbone whose weights are fixed into one that computes the same, faster."""

import math
from collections.abc import Collection
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float

from vidjax.models import arrays, winograd
from vidjax.models.backbones.base import ConvNorm, Maps, Stage
from vidjax.models.video_model import VideoModel

Network = TypeVar("Network", bound=nnx.Module)

_CHUNK_PIXELS = 2048  # in the maps that a stage puts out
_WINOGRAD = ((3, 3), 1, ((1, 1), (1, 1)))  # size, stride and padding


def accelerated(model: VideoModel) -> VideoModel:
    """Returns a copy of a model in which the backbone's layers that never train are frozen."""
    # Winograd's transforms would magnify the rounding of bfloat16.
    for_cpu = jax.default_backend() == "cpu" and model.dtype == "float32"
    trainable = [name.removeprefix(arrays.BACKBONE) for name in model.trainable_names()]
    copy = nnx.clone(model)
    copy.backbone = freeze(copy.backbone, for_cpu, trainable)
    return copy


def freeze(network: Network, for_cpu: bool, trainable: Collection[str] = ()) -> Network:
    """Returns a faster network. Layers that hold a parameter named in `trainable` stay."""
    kept_layers = {name.rpartition("-")[0] for name in trainable}

    def fold(path: tuple[Any, ...], node: Any) -> Any:
        if isinstance(node, ConvNorm) and arrays.name_of([*path, "conv"]) not in kept_layers:
            return FrozenConv(node.conv, node.norm, for_cpu)
        return node

    def fix(path: tuple[Any, ...], node: Any) -> Any:
        if arrays.name_of(path) in kept_layers:
            return node
        if isinstance(node, nnx.BatchNorm):
            return FrozenNorm(node)
        return FrozenConv(node, None, for_cpu) if _is_plain_conv(node) else node

    return nnx.recursive_map(fix, nnx.recursive_map(fold, network))


def in_chunks(stage: Stage) -> Stage:
    """Returns a stage that works on a few images at a time, which is faster on a CPU.

    Large maps stay in the cache only one at a time, while small ones need many images to repay
    reading their stage's weights.
    """

    def chunked(*inputs: Any) -> Any:
        maps, *_ = jax.tree.leaves(jax.eval_shape(lambda inputs: stage(*inputs), inputs))
        images, pixels = len(maps), math.prod(maps.shape[1:-1])
        chunk = math.gcd(images, 2 ** max(int(math.log2(_CHUNK_PIXELS / pixels)), 0))
        if chunk == images:
            return stage(*inputs)
        chunks = jax.tree.map(lambda x: x.reshape(-1, chunk, *x.shape[1:]), inputs)
        outputs = jax.lax.map(lambda inputs: stage(*inputs), chunks)
        return jax.tree.map(lambda y: y.reshape(images, *y.shape[2:]), outputs)

    return chunked


def _is_plain_conv(node: object) -> bool:
    """Says whether `node` is a convolution as `backbones.base.conv` makes them."""
    if not isinstance(node, nnx.Conv) or len(node.kernel_size) != 2:
        return False
    return (
        (node.feature_group_count, node.kernel_dilation, node.input_dilation) == (1, 1, 1)
        and node.mask is None
        and isinstance(node.strides, int)
        and np.shape(node.padding) == (2, 2)
    )


def _scale_and_shift(
    norm: nnx.BatchNorm,
) -> tuple[Float[np.ndarray, " channels"], Float[np.ndarray, " channels"]]:
    scale = _value(norm.scale, 1) / np.sqrt(_value(norm.var) + norm.epsilon)
    return scale, _value(norm.bias) - scale * _value(norm.mean)


def _value(variable: nnx.Variable | None, absent: float = 0) -> np.ndarray:
    return np.asarray(absent if variable is None else variable.get_value(), np.float32)


class FrozenNorm(nnx.Module):
    def __init__(self, norm: nnx.BatchNorm):
        self.scale, self.shift = map(nnx.Variable, _scale_and_shift(norm))

    def __call__(self, x: Maps) -> Maps:
        return x * self.scale[...] + self.shift[...]


class FrozenConv(nnx.Module):
    """A convolution with the BatchNorm after it folded in, in the form that runs fastest."""

    def __init__(self, conv: nnx.Conv, norm: nnx.BatchNorm | None, for_cpu: bool):
        kernel, bias = _value(conv.kernel), _value(conv.bias)
        if norm is not None:
            scale, shift = _scale_and_shift(norm)
            kernel, bias = kernel * scale, bias * scale + shift
        size, inputs = kernel.shape[:2], kernel.shape[2]
        self.stride: Any = conv.strides
        self.padding: Any = tuple(map(tuple, np.array(conv.padding).tolist()))
        self.form = "direct"
        if for_cpu and (size, self.padding) == ((1, 1), ((0, 0), (0, 0))):
            self.form, kernel = "matmul", kernel[0, 0]
        elif for_cpu and (size, self.stride, self.padding) == _WINOGRAD and inputs >= 64:
            self.form, kernel = "winograd", winograd.transform_kernel(kernel)
        self.kernel = nnx.Variable(kernel)
        self.bias = nnx.Variable(bias) if bias.ndim else None

    def __call__(self, x: Maps) -> Maps:
        kernel, stride = self.kernel[...], self.stride
        if self.form == "winograd":
            y = winograd.convolve(x, kernel)
        elif self.form == "matmul":
            x = x[:, ::stride, ::stride]
            y = (x.reshape(-1, len(kernel)) @ kernel).reshape(*x.shape[:3], -1)
        else:
            y = jax.lax.conv_general_dilated(
                x, kernel, (stride,) * 2, self.padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        return y if self.bias is None else y + self.bias[...]
