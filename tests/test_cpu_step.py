"""What makes a training step fast on a CPU changes none of its results."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from vidjax.models import convolution
from vidjax.models.backbones.base import conv
from vidjax.training import products

assert_close = functools.partial(
    jax.tree.map, functools.partial(np.testing.assert_allclose, atol=2e-4)
)


def random_product(random):
    """Returns the factors and axes of a product with any number and order of each kind of axis."""
    batch, summed, left_free, right_free = (
        {f"{kind}{n}": random.randint(1, 4) for n in range(random.randint(3))} for kind in "bslr"
    )
    sizes = batch | summed | left_free | right_free
    orders = [
        list(random.permutation([*batch, *summed, *free])) for free in (left_free, right_free)
    ]
    factors = [np.float32(random.normal(size=[sizes[name] for name in order])) for order in orders]
    axes = [[list(map(order.index, names)) for order in orders] for names in (summed, batch)]
    return factors, axes


def test_rearranged_products_have_the_same_values():
    random = np.random.RandomState(0)
    factors, axes = zip(*(random_product(random) for _ in range(40)), strict=True)

    def multiply(factors):
        return [jax.lax.dot_general(*pair, dims) for pair, dims in zip(factors, axes, strict=True)]

    assert_close(products.jit(multiply)(factors), jax.jit(multiply)(factors))


def test_rearranging_keeps_loops_custom_gradients_and_rematerialised_parts():
    random = np.random.RandomState(0)
    x, kernel, constant = np.float32(random.normal(0, 0.5, (3, 4, 4)))

    def loss(kernel, x):
        x = jax.checkpoint(lambda x: jnp.tanh(jnp.tanh(x @ kernel) @ constant))(x)
        x, _ = jax.lax.scan(lambda x, _: (nnx.relu(x @ kernel), None), x, length=2)
        return nnx.relu(x @ kernel).sum() + jnp.dot(2.0, x[0, 0])

    gradient = jax.value_and_grad(loss)
    found, expected = products.jit(gradient)(kernel, x), jax.jit(gradient)(kernel, x)
    assert np.abs(expected[1]).max() > 0.01
    assert_close(found, expected)


def test_a_rematerialised_product_is_still_computed_twice():
    def loss(kernel, x):
        return jnp.square(jax.checkpoint(lambda x: jnp.sin(x @ kernel))(x)).sum()

    x = np.ones((64, 64), np.float32)
    program = products.jit(jax.grad(loss)).lower(x, x).compile().as_text()
    assert program.count(" dot(") == 3


@pytest.mark.parametrize(
    "inputs, size, stride, padded",
    [
        (16, 3, 1, True),  # by Winograd's method
        (16, 3, 2, True),
        (3, 7, 2, True),
        (8, 1, 2, True),
        (8, (1, 7), 1, True),
        (16, 3, 1, False),
    ],
)
def test_a_convolution_as_products_has_the_same_values_and_gradients(inputs, size, stride, padded):
    random = np.random.RandomState(0)
    layer = nnx.eval_shape(
        lambda: conv(inputs, 4, size, stride, bias=True, padded=padded, rngs=nnx.Rngs(0))
    )
    layer = jax.tree.map(lambda x: np.float32(random.normal(0, 0.1, x.shape)), layer)
    fast = nnx.clone(layer)
    convolution.use_in(fast)
    x = np.float32(random.normal(size=(2, 9, 10, inputs)))

    def outcome(layer, x):
        y, pull_back = jax.vjp(lambda layer, x: layer(x), layer, x)
        return jax.tree.leaves((y, pull_back(jnp.sin(y) / 10)))

    assert "conv_general" not in str(jax.make_jaxpr(outcome)(fast, x))
    assert_close(products.jit(outcome)(fast, x), jax.jit(outcome)(layer, x))
