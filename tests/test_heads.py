import functools

import jax
import jax.numpy as jnp
import models
import numpy as np
import optax
import pytest
from flax import nnx

from vidjax.data.batches import Batch, Features
from vidjax.models import arrays
from vidjax.models.heads import HEADS, attention, recurrent
from vidjax.models.heads.transformer import Transformer
from vidjax.models.heads.volumes import Conv3D
from vidjax.models.scratch import NETWORKS
from vidjax.training.slices import CompiledStep, joined
from vidjax.training.step import compute_gradients, eval_step, train_step

ORDER_AWARE = ["rnn", "gru", "lstm", "transformer"]
SETTINGS = dict(dropout=0.1, depth=2, hidden=16, num_heads=2, mlp_width=16, attention_dropout=0.1)
TASK = models.THREE_CLASSES


def model_with(head, **changes):
    return models.spec(head=head, num_frames=6, **SETTINGS | changes).build()


def shaken(model):
    """Returns a model with no parameter at zero, where a fault could hide."""
    random = np.random.RandomState(0)
    named = arrays.split(model)[1].items()
    noisy = {name: np.float32(x + random.normal(0, 0.2, x.shape)) for name, x in named}
    return arrays.replaced(model, {n: x for n, x in noisy.items() if not n.endswith("var")})


def batch_of(values, mask, labels):
    features = Features(np.float32(values), mask, np.zeros(mask.shape, np.float32))
    return Batch(features, np.eye(3, dtype=np.float32)[labels], np.ones(len(mask), np.float32))


def rising_and_falling(seed, count=64):
    """Returns sequences and their reverses, which nothing but order tells apart."""
    noise = np.random.RandomState(seed).normal(0, 0.3, (count, 6, 16))
    rising = np.linspace(-1, 1, 6)[:, None] * np.tile([1, -1], 8) + noise
    both = np.concatenate([rising, rising[:, ::-1]])
    return batch_of(both, np.ones((2 * count, 6), bool), np.repeat([0, 1], count))


@pytest.mark.parametrize("head", [*ORDER_AWARE, "mean"])
def test_only_an_order_aware_head_tells_a_sequence_from_its_reverse(head):
    optimizer, batch = optax.adam(0.02), rising_and_falling(0)

    def step(state, _):
        return train_step(state, batch, task=TASK, optimizer=optimizer)

    state, _ = jax.lax.scan(step, models.state_of(model_with(head), optimizer), length=150)
    metrics = eval_step(state, rising_and_falling(1), task=TASK)
    accuracy = metrics["accuracy"] / metrics["count"]
    assert accuracy > 0.95 if head in ORDER_AWARE else abs(accuracy - 0.5) < 0.1


@pytest.mark.parametrize("head", list(HEADS))
def test_padding_changes_no_outputs_and_no_gradients(head):
    model = shaken(model_with(head, dropout=0, attention_dropout=0))
    values = np.random.RandomState(0).normal(size=(2, 3, len(model.centre[...])))
    short = batch_of(values, np.ones((2, 3), bool), [0, 1])
    padded = batch_of(np.full((3, 6, values.shape[2]), np.nan), np.zeros((3, 6), bool), [0, 1, 0])
    padded.features.values[:2, :3], padded.features.mask[:2, :3] = values, True

    @jax.jit
    def outcome(state, batch):
        outputs = state.model(state.params).trainable(batch.features)
        return jax.tree.map(lambda x: x[:2], outputs), compute_gradients(state, batch, task=TASK)

    found, expected = (outcome(models.state_of(model), batch) for batch in (padded, short))
    assert np.abs(expected[0].logits).min() > 1e-3
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=2e-5, rtol=1e-4), found, expected
    )


@pytest.mark.parametrize("head", list(NETWORKS))
def test_padding_changes_nothing_from_scratch(head):
    keys = dict(backbone="none", head=head, frame_size=32, width=2, hidden=8, num_frames=10)
    model, whole = shaken(models.spec(**keys).build()), models.random_clips(2, 10, 32)
    short = jax.tree.map(lambda part: part[:, :5], whole)
    padded = whole._replace(mask=np.arange(10) < np.full((2, 1), 5))
    apply = jax.jit(lambda clips: model(clips))
    close = functools.partial(np.testing.assert_allclose, atol=1e-4)
    jax.tree.map(close, apply(padded), apply(short))
    assert np.abs(apply(whole).logits - apply(short).logits).max() > 1e-3


@pytest.mark.parametrize("head", [name for name in HEADS if name not in ("frames", "rbm")])
def test_the_embedding_is_what_the_last_layer_reads(head):
    model = shaken(model_with(head))
    outputs = jax.jit(lambda clips: model(clips))(models.random_clips(2, 6, 32))
    np.testing.assert_allclose(model.head.classify(outputs.embedding), outputs.logits, atol=1e-4)


def test_compiling_changes_no_gradient_through_the_max_over_time():
    random = np.random.RandomState(0)
    # Only with a scale and bias does LayerNorm's rounding depend on how XLA fuses it.
    model = shaken(models.spec(head="transformer", dropout=0, attention_dropout=0).build())
    gradient = functools.partial(compute_gradients, task=TASK)
    for rows in (2, 8):
        mask = np.arange(4) < 3 + np.arange(rows)[:, None] % 2
        batch = batch_of(random.normal(size=(rows, 4, 16)), mask, np.arange(rows) % 3)
        compiled, eager = (f(models.state_of(model), batch) for f in (jax.jit(gradient), gradient))
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), compiled, eager)


def test_merged_attention_gives_the_values_and_gradients_of_plain():
    random = np.random.RandomState(0)
    layer = attention.SelfAttention(8, 1, 8, 0.3, nnx.Rngs(0))
    layer = jax.tree.map(lambda x: x + random.normal(0, 0.2, x.shape), layer)
    x, mask = random.normal(size=(2, 6, 8)), np.arange(6) < np.array([[6], [4]])

    def outcome(form):
        def size(layer, positions):
            return (form(layer, [x, positions], mask, nnx.Rngs(dropout=0)) ** 2).mean()

        return jax.tree.leaves(jax.jit(jax.value_and_grad(size, (0, 1)))(layer, np.sin(x[:1])))

    for got, wanted in zip(outcome(attention.merged), outcome(attention.plain), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("kind", [recurrent.RNNLayer, recurrent.GRULayer, recurrent.LSTMLayer])
def test_a_recurrent_layer_has_the_values_and_gradients_of_a_plain_loop(kind):
    random = np.random.RandomState(0)
    layer = nnx.eval_shape(lambda: kind(3, 4, nnx.Rngs(0)))
    layer = jax.tree.map(lambda x: np.float32(random.normal(0, 0.5, x.shape)), layer)
    x, mask = np.float32(random.normal(size=(2, 4, 3))), np.arange(4) < np.array([[4], [2]])

    def plain_loop(layer, x, mask):
        state, outputs = np.zeros((layer.state_parts, 2, 4)), []
        for frame, real in zip(x.swapaxes(0, 1), mask.T, strict=True):
            new = layer.update(state, layer.from_input(frame), layer.from_state(state[0]))
            state = jnp.where(real[:, None], jnp.stack(new), state)
            outputs.append(state[0])
        return jnp.stack(outputs, axis=1)

    def outcome(run):
        size = jax.value_and_grad(lambda *inputs: jnp.sin(run(*inputs, mask)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(size)(layer, x))

    for got, wanted in zip(outcome(kind.__call__), outcome(plain_loop), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_batch_in_slices_has_the_gradient_of_the_whole():
    state, batch = models.state_of(shaken(model_with("mean", dropout=0))), rising_and_falling(0, 4)
    batch.features.mask[3:] = False  # The slices hold two real rows, one, or none.

    def gradient(rows):
        return compute_gradients(state, jax.tree.map(lambda x: x[rows], batch), task=TASK)

    sliced = joined([gradient(np.s_[at : at + 2]) for at in range(0, 8, 2)])
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=1e-6), sliced, gradient(np.s_[:])
    )


@pytest.mark.parametrize("slices", [1, 2])
def test_the_compiled_step_reuses_the_memory_of_the_state_that_it_is_given(slices):
    optimizer = optax.adam(0.1)
    before = models.state_of(model_with("mean"), optimizer)
    after, _ = CompiledStep(before, TASK, optimizer)(before, [rising_and_falling(0, 4)] * slices)
    assert after.step == 1 and after.params["head-classify-kernel"].any()
    assert all(array.is_deleted() for array in before.params.values())


def test_the_papers_transformer_has_the_parameters_of_the_keras_example():
    model = nnx.eval_shape(lambda: Transformer(Transformer.Settings(1024, 5, 20), nnx.Rngs(0)))
    positions, attention, feed_forward = 20 * 1024, 4 * 1025 * 1024, 1025 * 4 + 5 * 1024
    count = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
    assert count == positions + attention + feed_forward + 4 * 1024 + 1025 * 5


@pytest.mark.parametrize(
    "channels, span, stride", [(16, 3, 1), (16, 1, 1), (6, 3, 2), (6, 3, 1), (16, 1, 2)]
)
def test_every_form_of_conv3d_is_a_3d_convolution(channels, span, stride):
    layer = Conv3D(channels, 5, (span, 3), (1, stride), nnx.Rngs(0))
    x = np.float32(np.random.RandomState(0).normal(size=(2, 4, 6, 7, channels)))
    kernel = layer.kernel[...].reshape(3, 3, span, channels, 5)
    layout = ("NTHWC", "HWTIO", "NTHWC")
    strides, padding = (stride, stride, 1), [(1, 1), (1, 1), (span // 2, span // 2)]
    expected = jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)
    np.testing.assert_allclose(jax.jit(lambda x: layer(x))(x), expected, atol=1e-4)
