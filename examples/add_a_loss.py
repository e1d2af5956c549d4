"""Compares a loss of one's own with the usual one: python examples/add_a_loss.py CLIPS RUNS

Further arguments, such as train.epochs=10, set keys.
"""

import sys
from pathlib import Path

import jax
from jaxtyping import Array, Float

import vidjax
from vidjax.tasks import LOSSES


def brier_loss(
    logits: Float[Array, "clips classes"], targets: Float[Array, "clips classes"]
) -> Float[Array, " clips"]:
    """Returns the squared error of the probabilities."""
    return ((jax.nn.softmax(logits) - targets) ** 2).sum(axis=1)


LOSSES["brier"] = brier_loss

clips, runs, *keys = sys.argv[1:]
config = vidjax.load_config("folder:small", dict(key.split("=", 1) for key in keys))
config.data.path = clips
for loss in ("cross_entropy", "brier"):
    config.train.loss = loss
    run = vidjax.train(config, Path(runs, loss))  # The second run reuses the first one's features.
    print(f"{loss}: {run.metrics['validation']['accuracy']:.1%} on validation")
