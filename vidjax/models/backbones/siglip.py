"""SigLIP's vision transformer (Zhai et al., 2023)."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.attention import Attention, Block, Encoder, FeedForward, Tokens
from vidjax.models.backbones import vit
from vidjax.models.backbones.base import Maps, Stage


class Patches(nnx.Module):
    """Gives the patches row by row."""

    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        width = sizes.encoder.width
        self.project = vit.PatchProjection((sizes.patch, sizes.patch), width, rngs)
        self.positions = nnx.Embed(sizes.trained_grid**2, width, rngs=rngs)

    def __call__(self, x: Maps) -> Tokens:
        return vit.with_positions(self.project(x), self.positions.embedding[...])


class AttentionPool(FeedForward):
    """Gives the image's embedding, which a learned query gathers, and then the patches."""

    def __init__(self, sizes: Encoder, rngs: nnx.Rngs):
        super().__init__(sizes, rngs)
        self.probe = nnx.Param(jnp.zeros((1, 1, sizes.width)))
        self.attention = Attention(sizes.width, sizes.heads, rngs)

    def __call__(self, patches: Tokens) -> Tokens:
        probe = jnp.tile(self.probe[...], (len(patches), 1, 1))
        embedding = self.attention(probe, patches, patches)
        embedding += self.feed_forward(embedding)
        return jnp.concatenate([embedding, patches], axis=1)


class SigLIP(vit.VisionTransformer):
    explained_stage = -2  # the patches, before they are pooled

    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        super().__init__(sizes, Patches(sizes, rngs), vit.stack(Block, sizes.encoder, rngs))
        self.attention_pool = AttentionPool(sizes.encoder, rngs)

    def stages(self) -> dict[str, Stage]:
        return super().stages() | {"pool": self.attention_pool}

    def pool(self, x: Tokens) -> Float[Array, "images features"]:
        return x[:, 0]
