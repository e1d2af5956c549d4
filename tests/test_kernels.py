"""The CPU's forms of convolution and attention, against JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import vidjax
from vidjax.features import kernels
from vidjax.features.layers import FrozenConv, Target
from vidjax.models import precision
from vidjax.models.backbones.base import conv

TOLERANCES = {"float32": 3e-6, "bfloat16": 0.02}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("shape", "size", "stride", "padded"),
    [
        ((3, 50, 61, 32), 3, 1, True),  # in bands, of which the last is short
        ((1, 9, 3, 32), 3, 1, False),
        ((2, 11, 8, 3), 7, 2, True),
        ((2, 9, 8, 40), (1, 7), 1, True),
        ((2, 9, 8, 40), 1, 2, True),
    ],
)
def test_a_frozen_convolution_is_the_same(shape, size, stride, padded, dtype):
    layer = conv(shape[-1], 5, size, stride, bias=True, padded=padded, rngs=nnx.Rngs(0))
    frozen, x = FrozenConv(layer, None, Target("cpu", dtype)), normal(*shape)
    found = jax.jit(lambda x: frozen(x))(x)
    assert found.dtype == np.float32
    assert error(found, layer(x)) < TOLERANCES[dtype]


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1), ("float32", 20), ("bfloat16", 1)])
@pytest.mark.parametrize("mask", [None, np.tri(7, 9, dtype=bool)[None], normal(3, 1, 9) > -0.5])
def test_attention_is_the_same_however_large_the_scores(dtype, scale, mask):
    query, key, value = normal(3, 7, 2, 8) * scale, normal(3, 9, 2, 8) + 5, normal(3, 9, 2, 8)
    head_mask = None if mask is None else mask[:, None]
    expected = jax.nn.dot_product_attention(query, key, value, mask=head_mask)
    attend = jax.jit(lambda *x: kernels.attend(*x, mask, jnp.dtype(dtype)))
    assert error(attend(query, key, value), expected) < TOLERANCES[dtype] * scale


def test_attention_passes_a_nan_on():
    x = normal(1, 4, 1, 8)
    assert np.isnan(kernels.attend(jnp.full(x.shape, np.nan), x, x, None, jnp.float32)).all()


def test_bfloat16_gives_one_answer_with_and_without_the_instructions(monkeypatch):
    x, y = normal(5, 64), jnp.asarray(normal(64, 3), jnp.bfloat16)
    expected = x.astype(jnp.bfloat16).astype(np.float32) @ np.asarray(y, np.float32)
    for has_them in (True, False):
        monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda answer=has_them: answer)
        assert error(kernels.product("ij,jk->ik", jnp.asarray(x), y), expected) < 1e-6


def test_a_backbone_alone_is_rounded_only_if_asked():
    images = np.random.default_rng(0).integers(0, 255, (2, 32, 32, 3), np.uint8)
    default, exact, rounded = (
        vidjax.load_backbone("resnet18", "random", **asked)(images)
        for asked in ({}, {"precision": "float32"}, {"precision": "bfloat16"})
    )
    np.testing.assert_array_equal(default, exact)
    assert 1e-4 < error(rounded, exact) < 0.03
    with pytest.raises(vidjax.UserError, match="precision is one of auto, float32, bfloat16"):
        vidjax.load_backbone("resnet18", "random", precision="half")
