"""The heads by name."""

from collections.abc import Callable
from functools import partial

from flax import nnx

from vidjax.models.heads.base import Head, HeadSettings
from vidjax.models.heads.dense import Concatenated, FullyConnected
from vidjax.models.heads.mean import FrameByFrame, MeanPooling, Moments
from vidjax.models.heads.recurrent import GRULayer, LSTMLayer, Recurrent, RNNLayer
from vidjax.models.heads.transformer import Transformer
from vidjax.models.heads.volumes import ConvolutionHead

__all__ = ["HEADS", "Head", "HeadSettings"]

HEADS: dict[str, Callable[[HeadSettings, nnx.Rngs], Head]] = {
    "rnn": partial(Recurrent, RNNLayer),
    "gru": partial(Recurrent, GRULayer),
    "lstm": partial(Recurrent, LSTMLayer),
    "transformer": Transformer,
    "tf": Transformer,  # as in the names of configs
    "mean": MeanPooling,
    "moments": Moments,
    "frames": FrameByFrame,
    "fc": FullyConnected,
    "mlp": Concatenated,
    "conv3d": ConvolutionHead,
}
