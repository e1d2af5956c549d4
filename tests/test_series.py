import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import vidjax
from vidjax.features.series import Series
from vidjax.models.backbones.base import traced_once


def layers(*widths):
    rngs = nnx.Rngs(0)
    return [nnx.Linear(*pair, rngs=rngs) for pair in itertools.pairwise(widths)]


def network(stages, x):
    x = first = x * np.arange(3.0)
    for number, stage in enumerate(stages):
        x = traced_once(stage)(x)
        x = jnp.tanh(x) if number == 2 else x
    return x + first.sum(), first, x, 7.0


@pytest.mark.parametrize("stored", [False, True])
def test_equal_stages_share_a_program_and_give_what_the_function_does(stored):
    arguments = layers(3, 4, 4, 4, 4, 2), np.ones((5, 3), np.float32)
    series = Series.traced(network, *arguments)
    if stored:
        series = Series.deserialized(series.serialized())
    assert [step.program for step in series.steps] == [0, 1, 1, 2, 1, 3]
    for found, expected in zip(series(*arguments), network(*arguments), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_stages_with_constant_weights_stay_in_one_program():
    stages, x = layers(3, 3, 3), np.ones((5, 3), np.float32)
    series = Series.traced(lambda x: network(stages, x), x)
    assert len(series.steps) == 1
    np.testing.assert_allclose(series(x)[0], network(stages, x)[0], atol=1e-6)


@pytest.mark.parametrize("name", ["dinov2-small", "xclip-base"])
def test_a_transformer_is_three_programs(name):
    embed, weights = vidjax.load_backbone(name, "random").extractor._compiled
    clips = vidjax.models.spec.clip_spec((1, 1), 224)
    series = embed.__self__._series(weights[0][1], clips)
    assert [step.program for step in series.steps] == [0, *[1] * 11, 2]
