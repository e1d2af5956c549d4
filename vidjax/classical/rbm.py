"""Restricted Boltzmann machines, trained by contrastive divergence (Hinton, 2002).

Hidden units are binary. Visible ones are binary too, or `gaussian` with unit variance.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

Visible = Float[Array, "examples visible"]
Hidden = Float[Array, "examples hidden"]

BATCH = 64


class Machine(NamedTuple):
    weights: Float[Array, "visible hidden"]
    visible_bias: Float[Array, " visible"]
    hidden_bias: Float[Array, " hidden"]


def hidden_probabilities(machine: Machine, v: Visible) -> Hidden:
    return jax.nn.sigmoid(v @ machine.weights + machine.hidden_bias)


def free_energy(machine: Machine, v: Visible, gaussian: bool) -> Float[Array, " examples"]:
    """Returns -log p(v), but for a constant."""
    bias = machine.visible_bias
    own = jnp.square(v - bias).sum(axis=1) / 2 if gaussian else -v @ bias
    return own - jax.nn.softplus(v @ machine.weights + machine.hidden_bias).sum(axis=1)


def gibbs_step(machine: Machine, v: Visible, gaussian: bool, key: PRNGKeyArray) -> Visible:
    up, down = jax.random.split(key)
    h = jax.random.bernoulli(up, hidden_probabilities(machine, v))
    drive = h @ machine.weights.T + machine.visible_bias
    if gaussian:
        return drive + jax.random.normal(down, drive.shape)
    return jax.random.bernoulli(down, jax.nn.sigmoid(drive)).astype(v.dtype)


def contrastive_divergence(
    machine: Machine, v: Visible, gaussian: bool, key: PRNGKeyArray, gibbs_steps: int = 1
) -> Machine:
    """Returns an estimate of the gradient of the mean of -log p(v)."""
    reconstruction = jax.lax.fori_loop(
        0, gibbs_steps, lambda n, v: gibbs_step(machine, v, gaussian, jax.random.fold_in(key, n)), v
    )
    return jax.grad(
        lambda m: jnp.mean(free_energy(m, v, gaussian) - free_energy(m, reconstruction, gaussian))
    )(machine)


@functools.partial(jax.jit, static_argnames=("hidden", "gaussian", "steps"))
def train(
    v: Visible, hidden: int, gaussian: bool, key: PRNGKeyArray, steps: int, rate: float = 1e-3
) -> Machine:
    optimizer = optax.adam(rate)
    start, key = jax.random.split(key)
    weights = 0.01 * jax.random.normal(start, (v.shape[1], hidden))
    machine = Machine(weights, jnp.zeros(v.shape[1]), jnp.zeros(hidden))

    def step(n: int, carry: tuple[Machine, optax.OptState]) -> tuple[Machine, optax.OptState]:
        machine, state = carry
        choice, chain = jax.random.split(jax.random.fold_in(key, n))
        batch = v[jax.random.randint(choice, (BATCH,), 0, len(v))]
        grads = contrastive_divergence(machine, batch, gaussian, chain)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(machine, updates), state

    return jax.lax.fori_loop(0, steps, step, (machine, optimizer.init(machine)))[0]
