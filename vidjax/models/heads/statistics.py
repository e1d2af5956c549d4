"""A linear head on statistics over time, among which cross-validation chooses.

Order decides some tasks and is only noise in others, and so it is with the foreground. The head
therefore starts from ridge regressions on several choices of features, and training refines it.
"""

import dataclasses
import itertools
import logging

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.config.settings import BELOW_1, setting
from vidjax.models import foreground, ridge
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Labelled,
    Mask,
    Outputs,
    Sequences,
    Vectors,
    deviation_over_time,
    max_over_time,
    mean_over_time,
)

log = logging.getLogger(__name__)

STATISTICS = ("mean", "deviation", "slope", "maximum")
PARTS = ("scene", "foreground", "geometry", "look")  # of a frame's features

# Each choice takes one set of statistics, of the first part, the first two or the first three.
_STATISTIC_SETS = (("mean",), ("mean", "deviation"), ("slope",), ("mean", "slope"), ("maximum",))
# The look changes little within a clip. Its mean stands alone, or beside the scene's.
_WITH_LOOK = (("look",), ("scene", "look"))
_MOST_CLIPS = 2000  # for ridge regression, whose time grows with their cube
_CONSTANT = 1e-8  # A block of no more variance says nothing, as the slopes of stills do.


class Statistics(EmbeddingHead):
    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        dropout: float = setting(0.0, BELOW_1)

    reads_foreground = True
    takes_any_length = True

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        width = len(STATISTICS) * settings.features
        self.rate = settings.dropout
        self.centre = nnx.Variable(jnp.zeros(width))
        self.gain = nnx.Variable(jnp.ones(width))
        self.classify = nnx.Linear(
            width, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vectors:
        return (statistics(x, mask) - self.centre[...]) * self.gain[...]

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        scene = x[..., : foreground.widths(x.shape[-1])[0]]
        return super().outputs(x, mask, rngs)._replace(summary=mean_over_time(scene, mask))

    def initialize(self, train: Labelled) -> None:
        rows = np.sort(np.random.default_rng(0).permutation(len(train.clips))[:_MOST_CLIPS])
        values = np.array([_of_one_clip(train.clips[row]) for row in rows], np.float64)
        targets = np.array([train.targets[row] for row in rows], np.float32)
        widths = foreground.widths(values.shape[1] // len(STATISTICS)) * len(STATISTICS)
        centre = values.mean(axis=0)
        values -= centre  # In place, as it may take hundreds of megabytes.
        blocks = np.split(values, np.cumsum(widths)[:-1], axis=1)  # which are views of it
        scales = list(map(_scale, blocks))
        values *= np.concatenate(scales)

        groups = [train.groups[row] for row in rows]
        flat_targets = targets.reshape(len(rows), -1)
        fit = ridge.fit(blocks, _choices(), flat_targets, train.weights[rows], groups)
        log.info("Cross-validation weighs %s.", _in_words(fit.shares))

        # A block that counts for little is made small, so that training too leaves it aside.
        importance = np.repeat(np.sqrt(fit.shares + 1e-12), widths)
        self.centre.set_value(jnp.asarray(centre, jnp.float32))
        self.gain.set_value(jnp.asarray(np.concatenate(scales) * importance, jnp.float32))
        if targets.shape[1:] == (self.classify.out_features,):
            stretch, shift = _to_logits(fit.held_out, targets, train)
            kernel = stretch * np.concatenate(fit.coefficients) / importance[:, None]
            bias = stretch * (fit.intercept - shift)
            assert self.classify.bias is not None
            self.classify.kernel.set_value(jnp.asarray(kernel, jnp.float32))
            self.classify.bias.set_value(jnp.asarray(bias, jnp.float32))


def statistics(x: Sequences, mask: Mask) -> Vectors:
    """Returns each of STATISTICS for each feature, side by side."""
    each = mean_over_time, deviation_over_time, slope_over_time, max_over_time
    return jnp.hstack([statistic(x, mask) for statistic in each])


def slope_over_time(x: Sequences, mask: Mask) -> Float[Array, "clips features"]:
    """Returns how much each feature's line of least squares rises over the clip."""
    count = jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
    times = jnp.where(mask, (jnp.arange(mask.shape[1]) + 0.5) / count - 0.5, 0)[..., None]
    covariance = (times * x).sum(axis=1, where=mask[..., None])
    return covariance / jnp.maximum(jnp.square(times).sum(axis=1), 1e-6)


@jax.jit
def _of_one_clip(x: Float[Array, "frames features"]) -> Float[Array, " width"]:
    return statistics(x[None], jnp.ones((1, len(x)), bool))[0]


def _scale(centred: ridge.Block) -> Float[np.ndarray, " width"]:
    """Returns factors that even out a block's features, and give its rows a length of about 1."""
    variances = centred.var(axis=0)
    if not variances.size or variances.mean() <= _CONSTANT:
        return np.zeros_like(variances)
    evening = 1 / (variances + 0.1 * variances.mean())
    return np.sqrt(evening / (variances @ evening))


def _choices() -> Float[np.ndarray, "choices blocks"]:
    part_sets = [PARTS[:count] for count in (1, 2, 3)]
    pairs = [*itertools.product(_STATISTIC_SETS, part_sets), *((("mean",), p) for p in _WITH_LOOK)]
    chosen = [
        np.outer(np.isin(STATISTICS, names), np.isin(PARTS, parts)).ravel()
        for names, parts in pairs
    ]
    return np.array([blocks / blocks.sum() for blocks in chosen])


def _to_logits(held_out: ridge.Targets, targets: np.ndarray, train: Labelled) -> np.ndarray:
    """Returns the stretch and shift that turn predicted targets into the logits of least loss."""
    maps = np.array(list(itertools.product(np.geomspace(1, 16, 9), np.linspace(0, 0.5, 6))))

    def mean_loss(stretch_and_shift: Float[Array, " 2"]) -> Array:
        stretch, shift = stretch_and_shift
        return train.loss(stretch * (jnp.asarray(held_out) - shift), jnp.asarray(targets)).mean()

    return maps[np.nanargmin(jax.lax.map(mean_loss, maps))]


def _in_words(shares: Float[np.ndarray, " blocks"]) -> str:
    table = shares.reshape(len(STATISTICS), len(PARTS))
    lists = [
        ", ".join(f"{name} {share:.0%}" for name, share in zip(names, totals, strict=True))
        for names, totals in [(STATISTICS, table.sum(axis=1)), (PARTS, table.sum(axis=0))]
    ]
    return f"the statistics ({lists[0]}) and the features ({lists[1]})"
