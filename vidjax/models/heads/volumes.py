"""3D convolutions: their layers, and a head made of them over a backbone's feature maps."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from vidjax.config.settings import AT_LEAST_1, setting
from vidjax.models import convolution, winograd
from vidjax.models.backbones.base import Volumes
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Sequences,
    Vectors,
    dense,
    mean_over_time,
)

Pair = tuple[int, int]  # in time, and in space


class Conv3D(nnx.Module):
    """A convolution without a bias.

    The kernel is stored as a matrix, which is the form that Muon orthogonalises.
    """

    def __init__(self, inputs: int, outputs: int, size: Pair, stride: Pair, rngs: nnx.Rngs):
        self.size, self.stride = size, stride
        shape = (size[0] * size[1] ** 2 * inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), shape))

    def __call__(self, x: Volumes) -> Volumes:
        (span, side), (step, stride), frames = self.size, self.stride, x.shape[1]
        if jax.default_backend() == "cpu" and (side, step) == (3, 1):
            is_wide = x.shape[-1] >= convolution.WINOGRAD_CHANNELS
            by_winograd = is_wide and (span, stride) == (3, 1)
            convolve = self._by_winograd if by_winograd else self._frame_by_frame
            # Without barriers, XLA repeats the slow reordering in each of the steps round it.
            return jax.lax.optimization_barrier(convolve(jax.lax.optimization_barrier(x)))
        # XLA's own 3D convolution trains ten times slower on a CPU than a 2D one over
        # neighbouring frames stacked as channels.
        x = jnp.pad(x, [(0, 0), ((span - 1) // 2, span // 2), (0, 0), (0, 0), (0, 0)])
        x = jnp.concatenate([x[:, at : at + frames : step] for at in range(span)], axis=-1)
        if side == 1:
            return x[:, :, ::stride, ::stride] @ self.kernel[...]
        y = jax.lax.conv_general_dilated(
            x.reshape(-1, *x.shape[2:]),
            self.kernel[...].reshape(side, side, x.shape[-1], -1),
            (stride, stride),
            [((side - 1) // 2, side // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return y.reshape(*x.shape[:2], *y.shape[1:])

    def _frame_by_frame(self, x: Volumes) -> Volumes:
        """Computes each frame's share of the moments round it, and adds the shares up."""
        (span, _), (_, stride), (clips, frames, *_, channels) = self.size, self.stride, x.shape
        kernel = self.kernel[...].reshape(3, 3, span, channels, -1).swapaxes(2, 3)
        images, kernel = x.reshape(-1, *x.shape[2:]), kernel.reshape(3, 3, channels, -1)
        shares = convolution.convolve(images, kernel, (stride, stride), [(1, 1), (1, 1)])
        shares = shares.reshape(clips, frames, *shares.shape[1:3], span, -1)
        shares = jnp.pad(shares, [(0, 0), ((span - 1) // 2, span // 2)] + [(0, 0)] * 4)
        first, *others = (shares[:, at : at + frames, :, :, at] for at in range(span))
        return sum(others, first)

    def _by_winograd(self, x: Volumes) -> Volumes:
        """Transforms each frame once, though three moments use it."""
        clips, frames, height, width, channels = x.shape
        kernel = winograd.transform_kernel(self.kernel[...].reshape(3, 3, 3 * channels, -1))
        tiles = winograd.to_tiles(x.reshape(-1, height, width, channels))
        tiles = tiles.reshape(36, clips, frames, -1, channels)
        tiles = jnp.pad(tiles, [(0, 0), (0, 0), (1, 1), (0, 0), (0, 0)])
        stacked = jnp.concatenate([tiles[:, :, at : at + frames] for at in range(3)], axis=-1)
        y = winograd.from_tiles(stacked.reshape(36, -1, 3 * channels) @ kernel, height, width)
        return y.reshape(clips, frames, height, width, -1)


class Activation(nnx.Module):
    """Scales a whole clip to unit power, then shifts and rectifies it. Padding stays zero."""

    def __init__(self, width: int):
        self.scale, self.shift = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))

    def __call__(self, x: Volumes, mask: Mask) -> Volumes:
        power = mean_over_time(jnp.square(x).mean(axis=(2, 3, 4))[..., None], mask)
        x = x * jax.lax.rsqrt(power + 1e-5)[:, None, None, None] * self.scale[...] + self.shift[...]
        return jnp.where(mask[..., None, None, None], nnx.relu(x), 0)


class Block(nnx.Module):
    """As in VGG: convolutions of one width, then the maximum over each `pool`."""

    def __init__(self, widths: Sequence[int], size: Pair, stride: Pair, pool: Pair, rngs: nnx.Rngs):
        self.convs = nnx.List(
            [
                Conv3D(widths[n], outputs, size, (1, 1) if n else stride, rngs)
                for n, outputs in enumerate(widths[1:])
            ]
        )
        self.activations, self.pool = nnx.List(list(map(Activation, widths[1:]))), pool

    def __call__(self, x: Volumes, mask: Mask) -> tuple[Volumes, Mask]:
        for conv, activation in zip(self.convs, self.activations, strict=True):
            x = activation(conv(x), mask)
        for axis, step in [(1, self.pool[0]), (2, self.pool[1]), (3, self.pool[1])]:
            x = _larger_of_pairs(x, axis) if step == 2 else x
        return x, mask[:, :: self.pool[0]]


def _larger_of_pairs(x: Volumes, axis: int) -> Volumes:
    """Halves an axis of rectified values. XLA's pooling has a slow gradient on the CPU."""
    x = jnp.pad(x, [(0, x.shape[axis] % 2 * (n == axis)) for n in range(x.ndim)])
    first, second = jnp.unstack(
        x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :]), axis=axis + 1
    )
    return jnp.where(first > second, first, second)


class ConvolutionHead(EmbeddingHead):
    """Sees where in the picture each feature is, and how that changes."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        depth: int = setting(1, AT_LEAST_1)  # convolutions
        hidden: int = setting(128, AT_LEAST_1)  # channels of each

    grid = 4

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        self.narrow = dense(settings.features // self.grid**2, settings.hidden, rngs)
        widths = [settings.hidden] * (settings.depth + 1)
        self.block = Block(widths, (3, 3), (1, 1), (1, 1), rngs)
        self.classify = dense(settings.hidden, settings.classes, rngs)
        self.rate = settings.dropout

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        x = self.narrow(x.reshape(*mask.shape, self.grid, self.grid, -1))
        x, mask = self.block(jnp.where(mask[..., None, None, None], x, 0), mask)
        return mean_over_time(x.mean(axis=(2, 3)), mask)
