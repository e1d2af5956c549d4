"""What every head has in common."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

Sequences = Float[Array, "clips frames features"]
Mask = Bool[Array, "clips frames"]  # True on real frames, which come before the padding
Vectors = Float[Array, "clips width"]
Logits = Float[Array, "clips classes"]


@dataclasses.dataclass(frozen=True)
class HeadSettings:
    """The sizes that the data fixes, and the `model` keys of a config that shape a head."""

    features: int
    classes: int
    num_frames: int
    dropout: float = 0.5
    depth: int = 1
    hidden: int = 128
    width: int = 0
    num_heads: int = 1
    key_size: int = 0
    mlp_width: int = 4
    attention_dropout: float = 0.3
    finetune_codes: bool = True


class Head(nnx.Module):
    """Turns a clip's features into logits. Padding never changes its output."""

    # If not 0, a frame's features are not pooled: they are so many cells a side, row by row.
    grid: ClassVar[int] = 0

    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        raise NotImplementedError

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        """`rngs` is given in training only."""
        raise NotImplementedError

    def dense_outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> list[Vectors]:
        """Returns the outputs that adaptation aligns. The last is the logits."""
        return [self(x, mask, rngs)]


def dense(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a linear layer initialised as in Keras, which the papers used."""
    return nnx.Linear(inputs, outputs, kernel_init=nnx.initializers.glorot_uniform(), rngs=rngs)


def dropout(x: Float[Array, "..."], rate: float, rngs: nnx.Rngs | None) -> Float[Array, "..."]:
    if rngs is None or not rate:
        return x
    return jnp.where(jax.random.bernoulli(rngs.dropout(), 1 - rate, x.shape), x / (1 - rate), 0)


def mean_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    return x.sum(axis=1, where=mask[..., None]) / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)


def max_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    # The gradient of max() finds its winner by testing equality, which fails, silently, when XLA
    # computes x twice with different rounding. An index cannot go wrong that way.
    winners = jnp.where(mask[..., None], x, -jnp.inf).argmax(axis=1, keepdims=True)
    return x.sum(axis=1, where=jnp.arange(x.shape[1])[:, None] == winners)
