"""Layers whose weights are fixed, each in the form that runs fastest."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.features import kernels
from vidjax.models import winograd
from vidjax.models.attention import Attention, Heads, Mask
from vidjax.models.backbones.base import Maps

_MANY_CHANNELS = 32  # With fewer, Winograd's transforms cost more than they save.


@dataclasses.dataclass(frozen=True)
class Target:
    """What frozen layers are made for."""

    platform: str  # as `jax.default_backend` names it
    dtype: str = "float32"  # of the factors of their products


class FrozenNorm(nnx.Module):
    def __init__(self, norm: nnx.BatchNorm):
        self.scale, self.shift = map(nnx.Variable, _scale_and_shift(norm))

    def __call__(self, x: Maps) -> Maps:
        return x * self.scale[...] + self.shift[...]


class FrozenConv(nnx.Module):
    """A convolution with the BatchNorm after it folded in."""

    def __init__(self, conv: nnx.Conv, norm: nnx.BatchNorm | None, target: Target):
        kernel, bias = _value(conv.kernel), _value(conv.bias)
        if norm is not None:
            scale, shift = _scale_and_shift(norm)
            kernel, bias = kernel * scale, bias * scale + shift
        self.stride: Any = conv.strides
        self.padding: Any = tuple(map(tuple, np.array(conv.padding).tolist()))
        self.form = self._fastest_form(kernel.shape, target)
        if self.form == "winograd":
            kernel = winograd.transform_kernel(kernel)
        self.kernel = nnx.Variable(kernel if self.form == "direct" else kernel.astype(target.dtype))
        self.bias = nnx.Variable(bias) if bias.ndim else None

    def _fastest_form(self, shape: tuple[int, ...], target: Target) -> str:
        size, inputs = shape[:2], shape[2]
        if target.platform != "cpu":
            return "direct"
        suits_winograd = (size, self.stride) == ((3, 3), 1) and inputs >= _MANY_CHANNELS
        return "winograd" if suits_winograd else "patches"

    def __call__(self, x: Maps) -> Maps:
        kernel, stride = self.kernel[...], self.stride
        if self.form == "winograd":
            y = kernels.convolve_by_winograd(x, kernel, self.padding)
        elif self.form == "patches":
            y = kernels.convolve_by_patches(x, kernel, stride, self.padding)
        else:
            y = jax.lax.conv_general_dilated(
                x, kernel, (stride,) * 2, self.padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        return y if self.bias is None else y + self.bias[...]


class FrozenLinear(nnx.Module):
    """A linear layer for a CPU. Its kernel lies as in a checkpoint, and so needs no transposing."""

    def __init__(self, linear: nnx.Linear, target: Target):
        self.weight = nnx.Variable(_value(linear.kernel).T.astype(target.dtype, copy=False))
        self.bias = linear.bias

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = kernels.product("ti,oi->to", x.reshape(-1, x.shape[-1]), self.weight[...])
        y = y.reshape(*x.shape[:-1], -1)
        return y if self.bias is None else y + self.bias[...]


class FrozenAttention(Attention):
    def __init__(self, attention: Attention, target: Target):
        self.heads, self.target = attention.heads, target
        self.query, self.key, self.value = attention.query, attention.key, attention.value
        self.output = attention.output

    def attend(self, query: Heads, key: Heads, value: Heads, mask: Mask | None) -> Heads:
        if self.target.platform == "cpu":
            return kernels.attend(query, key, value, mask, jnp.dtype(self.target.dtype))
        width = query.shape[-1]
        suits_cudnn = query.dtype == jnp.bfloat16 and width % 8 == 0 and width <= 128
        is_self_attention = mask is None and query.shape == key.shape
        if self.target.platform == "gpu" and suits_cudnn and is_self_attention:
            return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
        return super().attend(query, key, value, mask)


def _scale_and_shift(
    norm: nnx.BatchNorm,
) -> tuple[Float[np.ndarray, " channels"], Float[np.ndarray, " channels"]]:
    scale = _value(norm.scale, 1) / np.sqrt(_value(norm.var) + norm.epsilon)
    return scale, _value(norm.bias) - scale * _value(norm.mean)


def _value(variable: nnx.Variable | None, absent: float = 0) -> np.ndarray:
    return np.asarray(absent if variable is None else variable.get_value(), np.float32)
