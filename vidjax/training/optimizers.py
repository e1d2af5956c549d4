"""The optimizers and learning-rate schedules by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from vidjax.base.registry import look_up

WARM_UP = 0.05  # of all steps


def _rmsprop(rate: float | optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    return optax.chain(
        optax.scale_by_rms(decay=0.9, eps=1e-7),  # Keras's settings
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )


OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adam": partial(optax.adamw, eps=1e-7),  # Keras's epsilon
    "rmsprop": _rmsprop,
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

    def slowed(updates: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, x: x * train.backbone_rate if path[0].key == "backbone" else x, updates
        )

    def build(steps: int) -> optax.GradientTransformation:
        plain = optimizer(schedule(train.learning_rate, steps), weight_decay=train.weight_decay)

        def update(slope: Any, state: optax.OptState, params: Any = None) -> tuple[Any, Any]:
            updates, state = plain.update(slope, state, params)
            return slowed(updates), state

        # Not optax.chain, which would rename the arrays of checkpoints that are being resumed.
        return optax.GradientTransformation(plain.init, update)

    return build
