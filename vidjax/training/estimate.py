"""Telling the user how long a run will take, before it does."""

import logging
import time

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from vidjax.features.extractor import Extractor

log = logging.getLogger(__name__)

_HOURS = 2 * 3600
# Less than this takes hardly longer than measuring it would.
_FEW_FRAMES, _FEW_OPERATIONS = 500, 1e12


def announce(
    config: ConfigDict,
    extractor: Extractor,
    clips_to_embed: int,
    clips_to_train: int,
    parameters: int,
) -> None:
    frames = clips_to_embed * config.data.num_frames
    # A multiplication and an addition for each parameter and frame, and twice that going back.
    operations = 6 * parameters * clips_to_train * config.data.num_frames * config.train.epochs
    if frames < _FEW_FRAMES and operations < _FEW_OPERATIONS:
        return
    features = frames / extractor.frames_per_second() / jax.process_count() if frames else 0
    training = operations / _operations_per_second()
    parts = [f"{duration(features)} for the features of up to {frames:,} frames"] * bool(frames)
    parts.append(f"{duration(training)} of training")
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


def _operations_per_second() -> float:
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    (matrix @ matrix).block_until_ready()
    start = time.perf_counter()
    for _ in range(4):
        (matrix @ matrix).block_until_ready()
    # A training step reaches about half the speed of one large product.
    return 4 * size**3 / (time.perf_counter() - start) * jax.device_count()
