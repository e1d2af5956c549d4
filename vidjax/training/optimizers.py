"""The optimizers and learning-rate schedules by name."""

from collections.abc import Callable
from functools import partial

import optax
from ml_collections import ConfigDict

from vidjax.models import arrays

WARM_UP = 0.05  # of all steps


def _rmsprop(rate: float | optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    return optax.chain(
        optax.scale_by_rms(decay=0.9, eps=1e-7),  # Keras's settings
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )


def _sgd(rate: float | optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.sgd(rate, momentum=0.9))


OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adam": partial(optax.adamw, eps=1e-7),  # Keras's epsilon
    "rmsprop": _rmsprop,
    "sgd": _sgd,
    # Scaled so that a learning rate means what it does for Adam, which takes all but the matrices.
    "muon": partial(optax.contrib.muon, consistent_rms=0.2),
}

SCHEDULES: dict[str, Callable[[float, int], float | optax.Schedule]] = {
    "constant": lambda rate, steps: rate,
    "cosine": lambda rate, steps: optax.warmup_cosine_decay_schedule(
        0 if WARM_UP * steps >= 1 else rate, rate, int(WARM_UP * steps), steps
    ),
}


def build(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    """Returns a config's optimizer for so many steps. Pretrained layers learn more slowly."""
    train = config.train

    def at_rate(rate: float) -> optax.GradientTransformation:
        schedule = SCHEDULES[train.schedule](rate, steps)
        return OPTIMIZERS[train.optimizer](schedule, weight_decay=train.weight_decay)

    def group_of(name: str) -> str:
        is_pretrained = config.model.finetune_from and name.startswith(arrays.BACKBONE)
        return "pretrained" if is_pretrained else "new"

    groups = {"new": at_rate(train.learning_rate)}
    if config.model.finetune_from:
        groups["pretrained"] = at_rate(train.learning_rate * train.backbone_rate)
    return optax.partition(groups, lambda params: {name: group_of(name) for name in params})
