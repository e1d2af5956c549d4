"""DINOv2's vision transformer (Oquab et al., 2024)."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.attention import Block, Tokens
from vidjax.models.backbones import vit
from vidjax.models.backbones.base import Maps


class Patches(nnx.Module):
    """Gives the class token, and then the patches row by row."""

    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        width = sizes.encoder.width
        self.project = vit.PatchProjection((sizes.patch, sizes.patch), width, rngs)
        self.cls_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.position_embeddings = nnx.Param(jnp.zeros((1, 1 + sizes.trained_grid**2, width)))

    def __call__(self, x: Maps) -> Tokens:
        first, rest = jnp.split(self.position_embeddings[0], [1])
        return vit.prepend(self.cls_token[...] + first, vit.with_positions(self.project(x), rest))


class DINOv2(vit.VisionTransformer):
    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        super().__init__(sizes, Patches(sizes, rngs), vit.stack(Block, sizes.encoder, rngs))

    def pool(self, x: Tokens) -> Float[Array, "images features"]:
        """Returns the class token beside the patches' mean, as the paper's linear probes take."""
        return jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1)
