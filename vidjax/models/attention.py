"""The attention and the block that every pretrained Transformer is made of."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

Tokens = Float[Array, "images tokens width"]
Heads = Float[Array, "images tokens heads head_width"]
Mask = Bool[Array, "#images #queries keys"]  # True where a query may look at a key

# By their names in Transformers. On a CPU, these forms of GELU take half the time of JAX's own.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: x / 2 * (1 + jax.lax.erf(x * math.sqrt(0.5))),
    "gelu_pytorch_tanh": lambda x: x * nnx.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "quick_gelu": lambda x: x * nnx.sigmoid(1.702 * x),
    "silu": nnx.silu,
}


@dataclasses.dataclass(frozen=True)
class Encoder:
    """The sizes of a stack of blocks."""

    width: int
    depth: int
    heads: int
    hidden: int  # the width inside the feed-forward network
    activation: str
    epsilon: float  # of every LayerNorm
    gated: bool = False  # whether the activation gates a second projection, as in SwiGLU
    layer_scale: bool = False
    qkv_bias: bool = True

    def norm(self, rngs: nnx.Rngs) -> nnx.LayerNorm:
        return nnx.LayerNorm(self.width, epsilon=self.epsilon, rngs=rngs)


class Attention(nnx.Module):
    """The heads divide the width among them."""

    def __init__(self, width: int, heads: int, rngs: nnx.Rngs, qkv_bias: bool = True):
        if width % heads:
            raise ValueError(f"{heads} heads do not divide a width of {width}")
        self.heads = heads
        self.query, self.key, self.value = (
            nnx.Linear(width, width, use_bias=qkv_bias, rngs=rngs) for _ in range(3)
        )
        self.output = nnx.Linear(width, width, rngs=rngs)

    def __call__(
        self,
        asking: Tokens,
        keys: Tokens,
        values: Tokens,
        mask: Mask | None = None,
        rotate: Callable[[Heads], Heads] | None = None,
    ) -> Tokens:
        """`rotate` gives the queries and the keys their rotary positions."""
        query, key, value = (
            project(x).reshape(*x.shape[:2], self.heads, -1)
            for project, x in [(self.query, asking), (self.key, keys), (self.value, values)]
        )
        if rotate is not None:
            query, key = rotate(query), rotate(key)
        return self.output(self.attend(query, key, value, mask).reshape(asking.shape))

    def attend(self, query: Heads, key: Heads, value: Heads, mask: Mask | None) -> Heads:
        head_mask = None if mask is None else mask[:, None]
        return jax.nn.dot_product_attention(query, key, value, mask=head_mask)


class Scale(nnx.Module):
    """LayerScale (Touvron et al., 2021)."""

    def __init__(self, width: int):
        self.lambda1 = nnx.Param(jnp.ones(width))

    def __call__(self, x: Tokens) -> Tokens:
        return x * self.lambda1[...]


class FeedForward(nnx.Module):
    """The second half of a block, for a module that brings its own attention."""

    def __init__(self, sizes: Encoder, rngs: nnx.Rngs):
        self.sizes = sizes
        self.norm2 = sizes.norm(rngs)
        self.expand = nnx.Linear(sizes.width, sizes.hidden * (2 if sizes.gated else 1), rngs=rngs)
        self.contract = nnx.Linear(sizes.hidden, sizes.width, rngs=rngs)

    def feed_forward(self, x: Tokens) -> Tokens:
        activation = ACTIVATIONS[self.sizes.activation]
        hidden = self.expand(self.norm2(x))
        if not self.sizes.gated:
            return self.contract(activation(hidden))
        gate, value = jnp.split(hidden, 2, axis=-1)
        return self.contract(activation(gate) * value)


class Block(FeedForward):
    """Attention and a feed-forward network, each after a LayerNorm and with a residual.

    The `last` block also holds the encoder's final LayerNorm, so that the two train together.
    """

    def __init__(self, sizes: Encoder, rngs: nnx.Rngs, last: bool = False):
        super().__init__(sizes, rngs)
        self.norm1 = sizes.norm(rngs)
        self.attention = Attention(sizes.width, sizes.heads, rngs, sizes.qkv_bias)
        self.scale1 = Scale(sizes.width) if sizes.layer_scale else None
        self.scale2 = Scale(sizes.width) if sizes.layer_scale else None
        self.final_norm = sizes.norm(rngs) if last else None

    def __call__(
        self,
        x: Tokens,
        mask: Mask | None = None,
        *,
        context: Tokens | None = None,
        rotate: Callable[[Heads], Heads] | None = None,
    ) -> Tokens:
        """The tokens attend to `context`, which is already normalised, or else to each other."""
        queries = self.norm1(x)
        keys = queries if context is None else context
        x += _optional(self.scale1, self.attention(queries, keys, keys, mask, rotate))
        x += _optional(self.scale2, self.feed_forward(x))
        return _optional(self.final_norm, x)


def _optional(layer: Callable[[Tokens], Tokens] | None, x: Tokens) -> Tokens:
    return x if layer is None else layer(x)
