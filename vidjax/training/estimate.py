"""Telling the user how long a run will take, before it does."""

import logging
import os
import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from vidjax.data.batches import Features, spec_of
from vidjax.data.examples import Example, most_frames
from vidjax.features.extractor import Extractor
from vidjax.features.store import FeatureStore
from vidjax.models import arrays
from vidjax.models.spec import ModelSpec
from vidjax.training.setup import Setup
from vidjax.training.sharding import Layout

log = logging.getLogger(__name__)

_HOURS = 2 * 3600
# Less than this takes hardly longer than measuring it would.
_FEW_FRAMES, _FEW_OPERATIONS = 500, 1e12


def announce_before_generating(setup: Setup) -> bool:
    """Where files are still to be simulated, the estimate cannot wait for the data."""
    data, examples = setup.config.data, setup.plan.listing.examples
    is_generated = setup.plan.listing.generated and not data.path
    if not is_generated or all(os.path.exists(example.path) for example in examples):
        return False
    training_share = (1 - data.test_fraction) * (1 - data.validation_fraction)
    to_train = sum(e.split == "train" for e in examples) or round(len(examples) * training_share)
    to_embed = len(examples) + setup.config.augment.views * to_train
    _announce(setup, Extractor(setup.spec), to_embed, to_train, data.num_frames)
    return True


def announce(setup: Setup, store: FeatureStore, examples: Sequence[Example]) -> None:
    missing = store.missing(examples, setup.config.augment.views)
    to_embed = sum(len(request.views) for request in missing)
    to_train = sum(example.split in ("train", "target") for example in examples)
    frames = most_frames(examples, setup.config.data.num_frames)
    _announce(setup, store.extractor, to_embed, to_train, frames)


def _announce(
    setup: Setup, extractor: Extractor, to_embed: int, to_train: int, frames_a_clip: int
) -> None:
    """`to_embed` and `to_train` count clips."""
    train = setup.config.train
    frames = to_embed * frames_a_clip
    operations = operations_a_clip(setup.spec, frames_a_clip) * to_train * train.epochs
    if frames < _FEW_FRAMES and operations < _FEW_OPERATIONS:
        return
    parts, embedding = [], 0.0
    if frames:
        embedding = frames / extractor.frames_per_second() / jax.process_count()
        parts.append(f"{duration(embedding)} for the features of up to {frames:,} frames")
    devices = len(layout_for(setup, frames_a_clip).devices)
    training = operations / _operations_per_second() / devices
    parts.append(f"{duration(training)} of training{' at most' if train.patience else ''}")
    log.info("Estimate for this hardware: about %s.", ", and ".join(parts))
    if embedding + training > _HOURS:
        log.warning(
            "That is hours. The preset :small (--config NAME:small) is sized for two CPU cores. "
            "Ctrl-C loses nothing: the same command goes on from where it stopped."
        )


def layout_for(setup: Setup, frames_a_clip: int) -> Layout:
    """Returns the devices to train on: all of them, but for a head that has too little work."""
    train = setup.config.train
    is_head_alone = not setup.spec.architecture.trained_stages
    if not is_head_alone or train.sharding != "data" or jax.device_count() == 1:
        return Layout(train.sharding)
    clips = train.batch_size / train.accumulation
    return Layout.kept_busy_by(clips * operations_a_clip(setup.spec, frames_a_clip))


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def operations_a_clip(spec: ModelSpec, frames: int) -> float:
    """Returns the multiplications and additions that a step of training spends on one clip."""
    skeleton, everything = arrays.split(spec.build_abstract())
    clip = spec.feature_spec(frames)
    batch = jax.tree.map(lambda part: part.update(shape=(1, *part.shape)), clip)

    def forward(everything: arrays.Arrays, features: Features) -> jax.Array:
        return skeleton.fill(everything).trainable(features).logits

    lowered = jax.jit(forward).lower(spec_of(everything), batch)
    counted = (lowered.cost_analysis() or lowered.compile().cost_analysis() or {}).get("flops", 0)
    # XLA counts the body of a loop once, and so misses most of a recurrent head's work.
    head_size = sum(x.size for name, x in everything.items() if name.startswith("head-"))
    # Going back takes twice the operations of going forward.
    return 3 * max(counted, 2 * len(clip.mask) * head_size)


def _operations_per_second() -> float:
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    (matrix @ matrix).block_until_ready()
    start = time.perf_counter()
    for _ in range(4):
        (matrix @ matrix).block_until_ready()
    # A training step reaches about half the speed of one large product.
    return 4 * size**3 / (time.perf_counter() - start)
