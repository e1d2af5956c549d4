"""The head of a zero-shot run, which compares a clip with a sentence for each class."""

import jax.numpy as jnp
from flax import nnx

from vidjax.models import precision
from vidjax.models.backbones import BackboneSpec
from vidjax.models.heads.base import Head, Logits, Mask, Outputs, Sequences

NAME = "words"


class Words(Head):
    """Nothing in it trains. It holds the embedded sentences, and so needs no text tower."""

    def __init__(self, scorer: BackboneSpec, settings: Head.Settings, rngs: nnx.Rngs):
        self.scorer = scorer.create(rngs)
        clip = jnp.zeros((1, 1, settings.features))
        joint_width = self.scorer.embed(clip, jnp.ones((1, 1), bool)).shape[-1]
        self.sentences = nnx.Variable(jnp.zeros((settings.classes, joint_width)))

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        return self.outputs(x, mask, rngs).logits

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        # A logit is a cosine times about a hundred, which would magnify any rounding.
        with precision.products_in("float32"):
            return Outputs(self.scorer(x, mask, self.sentences[...]), self.scorer.embed(x, mask))
