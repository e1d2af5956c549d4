"""A recurrent layer's loop over the frames, and backpropagation through it.

The gradient of `lax.scan` would add a small product to the weights' gradient in every step. Here
that is one large product after the loop.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Vector = Float[Array, "clips hidden"]
Gates = Float[Array, "clips gates_x_hidden"]
State = tuple[Vector, ...]  # its first part is the layer's output
Update = Callable[[State, Gates, Gates], State]  # from the input's and the state's share of gates
Weights = tuple[Float[Array, "hidden gates_x_hidden"], Float[Array, " gates_x_hidden"]]
Outputs = Float[Array, "frames clips hidden"]


class _Frame(NamedTuple):
    """All that a step's new state depends on."""

    state: State
    from_input: Gates
    from_state: Gates
    real: Bool[Array, " clips"]


def _advance(update: Update, frame: _Frame) -> State:
    updated = update(frame.state, frame.from_input, frame.from_state)
    return jax.tree.map(functools.partial(jnp.where, frame.real[:, None]), updated, frame.state)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def unroll(
    update: Update,
    weights: Weights,
    start: State,
    from_inputs: Float[Array, "frames clips gates_x_hidden"],
    mask: Bool[Array, "frames clips"],
) -> Outputs:
    """Returns the output at each frame. `weights` give the state's share of the gates."""
    return _forward(update, weights, start, from_inputs, mask)[0]


def _forward(
    update: Update, weights: Weights, start: State, from_inputs: Array, mask: Array
) -> tuple[Outputs, tuple[Array, _Frame]]:
    kernel, bias = weights

    def step(state: State, inputs: tuple[Gates, Array]) -> tuple[State, Any]:
        from_input, real = inputs
        from_state = state[0] @ kernel + bias
        return _advance(update, _Frame(state, from_input, from_state, real)), (state, from_state)

    last, (states, from_states) = jax.lax.scan(step, start, (from_inputs, mask))
    outputs = jnp.concatenate([states[0][1:], last[0][None]])
    return outputs, (kernel, _Frame(states, from_inputs, from_states, mask))


def _backward(update: Update, saved: tuple[Array, _Frame], d_outputs: Outputs) -> tuple[Any, ...]:
    kernel, frames = saved
    transposed = kernel.T

    def step(d_state: State, inputs: tuple[_Frame, Vector]) -> tuple[State, tuple[Gates, Gates]]:
        frame, d_output = inputs
        _, pull_back = jax.vjp(functools.partial(_advance, update), frame)
        (d_frame,) = pull_back((d_state[0] + d_output, *d_state[1:]))
        d_earlier_output = d_frame.state[0] + d_frame.from_state @ transposed
        return (d_earlier_output, *d_frame.state[1:]), (d_frame.from_input, d_frame.from_state)

    d_last = tuple(jnp.zeros_like(part[0]) for part in frames.state)
    d_start, d_gates = jax.lax.scan(step, d_last, (frames, d_outputs), reverse=True)
    d_from_inputs, d_from_states = d_gates
    d_kernel = jnp.einsum("tch,tcg->hg", frames.state[0], d_from_states)
    return (d_kernel, d_from_states.sum(axis=(0, 1))), d_start, d_from_inputs, None


unroll.defvjp(_forward, _backward)
