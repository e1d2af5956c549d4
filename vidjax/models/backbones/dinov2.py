"""DINOv2's vision transformer (Oquab et al., 2024), with or without registers (Darcet et al.)."""

import dataclasses

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.attention import Block, Tokens
from vidjax.models.backbones import vit
from vidjax.models.backbones.base import Maps


@dataclasses.dataclass(frozen=True)
class Sizes(vit.Sizes):
    registers: int


class Patches(nnx.Module):
    """Gives the class token, any registers, and then the patches row by row."""

    def __init__(self, sizes: Sizes, rngs: nnx.Rngs):
        width = sizes.encoder.width
        self.project = vit.PatchProjection((sizes.patch, sizes.patch), width, rngs)
        self.cls_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.position_embeddings = nnx.Param(jnp.zeros((1, 1 + sizes.trained_grid**2, width)))
        registers = jnp.zeros((1, sizes.registers, width))
        self.register_tokens = nnx.Param(registers) if sizes.registers else None

    def __call__(self, x: Maps) -> Tokens:
        first, rest = jnp.split(self.position_embeddings[0], [1])
        registers = self.register_tokens
        tokens = vit.with_positions(self.project(x), rest, antialias=registers is not None)
        if registers is not None:
            tokens = vit.prepend(registers[...], tokens)
        return vit.prepend(self.cls_token[...] + first, tokens)


class DINOv2(vit.VisionTransformer):
    def __init__(self, sizes: Sizes, rngs: nnx.Rngs):
        super().__init__(sizes, Patches(sizes, rngs), vit.stack(Block, sizes.encoder, rngs))
        self.first_patch = 1 + sizes.registers

    def pool(self, x: Tokens) -> Float[Array, "images features"]:
        """Returns the class token beside the patches' mean, as the paper's linear probes take."""
        return jnp.concatenate([x[:, 0], x[:, self.first_patch :].mean(axis=1)], axis=-1)

    def maps(self, x: Tokens) -> Maps:
        return super().maps(x[:, self.first_patch :])
