"""Telling the user how long a run will take, before it does."""

import logging
import time
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from vidjax.data.batches import collate
from vidjax.features.extractor import Extractor
from vidjax.training.learner import Learner

log = logging.getLogger(__name__)

_HOURS = 2 * 3600
# Less than this takes hardly longer than measuring it would.
_FEW_FRAMES, _FEW_OPERATIONS = 500, 1e12


def announce(
    config: ConfigDict, learner: Learner, to_embed: int, to_train: int, frames_a_clip: int
) -> None:
    """`to_embed` and `to_train` count clips."""
    extractor = learner.source if isinstance(learner.source, Extractor) else None
    frames = to_embed * frames_a_clip if extractor else 0
    # Going back takes twice the operations of going forward.
    forward = _operations(learner, frames_a_clip)
    operations = 3 * forward * to_train * config.train.epochs
    if frames < _FEW_FRAMES and operations < _FEW_OPERATIONS:
        return
    features = 0.0
    if frames and extractor:
        features = frames / extractor.frames_per_second() / jax.process_count()
    training = operations / _operations_per_second()
    parts = [f"{duration(features)} for the features of up to {frames:,} frames"] * bool(frames)
    parts.append(f"{duration(training)} of training" + " at most" * bool(config.train.patience))
    log.info("Estimate for this hardware: about %s.", ", and ".join(parts))
    if features + training > _HOURS:
        log.warning(
            "That is hours. The preset :small (--config NAME:small) is sized for two CPU cores. "
            "Ctrl-C loses nothing: the same command goes on from where it stopped."
        )


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def _operations(learner: Learner, num_frames: int) -> float:
    """Returns the multiplications and additions that the network spends on one clip."""
    graph, state = nnx.split(learner.network)
    if not learner.reads_pixels:
        return 2 * num_frames * sum(x.size for x in jax.tree.leaves(state))
    batch = collate([], 1, learner.source.whole_clip(num_frames))
    forward: Any = jax.jit(lambda state, x, mask: nnx.merge(graph, state)(x, mask))
    return float(forward.lower(state, batch.inputs, batch.mask).compile().cost_analysis()["flops"])


def _operations_per_second() -> float:
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    (matrix @ matrix).block_until_ready()
    start = time.perf_counter()
    for _ in range(4):
        (matrix @ matrix).block_until_ready()
    # A training step reaches about half the speed of one large product.
    return 4 * size**3 / (time.perf_counter() - start) * jax.device_count()
