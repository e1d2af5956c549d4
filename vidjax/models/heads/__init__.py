"""The heads by name."""

from collections.abc import Callable
from functools import partial

from flax import nnx

from vidjax.models.heads.base import Head, HeadSettings
from vidjax.models.heads.mean import MeanPooling
from vidjax.models.heads.recurrent import GRULayer, LSTMLayer, Recurrent, RNNLayer
from vidjax.models.heads.transformer import Transformer

__all__ = ["HEADS", "Head", "HeadSettings"]

HEADS: dict[str, Callable[[HeadSettings, nnx.Rngs], Head]] = {
    "rnn": partial(Recurrent, RNNLayer),
    "gru": partial(Recurrent, GRULayer),
    "lstm": partial(Recurrent, LSTMLayer),
    "transformer": Transformer,
    "tf": Transformer,  # as in the names of configs
    "mean": MeanPooling,
}
