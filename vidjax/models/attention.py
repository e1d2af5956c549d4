"""The attention of pretrained Transformers."""

import jax
from flax import nnx
from jaxtyping import Array, Float

Tokens = Float[Array, "images tokens width"]


class Attention(nnx.Module):
    """The heads divide the width among them."""

    def __init__(self, width: int, heads: int, rngs: nnx.Rngs):
        self.heads = heads
        self.query, self.key, self.value, self.output = (
            nnx.Linear(width, width, rngs=rngs) for _ in range(4)
        )

    def __call__(self, asking: Tokens, keys: Tokens, values: Tokens) -> Tokens:
        query, key, value = (
            project(x).reshape(*x.shape[:2], self.heads, -1)
            for project, x in [(self.query, asking), (self.key, keys), (self.value, values)]
        )
        return self.output(jax.nn.dot_product_attention(query, key, value).reshape(asking.shape))
