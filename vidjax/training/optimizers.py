"""The optimizers and learning-rate schedules by name."""

from collections.abc import Callable
from functools import partial

import optax
from ml_collections import ConfigDict

from vidjax.registry import look_up

WARM_UP = 0.05  # of all steps

OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adam": partial(optax.adamw, eps=1e-7),  # Keras's epsilon
    # Scaled so that a learning rate means what it does for Adam, which takes all but the matrices.
    "muon": partial(optax.contrib.muon, consistent_rms=0.2),
}

SCHEDULES: dict[str, Callable[[float, int], float | optax.Schedule]] = {
    "constant": lambda rate, steps: rate,
    "cosine": lambda rate, steps: optax.warmup_cosine_decay_schedule(
        0 if WARM_UP * steps >= 1 else rate, rate, int(WARM_UP * steps), steps
    ),
}


def chosen(train: ConfigDict) -> Callable[[int], optax.GradientTransformation]:
    """Returns a function from the number of steps to the optimizer of a config's `train`."""
    optimizer = look_up(OPTIMIZERS, train.optimizer, "optimizer")
    schedule = look_up(SCHEDULES, train.schedule, "schedule")
    return lambda steps: optimizer(
        schedule(train.learning_rate, steps), weight_decay=train.weight_decay
    )
