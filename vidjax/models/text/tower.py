"""The Transformer that embeds a sentence, in CLIP's form or in SigLIP's."""

import dataclasses

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from vidjax.models.attention import Block, Encoder
from vidjax.models.backbones.vit import stack


@dataclasses.dataclass(frozen=True)
class Sizes:
    encoder: Encoder
    vocabulary: int
    length: int  # the most tokens in a sentence
    joint_width: int
    # CLIP's is causal, and is read at the sentence's end. SigLIP's attends to the padding too,
    # is read at the last place, and has a bias in its projection.
    causal: bool


class TextTower(nnx.Module):
    def __init__(self, sizes: Sizes, rngs: nnx.Rngs):
        width = sizes.encoder.width
        self.length, self.causal = sizes.length, sizes.causal
        self.tokens = nnx.Embed(sizes.vocabulary, width, rngs=rngs)
        self.positions = nnx.Embed(sizes.length, width, rngs=rngs)
        self.blocks = nnx.List(stack(Block, sizes.encoder, rngs))
        self.project = nnx.Linear(width, sizes.joint_width, use_bias=not sizes.causal, rngs=rngs)

    def __call__(
        self, ids: Int[Array, "sentences tokens"], lengths: Int[Array, " sentences"]
    ) -> Float[Array, "sentences joint"]:
        """`lengths` counts each sentence's tokens before the padding."""
        count = ids.shape[1]
        x = self.tokens(ids) + self.positions.embedding[:count]
        mask = jnp.tri(count, dtype=bool)[None] if self.causal else None
        for block in self.blocks:
            x = block(x, mask)
        return self.project(x[jnp.arange(len(x)), lengths - 1] if self.causal else x[:, -1])
