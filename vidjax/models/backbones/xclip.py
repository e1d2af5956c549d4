"""X-CLIP's cross-frame communication transformer (Ni et al., 2022).

It is CLIP's vision transformer, in which the frames of a clip exchange a message in every block.
The messages have no positions, so it takes any number of frames and is blind to their order: a
head finds the order in the sequence of its features.
"""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.models.attention import Attention, Block, Encoder, Tokens
from vidjax.models.backbones import vit
from vidjax.models.backbones.base import ClipBackbone, Volumes

FrameTokens = Float[Array, "clips frames tokens width"]
FrameMask = Bool[Array, "clips frames"]


class Patches(nnx.Module):
    """Gives each frame's class token, and then its patches row by row."""

    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        width = sizes.encoder.width
        self.project = vit.PatchProjection((sizes.patch, sizes.patch), width, rngs, bias=False)
        self.class_embedding = nnx.Param(jnp.zeros(width))
        self.positions = nnx.Embed(1 + sizes.trained_grid**2, width, rngs=rngs)
        self.norm = sizes.encoder.norm(rngs)

    def __call__(self, x: Volumes, mask: FrameMask) -> tuple[FrameTokens, FrameMask]:
        first, rest = jnp.split(self.positions.embedding[...], [1])
        patches = vit.with_positions(self.project(x.reshape(-1, *x.shape[2:])), rest)
        tokens = self.norm(vit.prepend(self.class_embedding[...] + first, patches))
        return tokens.reshape(*mask.shape, *tokens.shape[1:]), mask


class CrossFrameBlock(nnx.Module):
    """A block in which a frame's tokens also attend to a message from the whole clip."""

    def __init__(self, sizes: Encoder, rngs: nnx.Rngs, last: bool):
        self.message_fc = nnx.Linear(sizes.width, sizes.width, rngs=rngs)
        self.message_ln = sizes.norm(rngs)
        self.message_attn = Attention(sizes.width, sizes.heads, rngs)
        self.block = Block(sizes, rngs, last)

    def __call__(self, x: FrameTokens, mask: FrameMask) -> tuple[FrameTokens, FrameMask]:
        messages = self.message_fc(x[:, :, 0])
        normed = self.message_ln(messages)
        messages += self.message_attn(normed, normed, normed, mask[:, None])

        tokens = x.reshape(-1, *x.shape[2:])
        with_message = jnp.concatenate([tokens, messages.reshape(len(tokens), 1, -1)], axis=1)
        tokens = self.block(tokens, context=self.block.norm1(with_message))
        return tokens.reshape(x.shape), mask


class XCLIP(vit.VisionTransformer, ClipBackbone):
    takes_one_frame = True
    explained_stage = -2  # The last block's patches do not reach the class token.

    def __init__(self, sizes: vit.Sizes, rngs: nnx.Rngs):
        blocks = vit.stack(CrossFrameBlock, sizes.encoder, rngs)
        super().__init__(sizes, Patches(sizes, rngs), blocks)

    def pool(self, x: Tokens) -> Float[Array, "images features"]:
        """Returns each frame's class token."""
        return x[:, 0]
