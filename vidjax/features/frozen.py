"""Rewriting a backbone whose weights are fixed into one that computes the same, faster."""

import math
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float

from vidjax.features import winograd
from vidjax.models.backbones.base import Backbone, ConvNorm, Maps, Stage

_CHUNK_PIXELS = 2048  # in the maps that a stage puts out


def freeze(backbone: Backbone, for_cpu: bool) -> Backbone:
    def fold(_: Any, node: Any) -> Any:
        return FrozenConv(node.conv, node.norm, for_cpu) if isinstance(node, ConvNorm) else node

    def fix(_: Any, node: Any) -> Any:
        if isinstance(node, nnx.BatchNorm):
            return FrozenNorm(node)
        return FrozenConv(node, None, for_cpu) if _is_plain_conv(node) else node

    return nnx.recursive_map(fix, nnx.recursive_map(fold, backbone))


def apply_in_chunks(stage: Stage, x: Maps) -> Maps:
    """Returns `stage(x)`, computed a few images at a time.

    Large maps stay in the cache only one at a time, while small ones need many images to repay
    reading their stage's weights.
    """
    pixels = math.prod(jax.eval_shape(lambda x: stage(x), x).shape[1:-1])
    chunk = math.gcd(len(x), 2 ** max(int(math.log2(_CHUNK_PIXELS / pixels)), 0))
    if chunk == len(x):
        return stage(x)
    y = jax.lax.map(lambda x: stage(x), x.reshape(-1, chunk, *x.shape[1:]))
    return y.reshape(len(x), *y.shape[2:])


def _is_plain_conv(node: object) -> bool:
    """Says whether `node` is a convolution as `backbones.base.conv` makes them."""
    if not isinstance(node, nnx.Conv) or len(node.kernel_size) != 2:
        return False
    size = node.kernel_size[0]
    return (
        (node.kernel_size[1], node.padding, node.feature_group_count) == (size, size // 2, 1)
        and (node.kernel_dilation, node.input_dilation, node.mask) == (1, 1, None)
        and isinstance(node.strides, int)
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
        self.size, _, inputs, _ = kernel.shape
        self.stride: Any = conv.strides
        self.form = "direct"
        if for_cpu and self.size == 1:
            self.form, kernel = "matmul", kernel[0, 0]
        elif for_cpu and (self.size, self.stride) == (3, 1) and inputs >= 64:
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
            padding, layout = [(self.size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
            y = jax.lax.conv_general_dilated(
                x, kernel, (stride,) * 2, padding, dimension_numbers=layout
            )
        return y if self.bias is None else y + self.bias[...]
