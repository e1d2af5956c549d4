"""The simplest head, blind to the order of frames."""

from flax import nnx

from vidjax.models.heads.base import (
    Head,
    HeadSettings,
    Logits,
    Mask,
    Sequences,
    dropout,
    mean_over_time,
)


class MeanPooling(Head):
    def __init__(self, settings: HeadSettings, rngs: nnx.Rngs):
        self.rate = settings.dropout
        # From zero, since the problem is convex and random weights would only be noise to unlearn.
        self.classify = nnx.Linear(
            settings.features, settings.classes, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.classify(dropout(mean_over_time(x, mask), self.rate, rngs))
