"""From a backbone's features to the space that clips share with sentences, and to logits."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.models.attention import Block, Encoder

Frames = Float[Array, "clips frames features"]  # as the backbone gives them, not standardised
FrameMask = Bool[Array, "clips frames"]  # True on real frames, which come before the padding
Sentences = Float[Array, "sentences joint"]  # as `Matcher.embed_text` gives them
Embeddings = Float[Array, "clips joint"]
Logits = Float[Array, "clips sentences"]


def unit(x: Float[Array, "... width"]) -> Float[Array, "... width"]:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + 1e-12)


class Scorer(nnx.Module):
    """The small part of a model that compares clips with sentences. Padding changes nothing."""

    def embed(self, features: Frames, mask: FrameMask) -> Embeddings:
        """Returns each clip's place in the joint space, as a unit vector."""
        raise NotImplementedError

    def __call__(self, features: Frames, mask: FrameMask, sentences: Sentences) -> Logits:
        raise NotImplementedError


class SigLIPScorer(Scorer):
    """A clip is the mean direction of its frames. A logit's sigmoid is the chance of a match."""

    def __init__(self, rngs: nnx.Rngs):
        self.logit_scale = nnx.Param(jnp.zeros(1))
        self.logit_bias = nnx.Param(jnp.zeros(1))

    def embed(self, features: Frames, mask: FrameMask) -> Embeddings:
        return unit(jnp.where(mask[..., None], unit(features), 0).sum(axis=1))

    def __call__(self, features: Frames, mask: FrameMask, sentences: Sentences) -> Logits:
        cosines = self.embed(features, mask) @ unit(sentences).T
        return jnp.exp(self.logit_scale[...]) * cosines + self.logit_bias[...]


@dataclasses.dataclass(frozen=True)
class XCLIPSizes:
    features: int
    frames: int  # in the clips that it was trained on
    multiframe: Encoder
    prompts: Encoder


class PromptGenerator(nnx.Module):
    """X-CLIP's video-specific prompts, which shift each sentence towards what a clip shows."""

    def __init__(self, sizes: XCLIPSizes, rngs: nnx.Rngs):
        width = sizes.prompts.width
        self.scale = nnx.Param(jnp.ones(sizes.features))
        self.bias = nnx.Param(jnp.zeros(sizes.features))
        self.projection = nnx.Param(jnp.zeros((sizes.features, width)))
        self.layernorm = sizes.prompts.norm(rngs)
        self.decoder = nnx.List([Block(sizes.prompts, rngs) for _ in range(sizes.prompts.depth)])
        self.alpha = nnx.Param(jnp.zeros(width))

    def __call__(
        self, sentences: Sentences, tokens: Float[Array, "clips tokens features"]
    ) -> Float[Array, "clips sentences joint"]:
        """`tokens` are from the backbone's last block, and each has been standardised."""
        visual = tokens * self.scale[...] + self.bias[...]
        context = self.layernorm(visual @ self.projection[...])
        x = jnp.broadcast_to(sentences, (len(context), *sentences.shape))
        for block in self.decoder:
            x = block(x, context=context)
        return sentences + self.alpha[...] * x


class XCLIPScorer(Scorer):
    """X-CLIP's multiframe integration transformer, and its prompts.

    It was trained on a fixed number of frames, to which a clip's features are resampled. Its
    makers draw the prompts from the patches, which are too large to cache. The frames' class tokens
    stand in for them here, which keeps the logits much nearer to theirs than no prompts would.
    """

    def __init__(self, sizes: XCLIPSizes, rngs: nnx.Rngs):
        self.frames, blocks = sizes.frames, sizes.multiframe
        self.project = nnx.Linear(sizes.features, blocks.width, use_bias=False, rngs=rngs)
        self.position_embedding = nnx.Param(jnp.zeros((1, sizes.frames, blocks.width)))
        self.blocks = nnx.List([Block(blocks, rngs) for _ in range(blocks.depth)])
        self.backbone_scale = nnx.Param(jnp.ones(sizes.features))
        self.backbone_bias = nnx.Param(jnp.zeros(sizes.features))
        self.prompts = PromptGenerator(sizes, rngs)
        self.logit_scale = nnx.Param(jnp.zeros(()))

    def embed(self, features: Frames, mask: FrameMask) -> Embeddings:
        frames = self.project(_resampled(features, mask, self.frames))
        x = frames + self.position_embedding[...]
        for block in self.blocks:
            x = block(x)
        return unit((x + frames).mean(axis=1))

    def __call__(self, features: Frames, mask: FrameMask, sentences: Sentences) -> Logits:
        class_tokens = self.standardized(_resampled(features, mask, self.frames))
        return self.logits(self.embed(features, mask), self.prompts(sentences, class_tokens))

    def standardized(self, tokens: Frames) -> Frames:
        """Returns the backbone's tokens without the scale and bias of its final LayerNorm."""
        return (tokens - self.backbone_bias[...]) / self.backbone_scale[...]

    def logits(self, clips: Embeddings, prompted: Float[Array, "clips sentences joint"]) -> Logits:
        return jnp.exp(self.logit_scale[...]) * jnp.einsum("cj,csj->cs", clips, unit(prompted))


def _resampled(features: Frames, mask: FrameMask, count: int) -> Frames:
    """Returns the mean of the real frames in each of `count` equal parts of a clip."""
    lengths = jnp.maximum(mask.sum(axis=1), 1)[:, None, None]
    part_edges = jnp.arange(count + 1)[:, None] * lengths / count  # in frames
    covered = jnp.clip(part_edges - jnp.arange(mask.shape[1]), 0, 1)
    shares = jnp.diff(covered, axis=1) * count / lengths
    return shares @ jnp.where(mask[..., None], features, 0)
