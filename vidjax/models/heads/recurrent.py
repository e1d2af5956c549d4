"""RNN, GRU and LSTM heads, with the equations and initialisation of Keras."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from flax import nnx

from vidjax.config.settings import AT_LEAST_1, setting
from vidjax.models.heads.base import EmbeddingHead, Head, Mask, Sequences, dense, weights_of
from vidjax.models.heads.unrolling import Gates, State, Vector, unroll


class Layer(nnx.Module):
    gates: ClassVar[int]
    state_parts: ClassVar[int] = 1

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs):
        self.from_input = dense(inputs, self.gates * hidden, rngs)
        self.from_state = nnx.Linear(
            hidden, self.gates * hidden, kernel_init=nnx.initializers.orthogonal(), rngs=rngs
        )

    @staticmethod
    def update(state: State, from_input: Gates, from_state: Gates) -> State:
        raise NotImplementedError

    def __call__(self, x: Sequences, mask: Mask) -> Sequences:
        """Returns the output at each frame. Through padding, the state stands still."""
        start = (jnp.zeros((x.shape[0], self.from_state.in_features)),) * self.state_parts
        # The inputs' share of the gates needs no state, so it is one large product before the loop.
        from_inputs = self.from_input(x.swapaxes(0, 1))
        outputs = unroll(self.update, weights_of(self.from_state), start, from_inputs, mask.T)
        return outputs.swapaxes(0, 1)


class RNNLayer(Layer):
    gates = 1

    @staticmethod
    def update(state: State, from_input: Gates, from_state: Gates) -> State:
        return (jnp.tanh(from_input + from_state),)


class GRULayer(Layer):
    gates = 3

    @staticmethod
    def update(state: State, from_input: Gates, from_state: Gates) -> State:
        (xz, xr, xn), (hz, hr, hn) = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
        keep, reset = nnx.sigmoid(xz + hz), nnx.sigmoid(xr + hr)
        return (keep * state[0] + (1 - keep) * jnp.tanh(xn + reset * hn),)


class LSTMLayer(Layer):
    gates, state_parts = 4, 2

    @staticmethod
    def update(state: State, from_input: Gates, from_state: Gates) -> State:
        write, forget, candidate, read = jnp.split(from_input + from_state, 4, -1)
        # The 1 makes a new cell remember, as Keras's unit_forget_bias does.
        cell = nnx.sigmoid(forget + 1) * state[1] + nnx.sigmoid(write) * jnp.tanh(candidate)
        return nnx.sigmoid(read) * jnp.tanh(cell), cell


class Recurrent(EmbeddingHead):
    """Stacked recurrent layers, classified from the output at the last real frame."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        depth: int = setting(1, AT_LEAST_1)  # layers
        hidden: int = setting(128, AT_LEAST_1)  # units in each

    layer_type: ClassVar[type[Layer]]

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        inputs = [settings.features] + [settings.hidden] * (settings.depth - 1)
        self.layers = nnx.List([self.layer_type(size, settings.hidden, rngs) for size in inputs])
        self.classify = dense(settings.hidden, settings.classes, rngs)
        self.rate = settings.dropout

    def embed(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Vector:
        for layer in self.layers:
            x = layer(x, mask)
        return x[:, -1]


class RNN(Recurrent):
    layer_type = RNNLayer


class GRU(Recurrent):
    layer_type = GRULayer


class LSTM(Recurrent):
    layer_type = LSTMLayer
