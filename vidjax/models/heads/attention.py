"""Self-attention, and a cheaper order of the same products."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.heads.base import Mask, Sequences, dense, dropout, weights_of

Scores = Float[Array, "clips heads frames frames"]
# Sequences as the terms of a sum. Kept apart, the positions that all clips share are multiplied
# once for the batch, and so is their gradient.
Terms = Sequence[Float[Array, "#clips frames features"]]


class SelfAttention(nnx.Module):
    """As in Keras, every head has the whole key size."""

    def __init__(self, width: int, heads: int, key_size: int, rate: float, rngs: nnx.Rngs):
        self.heads, self.key_size = heads, key_size
        self.rate = rate  # of dropout on the attention's weights
        inner = self.heads * self.key_size
        self.query, self.key, self.value = (dense(width, inner, rngs) for _ in range(3))
        self.output = dense(inner, width, rngs)

    def __call__(self, terms: Terms, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
        clips, frames, width = terms[0].shape
        merging_pays = self.heads == 1 and self.key_size >= width and clips * frames > 2 * width
        return (merged if merging_pays else plain)(self, terms, mask, rngs)

    def weights(self, scores: Scores, mask: Mask, rngs: nnx.Rngs | None) -> Scores:
        scores = jnp.where(mask[:, None, None, :], scores / self.key_size**0.5, -1e30)
        return dropout(nnx.softmax(scores), self.rate, rngs)


def plain(layer: SelfAttention, terms: Terms, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
    x = total(terms)
    query, key, value = (
        project(x).reshape(*mask.shape, layer.heads, -1)
        for project in (layer.query, layer.key, layer.value)
    )
    weights = layer.weights(jnp.einsum("bqhd,bkhd->bhqk", query, key), mask, rngs)
    return layer.output(jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(*mask.shape, -1))


def merged(layer: SelfAttention, terms: Terms, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
    """Returns what `plain` does for one head, with two projections of the frames in place of four.

    The key's matrix is multiplied into the query's, and the output's into the value's. The key's
    bias drops out, since it adds the same to all the scores of a row.
    """
    (wq, bq), (wk, _), (wv, bv), (wo, bo) = map(
        weights_of, (layer.query, layer.key, layer.value, layer.output)
    )
    to_query, to_value = wq @ wk.T, wv @ wo
    query = total([term @ to_query for term in terms]) + bq @ wk.T
    value = total([term @ to_value for term in terms]) + bv @ wo
    scores = jnp.einsum("bqd,bkd->bqk", query, total(terms))
    return layer.weights(scores[:, None], mask, rngs)[:, 0] @ value + bo


def total(terms: Terms) -> Sequences:
    return sum(terms[1:], terms[0])
