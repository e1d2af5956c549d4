"""Every bundled part converts. An export checks itself against `predict`, or raises."""

import dataclasses
import functools
import tarfile
from pathlib import Path

import jax
import jax.numpy as jnp
import models
import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import tiny_checkpoints
from flax import nnx

import vidjax
from vidjax.apps.export import conversion
from vidjax.data.sampler import Sampler
from vidjax.models.backbones import BACKBONES, Backbone, BackboneSpec, inception
from vidjax.models.backbones.densenet import DenseNet
from vidjax.models.backbones.resnet import ResNet
from vidjax.models.backbones.vgg import Block as VGGBlock
from vidjax.models.heads import HEADS
from vidjax.models.scratch import NETWORKS
from vidjax.models.spec import Architecture, ModelSpec

FIXTURES = Path(__file__).parent / "fixtures"


class VGGAndInception(Backbone):
    """A block of each kind that the two have."""

    input_size = 32

    def __init__(self, rngs):
        self.vgg = VGGBlock(3, 4, 1, rngs)
        self.shrinking = inception.Mixed(4, {"3x3": [(4, inception.DOWN), (4, 3)]}, rngs)
        self.mixed = inception.Mixed(8, {"7x7": [(4, inception.ACROSS)], "_pool": [(4, 1)]}, rngs)

    def stages(self):
        return {"vgg": self.vgg, "shrinking": self.shrinking, "mixed": self.mixed}


SMALL = {
    "small-resnet": BackboneSpec(functools.partial(ResNet, (1, 1), True)),
    "small-densenet": BackboneSpec(functools.partial(DenseNet, (1, 1))),
    "vgg-and-inception": BackboneSpec(VGGAndInception),
}


@pytest.fixture
def assert_exports(trained, tmp_path):
    def check(spec, sampler=None):
        run = dataclasses.replace(
            vidjax.load_run(trained),
            spec=spec,
            model=models.with_random_head(spec),
            sampler=sampler or Sampler(spec.num_frames),
            calibration={},
        )
        assert vidjax.export(run, tmp_path / "model.onnx")["difference"] < 1e-4

    return check


@pytest.mark.parametrize("head", sorted(set(HEADS) - {"tf"}))
def test_every_head(assert_exports, head):
    assert_exports(models.spec(head=head, hidden=16))


@pytest.mark.parametrize("network", sorted(NETWORKS))
def test_every_network_from_scratch(assert_exports, network):
    assert_exports(models.spec(backbone="none", head=network, width=4, hidden=8, frame_size=32))


@pytest.mark.parametrize("name", [*SMALL, "blocks"])
def test_every_kind_of_backbone_for_images(assert_exports, monkeypatch, name):
    for small, backbone in SMALL.items():
        monkeypatch.setitem(BACKBONES, small, backbone)
    assert_exports(models.spec(backbone=name, frame_size=32))


@pytest.mark.parametrize("family", ["xclip", "siglip", "vjepa2", "registers"])
def test_every_family_of_transformers_on_long_clips(assert_exports, tmp_path, family):
    checkpoint = tiny_checkpoints.write(tmp_path / "checkpoint", family)
    head = "statistics" if family == "xclip" else "moments"
    keys = {"backbone": tiny_checkpoints.BACKBONES[family], "head": head, "weights": checkpoint}
    architecture = Architecture.of(keys)
    spec = ModelSpec(architecture, architecture.read_weights(checkpoint), 4, 3)
    assert_exports(spec, Sampler(4, max_gap=1))


def test_a_run_in_bfloat16_is_exported_in_float32(assert_exports):
    assert_exports(models.spec(precision="bfloat16"))


def test_a_zero_shot_run_of_x_clip(tmp_path):
    checkpoint = tiny_checkpoints.write(tmp_path / "checkpoint", "xclip")
    overrides = {"model.backbone": "xclip-base", "model.weights": checkpoint}
    run = vidjax.zeroshot("blue,red", tmp_path / "run", overrides=overrides)
    assert vidjax.export(run, tmp_path / "model.onnx")["difference"] < 1e-4


@pytest.mark.parametrize("pattern", ["1-wild/run", "2/moments", "3/tuned", "4/words"])
def test_stored_runs(tmp_path, pattern):
    version, _, name = pattern.partition("/")
    with tarfile.open(FIXTURES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (folder,) = tmp_path.glob(name)
    assert vidjax.export(folder, tmp_path / "model.onnx")["difference"] < 1e-4


def backwards(x):
    return jax.lax.scan(lambda total, row: (total * 2 + row, total), x[0], x, reverse=True)[1]


OPERATIONS = {
    "a row against a slice": lambda x: x[1:] * x[:1] + jnp.concatenate([x, x])[:2].sum(0)[None],
    "an edge repeated along one axis": lambda x: jnp.pad(x, [(0, 0), (1, 2)], mode="edge"),
    "a loop backwards": backwards,
    "tiles": lambda x: jnp.tile(x, (2, 3)),
    "a padded pooling": lambda x: nnx.max_pool(x[None, ..., None], (2, 3), (2, 2), "SAME"),
    "a product of integers": lambda x: (x * 9).astype(int) @ np.arange(6),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_that_are_rewritten_keep_their_results(tmp_path, name):
    x = np.random.default_rng(0).normal(size=(5, 6)).astype(np.float32)
    graph, _ = conversion.converted(OPERATIONS[name], x)
    ir.save(ir.Model(graph, ir_version=9), tmp_path / "f.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "f.onnx").run(None, {"in_0": x})
    np.testing.assert_allclose(found, jax.jit(OPERATIONS[name])(x), atol=1e-5)
