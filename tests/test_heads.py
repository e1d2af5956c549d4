import dataclasses

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from vidjax.data.batches import Batch
from vidjax.models.classifier import Classifier
from vidjax.models.heads import HeadSettings, attention
from vidjax.models.heads.volumes import Conv3D
from vidjax.training.objectives import cross_entropy
from vidjax.training.steps import joined

ORDER_AWARE = ["rnn", "gru", "lstm", "transformer"]
SETTINGS = HeadSettings(
    8, 2, 6, dropout=0.1, depth=2, hidden=16, num_heads=2, mlp_width=16, attention_dropout=0.1
)


def rising_and_falling(seed, count=64):
    """Returns sequences and their reverses, which nothing but order tells apart."""
    noise = np.random.RandomState(seed).normal(0, 0.3, (count, 6, 8))
    rising = (np.linspace(-1, 1, 6)[:, None] * np.tile([1, -1], 4) + noise).astype(np.float32)
    labels = np.repeat([0, 1], count)
    return Batch(np.concatenate([rising, rising[:, ::-1]]), np.ones((2 * count, 6), bool), labels)


def trained(head):
    graph, params, fixed = nnx.split(Classifier(head, SETTINGS, nnx.Rngs(0)), nnx.Param, ...)
    optimizer, batch = optax.adam(0.02), rising_and_falling(0)

    def step(carry, key):
        params, state = carry
        gradients, _ = jax.grad(
            lambda p: cross_entropy(nnx.merge(graph, p, fixed), batch, nnx.Rngs(dropout=key)),
            has_aux=True,
        )(params)
        updates, state = optimizer.update(gradients, state)
        return (optax.apply_updates(params, updates), state), None

    (params, _), _ = jax.lax.scan(
        step, (params, optimizer.init(params)), jax.random.split(jax.random.key(0), 150)
    )
    return nnx.merge(graph, params, fixed)


@pytest.mark.parametrize("head", [*ORDER_AWARE, "mean"])
def test_only_an_order_aware_head_tells_a_sequence_from_its_reverse(head):
    _, (_, right, count) = jax.jit(cross_entropy)(trained(head), rising_and_falling(1), None)
    assert right / count > 0.95 if head in ORDER_AWARE else abs(right / count - 0.5) < 0.1


@pytest.mark.parametrize("head", [*ORDER_AWARE, "mean", "moments", "frames", "fc", "mlp", "conv3d"])
def test_padding_changes_no_logits_and_no_gradients(head):
    random = np.random.RandomState(0)
    fresh = Classifier(head, dataclasses.replace(SETTINGS, features=16), nnx.Rngs(0))
    model = jax.tree.map(lambda x: x + random.normal(0, 0.2, x.shape), fresh)
    short = Batch(random.normal(size=(2, 3, 16)), np.ones((2, 3), bool), np.array([0, 1]))
    padded = Batch(np.full((3, 6, 16), np.nan), np.zeros((3, 6), bool), np.array([0, 1, 0]))
    padded.inputs[:2, :3], padded.mask[:2, :3] = short.inputs, True

    @jax.jit
    def outcome(batch):
        return model(batch.inputs, batch.mask)[:2], jax.grad(
            lambda m: cross_entropy(m, batch, None)[0]
        )(model)

    (logits, gradients), (expected, expected_gradients) = outcome(padded), outcome(short)
    assert np.abs(expected).min() > 1e-3
    np.testing.assert_allclose(logits, expected, atol=1e-5)
    for got, wanted in zip(
        *map(jax.tree.leaves, (gradients.head, expected_gradients.head)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_compiling_changes_no_gradient_through_the_max_over_time():
    random = np.random.RandomState(0)
    model = Classifier("transformer", HeadSettings(16, 3, 4), nnx.Rngs(0))
    # Only with a scale and bias does LayerNorm's rounding depend on how XLA fuses it.
    model = jax.tree.map(lambda x: x + random.normal(0, 0.05, x.shape), model)
    gradient = jax.grad(lambda model, batch: cross_entropy(model, batch, None)[0])
    for rows in (2, 8):
        batch = Batch(
            random.normal(size=(rows, 4, 16)),
            np.arange(4) < 3 + np.arange(rows)[:, None] % 2,
            np.arange(rows) % 3,
        )
        compiled, eager = (jax.tree.leaves(f(model, batch)) for f in (jax.jit(gradient), gradient))
        for got, wanted in zip(compiled, eager, strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_merged_attention_gives_the_values_and_gradients_of_plain():
    random = np.random.RandomState(0)
    layer = attention.SelfAttention(8, HeadSettings(8, 2, 6), nnx.Rngs(0))
    layer = jax.tree.map(lambda x: x + random.normal(0, 0.2, x.shape), layer)
    x, mask = random.normal(size=(2, 6, 8)), np.arange(6) < np.array([[6], [4]])

    def outcome(form):
        def size(layer):
            return (form(layer, x, mask, nnx.Rngs(dropout=0)) ** 2).mean()

        return jax.tree.leaves(jax.jit(jax.value_and_grad(size))(layer))

    for got, wanted in zip(outcome(attention.merged), outcome(attention.plain), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_batch_in_slices_has_the_gradient_of_the_whole():
    model, batch = Classifier("mean", SETTINGS, nnx.Rngs(0)), rising_and_falling(0, 4)
    batch.mask[3:] = False  # The slices hold two real rows, one, or none.

    def gradient(rows):
        part = jax.tree.map(lambda x: x[rows], batch)
        return jax.grad(cross_entropy, has_aux=True)(model, part, None)

    whole = jax.tree.leaves(gradient(np.s_[:]))
    sliced = jax.tree.leaves(joined([gradient(np.s_[at : at + 2]) for at in range(0, 8, 2)]))
    for got, wanted in zip(sliced, whole, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_the_papers_transformer_has_the_parameters_of_the_keras_example():
    model = nnx.eval_shape(
        lambda: Classifier("transformer", HeadSettings(1024, 5, 20), nnx.Rngs(0))
    )
    positions, attention, feed_forward = 20 * 1024, 4 * 1025 * 1024, 1025 * 4 + 5 * 1024
    count = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
    assert count == positions + attention + feed_forward + 4 * 1024 + 1025 * 5


def test_winograds_form_is_a_3d_convolution():
    channels = 16
    layer = Conv3D(channels, 5, (3, 3), (1, 1), nnx.Rngs(0))
    x = np.float32(np.random.RandomState(0).normal(size=(2, 4, 6, 7, channels)))
    kernel = layer.kernel[...].reshape(3, 3, 3, channels, 5)
    layout = ("NTHWC", "HWTIO", "NTHWC")
    expected = jax.lax.conv_general_dilated(x, kernel, (1, 1, 1), "SAME", dimension_numbers=layout)
    np.testing.assert_allclose(jax.jit(lambda x: layer(x))(x), expected, atol=1e-4)
