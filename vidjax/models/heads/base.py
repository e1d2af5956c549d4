"""What every head has in common."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from vidjax.config.settings import BELOW_1, setting

Sequences = Float[Array, "clips frames features"]
Mask = Bool[Array, "clips frames"]  # True on real frames, which come before the padding
Vectors = Float[Array, "clips width"]
Logits = Float[Array, "clips outputs"]
TrainingClips = Sequence[Float[np.ndarray, "frames features"]]  # each is read when it is asked for


class Outputs(NamedTuple):
    logits: Logits
    embedding: Vectors  # what the last layer reads
    hidden: tuple[Vectors, ...] = ()  # the layers that adaptation aligns, besides the logits
    summary: Vectors | None = None  # of the features, in which an unfamiliar clip stands apart


jax.export.register_namedtuple_serialization(Outputs, serialized_name="vidjax.Outputs")


class Labelled(NamedTuple):
    """The training split, as a head may look at it before training."""

    clips: TrainingClips
    targets: Sequence[np.ndarray]  # as the task encodes them
    weights: Float[np.ndarray, " clips"]
    groups: Sequence[str]
    loss: Callable[[Logits, Array], Float[Array, " clips"]]  # the task's


class Head(nnx.Module):
    """Turns a clip's features into logits. Padding never changes its output."""

    @dataclasses.dataclass(frozen=True)
    class Settings:
        """A head's own subclass adds fields, and each with a default is a key `model.NAME`."""

        features: int
        classes: int  # how many logits the task needs
        num_frames: int
        dropout: float = setting(0.5, BELOW_1)

    # If not 0, a frame's features are not pooled: they are so many cells a side, row by row.
    grid: ClassVar[int] = 0
    # Whether a frame's features go on with those of what moves, as in `foreground.appended`.
    reads_foreground: ClassVar[bool] = False
    # Whether a clip may have more frames than `num_frames`, as a long one does with data.max_gap.
    takes_any_length: ClassVar[bool] = False
    # Whether each frame of a training clip is an example of its own.
    trains_on_frames: ClassVar[bool] = False
    # Whether `pretrain` or `fit` read the features, which fine-tuning would change under them.
    needs_fixed_features: ClassVar[bool] = False
    # Whether it takes its outputs for rival classes, which tags and a number are not.
    needs_exclusive_outputs: ClassVar[bool] = False

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        raise NotImplementedError

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        """`rngs` is given in training only."""
        raise NotImplementedError

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        """Without an embedding of its own, a head gives the mean of its features as one."""
        return Outputs(self(x, mask, rngs), mean_over_time(x, mask))

    def pretrain(self, clips: TrainingClips, seed: int) -> None:
        """Fits, before the training loop, what needs no labels."""

    def initialize(self, train: Labelled) -> None:
        """Sets, before the training loop, the values that it starts from."""

    def fit(
        self,
        clips: TrainingClips,
        targets: Sequence[Float[np.ndarray, " outputs"]],
        weights: Float[np.ndarray, " clips"],
    ) -> None:
        """Fits, after the training loop, what is not fitted by gradients."""


class EmbeddingHead(Head):
    """A head that embeds a clip, and classifies the embedding with dropout and one linear layer."""

    classify: nnx.Linear
    rate: float  # of dropout

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        raise NotImplementedError

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.outputs(x, mask, rngs).logits

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        embedding = self.embed(x, mask, rngs)
        return Outputs(self.classify(dropout(embedding, self.rate, rngs)), embedding)


def dense(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a linear layer initialised as in Keras, which the papers used."""
    return nnx.Linear(inputs, outputs, kernel_init=nnx.initializers.glorot_uniform(), rngs=rngs)


def weights_of(linear: nnx.Linear) -> tuple[Array, Array]:
    """Returns the kernel and the bias."""
    assert linear.bias is not None
    return linear.kernel[...], linear.bias[...]


def dropout(x: Float[Array, "..."], rate: float, rngs: nnx.Rngs | None) -> Float[Array, "..."]:
    """Drops values in training, which is when there are `rngs`."""
    return nnx.Dropout(rate, deterministic=rngs is None)(x, rngs=rngs)


def mean_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    return x.sum(axis=1, where=mask[..., None]) / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)


def deviation_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    variance = mean_over_time(jnp.square(x - mean_over_time(x, mask)[:, None]), mask)
    return jnp.sqrt(variance + 1e-4)


def max_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    # The gradient of max() finds its winner by testing equality, which fails, silently, when XLA
    # computes x twice with different rounding. An index cannot go wrong that way.
    winners = jnp.where(mask[..., None], x, -jnp.inf).argmax(axis=1, keepdims=True)
    return x.sum(axis=1, where=jnp.arange(x.shape[1])[:, None] == winners)


def side_by_side(x: Sequences, mask: Mask, width: int) -> Vectors:
    """Returns all the frames' features in one vector, with zeros for frames that a clip lacks."""
    joined = jnp.where(mask[..., None], x, 0).reshape(x.shape[0], -1)
    return jnp.pad(joined, [(0, 0), (0, width - joined.shape[1])])
