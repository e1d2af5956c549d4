"""Small models and inputs, for tests below the level of a whole run."""

import numpy as np
import optax
from flax import nnx

from vidjax.data.batches import Clips
from vidjax.models import arrays
from vidjax.models.spec import Architecture, ModelSpec
from vidjax.tasks import Classification
from vidjax.training.step import TrainState

THREE_CLASSES = Classification("abc", Classification.Settings())


def spec(num_frames=4, num_outputs=3, precision="auto", remat=False, augmentation=None, **keys):
    architecture = Architecture.of({"backbone": "tiny", "head": "mean"} | keys)
    weights = architecture.read_weights("random")
    return ModelSpec(architecture, weights, num_frames, num_outputs, precision, remat, augmentation)


def with_random_head(spec):
    """Returns the model with noise for all that a checkpoint holds. Nothing is compiled for it."""
    model, random = spec.build_abstract(), np.random.default_rng(0)
    noise = {
        name: np.float32(random.normal(0, np.prod(x.shape[:-1]) ** -0.5, x.shape))
        for name, x in spec.checkpointed(model).items()
        if name not in ("centre", "spread")
    }
    return arrays.replaced(model, noise)


def state_of(model, optimizer=None):
    return TrainState.create(model, model.trainable_names(), optimizer or optax.sgd(1), seed=0)


def random_clips(count, frames, size):
    pixels = np.random.RandomState(0).randint(0, 255, (count, frames, size, size, 3), np.uint8)
    times = np.tile(np.arange(frames, dtype=np.float32) / 16, (count, 1))
    return Clips(pixels, np.ones((count, frames), bool), times)


def dropout_rngs(seed):
    return nnx.Rngs(dropout=seed)
