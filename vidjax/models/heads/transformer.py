"""The cloth paper's Transformer, which follows the Keras video example."""

import dataclasses

from flax import nnx

from vidjax.config.settings import AT_LEAST_0, AT_LEAST_1, BELOW_1, setting
from vidjax.models.heads.attention import SelfAttention, Terms, total
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Sequences,
    Vectors,
    dense,
    max_over_time,
)


class Transformer(EmbeddingHead):
    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        depth: int = setting(1, AT_LEAST_1)  # blocks
        width: int = setting(0, AT_LEAST_0)  # to project the features to; 0 keeps theirs
        num_heads: int = setting(1, AT_LEAST_1)
        key_size: int = setting(0, AT_LEAST_0)  # of each attention head; 0 is the whole width
        mlp_width: int = setting(4, AT_LEAST_1)
        attention_dropout: float = setting(0.3, BELOW_1)

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        width = settings.width or settings.features
        self.project = dense(settings.features, width, rngs) if settings.width else None
        self.positions = nnx.Param(
            rngs.params.uniform((settings.num_frames, width), minval=-0.05, maxval=0.05)
        )
        self.blocks = nnx.List([EncoderBlock(width, settings, rngs) for _ in range(settings.depth)])
        self.classify = dense(width, settings.classes, rngs)
        self.rate = settings.dropout

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        if self.project is not None:
            x = self.project(x)
        terms = [x, self.positions[None, : x.shape[1]]]
        for block in self.blocks:
            terms = [block(terms, mask, rngs)]
        return max_over_time(total(terms), mask)


class EncoderBlock(nnx.Module):
    """Attention and a feed-forward network, each followed by LayerNorm."""

    def __init__(self, width: int, settings: Transformer.Settings, rngs: nnx.Rngs):
        key_size = settings.key_size or width
        self.attention = SelfAttention(
            width, settings.num_heads, key_size, settings.attention_dropout, rngs
        )
        self.expand = dense(width, settings.mlp_width, rngs)
        self.contract = dense(settings.mlp_width, width, rngs)
        self.norm1 = nnx.LayerNorm(width, epsilon=1e-3, rngs=rngs)
        self.norm2 = nnx.LayerNorm(width, epsilon=1e-3, rngs=rngs)

    def __call__(self, terms: Terms, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
        x = self.norm1(total(terms) + self.attention(terms, mask, rngs))
        return self.norm2(x + self.contract(nnx.gelu(self.expand(x), approximate=False)))
