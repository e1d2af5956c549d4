"""DINOv2's vision transformer (Oquab et al., 2024)."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.attention import Attention, Tokens
from vidjax.models.backbones.base import Backbone, Maps, Stage

PATCH, TRAINED_GRID, HEAD_SIZE = 14, 37, 64

_norm = partial(nnx.LayerNorm, epsilon=1e-6)


class Patches(nnx.Module):
    """Gives the class token, and then the patches row by row."""

    def __init__(self, width: int, rngs: nnx.Rngs):
        self.project = nnx.Conv(3, width, (PATCH, PATCH), PATCH, padding="VALID", rngs=rngs)
        self.cls_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.position_embeddings = nnx.Param(jnp.zeros((1, 1 + TRAINED_GRID**2, width)))

    def __call__(self, x: Maps) -> Tokens:
        x = self.project(x)
        images, height, across, width = x.shape
        first, rest = jnp.split(self.position_embeddings[0], [1])
        grid = rest.reshape(TRAINED_GRID, TRAINED_GRID, width)
        x += jnp.einsum("yi,xj,ijc->yxc", _bicubic(height), _bicubic(across), grid).astype(x.dtype)
        token = jnp.broadcast_to(self.cls_token[...] + first, (images, 1, width))
        return jnp.concatenate([token, x.reshape(images, -1, width)], axis=1)


def _bicubic(size: int) -> Float[np.ndarray, "size trained_grid"]:
    """Returns PyTorch's bicubic resampling as a matrix. JAX's has another kernel."""
    centres = (np.arange(size)[:, None] + 0.5) * TRAINED_GRID / size - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    chosen = np.eye(TRAINED_GRID)[taps.clip(0, TRAINED_GRID - 1).astype(int)]
    return np.einsum("st,stg->sg", weights, chosen).astype(np.float32)


class Scale(nnx.Module):
    def __init__(self, width: int):
        self.lambda1 = nnx.Param(jnp.ones(width))

    def __call__(self, x: Tokens) -> Tokens:
        return x * self.lambda1[...]


class Block(nnx.Module):
    """Attention and a feed-forward network. The last block also holds the final LayerNorm."""

    def __init__(self, width: int, gated: bool, last: bool, rngs: nnx.Rngs):
        self.norm1, self.norm2 = _norm(width, rngs=rngs), _norm(width, rngs=rngs)
        self.attention = Attention(width, width // HEAD_SIZE, rngs)
        self.gated = gated
        hidden = math.ceil(width / 3) * 8 if gated else 4 * width
        self.expand = nnx.Linear(width, hidden * (2 if gated else 1), rngs=rngs)
        self.contract = nnx.Linear(hidden, width, rngs=rngs)
        self.scale1, self.scale2 = Scale(width), Scale(width)
        self.final_norm = _norm(width, rngs=rngs) if last else None

    def __call__(self, x: Tokens) -> Tokens:
        y = self.norm1(x)
        x += self.scale1(self.attention(y, y, y))
        x += self.scale2(self._feed_forward(self.norm2(x)))
        return x if self.final_norm is None else self.final_norm(x)

    def _feed_forward(self, x: Tokens) -> Tokens:
        if not self.gated:
            return self.contract(nnx.gelu(self.expand(x), approximate=False))
        gate, value = jnp.split(self.expand(x), 2, axis=-1)
        return self.contract(nnx.silu(gate) * value)


class DINOv2(Backbone):
    input_size = 336  # better than 224 on validation: see docs/results.md
    interpolation = "bicubic"

    def __init__(self, width: int, depth: int, gated: bool, rngs: nnx.Rngs):
        self.patches = Patches(width, rngs)
        self.blocks = nnx.List([Block(width, gated, n == depth - 1, rngs) for n in range(depth)])

    def stages(self) -> dict[str, Stage]:
        blocks = {f"block{number}": block for number, block in enumerate(self.blocks, 1)}
        return {"patches": self.patches, **blocks}

    def pool(self, x: Tokens) -> Float[Array, "images features"]:
        """Returns the class token beside the patches' mean, as the paper's linear probes take."""
        return jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1)

    def maps(self, x: Tokens) -> Maps:
        side = math.isqrt(x.shape[1] - 1)
        return x[:, 1:].reshape(x.shape[0], side, side, -1)
