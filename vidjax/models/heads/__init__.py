"""The heads by name."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from vidjax.base.registry import Lazy, Registry
from vidjax.models.heads.base import EmbeddingHead, Head
from vidjax.models.heads.dense import Concatenated, FullyConnected
from vidjax.models.heads.mean import FrameByFrame, MeanPooling, Moments, Normalized
from vidjax.models.heads.recurrent import GRU, LSTM, RNN
from vidjax.models.heads.statistics import Statistics
from vidjax.models.heads.transformer import Transformer
from vidjax.models.heads.volumes import ConvolutionHead

__all__ = ["HEADS", "EmbeddingHead", "Head"]

HeadFactory = Callable[[Any, nnx.Rngs], Head]  # from its settings

HEADS: Registry[HeadFactory] = Registry(
    {
        "rnn": RNN,
        "gru": GRU,
        "lstm": LSTM,
        "transformer": Transformer,
        "tf": Transformer,  # as in the names of configs
        "mean": MeanPooling,
        "normalized": Normalized,
        "moments": Moments,
        "statistics": Statistics,
        "frames": FrameByFrame,
        "fc": FullyConnected,
        "mlp": Concatenated,
        "conv3d": ConvolutionHead,
        "rbm": Lazy("vidjax.classical.coder:Coder"),
    }
)
