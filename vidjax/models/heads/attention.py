"""Self-attention, and a cheaper order of the same products."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.heads.base import Mask, Sequences, dense, dropout

Scores = Float[Array, "clips heads frames frames"]


class SelfAttention(nnx.Module):
    """As in Keras, every head has the whole key size."""

    def __init__(self, width: int, heads: int, key_size: int, rate: float, rngs: nnx.Rngs):
        self.heads, self.key_size = heads, key_size
        self.rate = rate  # of dropout on the attention's weights
        inner = self.heads * self.key_size
        self.query, self.key, self.value = (dense(width, inner, rngs) for _ in range(3))
        self.output = dense(inner, width, rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
        clips, frames, width = x.shape
        merging_pays = self.heads == 1 and self.key_size >= width and clips * frames > 2 * width
        return (merged if merging_pays else plain)(self, x, mask, rngs)

    def weights(self, scores: Scores, mask: Mask, rngs: nnx.Rngs | None) -> Scores:
        scores = jnp.where(mask[:, None, None, :], scores / self.key_size**0.5, -1e30)
        return dropout(nnx.softmax(scores), self.rate, rngs)


def plain(layer: SelfAttention, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
    query, key, value = (
        project(x).reshape(*mask.shape, layer.heads, -1)
        for project in (layer.query, layer.key, layer.value)
    )
    weights = layer.weights(jnp.einsum("bqhd,bkhd->bhqk", query, key), mask, rngs)
    return layer.output(jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(*mask.shape, -1))


def merged(layer: SelfAttention, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
    """Returns what `plain` does for one head, with two projections of the frames in place of four.

    The key's matrix is multiplied into the query's, and the output's into the value's. The key's
    bias drops out, since it adds the same to all the scores of a row.
    """
    (wq, bq), (wk, _), (wv, bv), (wo, bo) = map(
        _arrays, (layer.query, layer.key, layer.value, layer.output)
    )
    query, value = x @ (wq @ wk.T) + bq @ wk.T, x @ (wv @ wo) + bv @ wo
    return layer.weights((query @ x.mT)[:, None], mask, rngs)[:, 0] @ value + bo


def _arrays(linear: nnx.Linear) -> tuple[Array, Array]:
    assert linear.bias is not None
    return linear.kernel[...], linear.bias[...]
