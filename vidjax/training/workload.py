"""How much arithmetic a step is, and so how many devices it has work for."""

import jax

from vidjax.data.batches import Features, spec_of
from vidjax.models import arrays
from vidjax.models.spec import ModelSpec
from vidjax.training.setup import Setup
from vidjax.training.sharding import Layout


def layout_for(setup: Setup, frames_a_clip: int) -> Layout:
    """Returns the devices to train on: all of them, but for a head that has too little work."""
    train = setup.config.train
    is_head_alone = not setup.spec.architecture.trained_stages
    if not is_head_alone or train.sharding != "data" or jax.device_count() == 1:
        return Layout(train.sharding)
    clips = train.batch_size / train.accumulation
    return Layout.kept_busy_by(clips * operations_a_clip(setup.spec, frames_a_clip))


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
