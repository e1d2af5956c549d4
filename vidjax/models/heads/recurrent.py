"""RNN, GRU and LSTM heads, with the equations and initialisation of Keras."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.models.heads.base import Head, HeadSettings, Logits, Mask, Sequences, dense, dropout

Vector = Float[Array, "clips hidden"]
Gates = Float[Array, "clips gates_x_hidden"]
State = tuple[Vector, ...]  # its first part is the layer's output


class Layer(nnx.Module):
    gates: ClassVar[int]
    state_parts: ClassVar[int] = 1

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs):
        self.from_input = dense(inputs, self.gates * hidden, rngs)
        self.from_state = nnx.Linear(
            hidden, self.gates * hidden, kernel_init=nnx.initializers.orthogonal(), rngs=rngs
        )

    def update(self, state: State, from_input: Gates, from_state: Gates) -> State:
        raise NotImplementedError

    def __call__(self, x: Sequences, mask: Mask) -> Sequences:
        """Returns the output at each frame. Through padding, the state stands still."""

        def step(state: State, frame: tuple[Gates, Array]) -> tuple[State, Vector]:
            from_input, real = frame
            updated = self.update(state, from_input, self.from_state(state[0]))
            state = jax.tree.map(
                lambda new, old: jnp.where(real[:, None], new, old), updated, state
            )
            return state, state[0]

        start = (jnp.zeros((len(x), self.from_state.in_features)),) * self.state_parts
        # The inputs' share of the gates needs no state, so it is one large product before the loop.
        _, outputs = jax.lax.scan(step, start, (self.from_input(x.swapaxes(0, 1)), mask.T))
        return outputs.swapaxes(0, 1)


class RNNLayer(Layer):
    gates = 1

    def update(self, state: State, from_input: Gates, from_state: Gates) -> State:
        return (jnp.tanh(from_input + from_state),)


class GRULayer(Layer):
    gates = 3

    def update(self, state: State, from_input: Gates, from_state: Gates) -> State:
        (xz, xr, xn), (hz, hr, hn) = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
        keep, reset = nnx.sigmoid(xz + hz), nnx.sigmoid(xr + hr)
        return (keep * state[0] + (1 - keep) * jnp.tanh(xn + reset * hn),)


class LSTMLayer(Layer):
    gates, state_parts = 4, 2

    def update(self, state: State, from_input: Gates, from_state: Gates) -> State:
        write, forget, candidate, read = jnp.split(from_input + from_state, 4, -1)
        # The 1 makes a new cell remember, as Keras's unit_forget_bias does.
        cell = nnx.sigmoid(forget + 1) * state[1] + nnx.sigmoid(write) * jnp.tanh(candidate)
        return nnx.sigmoid(read) * jnp.tanh(cell), cell


class Recurrent(Head):
    """Stacked recurrent layers, classified from the output at the last real frame."""

    def __init__(self, layer: type[Layer], settings: HeadSettings, rngs: nnx.Rngs):
        inputs = [settings.features] + [settings.hidden] * (settings.depth - 1)
        self.layers = nnx.List([layer(size, settings.hidden, rngs) for size in inputs])
        self.classify, self.rate = dense(settings.hidden, settings.classes, rngs), settings.dropout

    def __call__(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        for layer in self.layers:
            x = layer(x, mask)
        return self.classify(dropout(x[:, -1], self.rate, rngs))
