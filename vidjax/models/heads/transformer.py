"""The cloth paper's Transformer, which follows the Keras video example."""

from flax import nnx

from vidjax.models.heads.attention import SelfAttention
from vidjax.models.heads.base import (
    Head,
    HeadSettings,
    Logits,
    Mask,
    Sequences,
    dense,
    dropout,
    max_over_time,
)


class EncoderBlock(nnx.Module):
    """Attention and a feed-forward network, each followed by LayerNorm."""

    def __init__(self, width: int, settings: HeadSettings, rngs: nnx.Rngs):
        self.attention = SelfAttention(width, settings, rngs)
        self.expand = dense(width, settings.mlp_width, rngs)
        self.contract = dense(settings.mlp_width, width, rngs)
        self.norm1, self.norm2 = (nnx.LayerNorm(width, epsilon=1e-3, rngs=rngs) for _ in range(2))

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Sequences:
        x = self.norm1(x + self.attention(x, mask, rngs))
        return self.norm2(x + self.contract(nnx.gelu(self.expand(x), approximate=False)))


class Transformer(Head):
    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        width, self.rate = settings.width or settings.features, settings.dropout
        self.project = dense(settings.features, width, rngs) if settings.width else None
        self.positions = nnx.Param(
            rngs.params.uniform((settings.num_frames, width), minval=-0.05, maxval=0.05)
        )
        self.blocks = nnx.List([EncoderBlock(width, settings, rngs) for _ in range(settings.depth)])
        self.classify = dense(width, settings.classes, rngs)

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        x = x if self.project is None else self.project(x)
        x = x + self.positions[: x.shape[1]]
        for block in self.blocks:
            x = block(x, mask, rngs)
        return self.classify(dropout(max_over_time(x, mask), self.rate, rngs))
