import dataclasses
import math
import socket

import huggingface_hub.constants
import jax
import make_reference as reference
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

import vidjax
from vidjax.base import cache
from vidjax.base.errors import UserError
from vidjax.data.augment import Augmentation
from vidjax.features import program
from vidjax.features.extractor import Extractor, Job
from vidjax.features.frozen import freeze
from vidjax.features.layers import Target
from vidjax.models import backbones, weights


def assert_matches(features, name, source):
    expected = np.load(reference.FILE)[f"{name}-{source}"]
    assert np.abs(features - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", [*reference.PRETRAINED, "dinov2-small"])
def test_pretrained_features_match_the_reference(name):
    embed = vidjax.load_backbone(name)
    features = embed(reference.pictures(reference.size_for(name, "imagenet")))
    assert features.dtype == np.float32
    assert_matches(features, name, "imagenet")


@pytest.mark.parametrize("name", reference.RANDOM)
def test_architecture_matches_timm_on_random_weights(name):
    model = weights.resolve(name, "random").build()
    assert_matches(jax.jit(lambda m, x: m(x))(model, reference.pictures(75)), name, "random")


def test_the_gated_blocks_of_the_giant_dinov2_match_the_reference(monkeypatch):
    monkeypatch.setitem(backbones.BACKBONES, "gated", backbones._dinov2("", 128, 2, gated=True))
    assert_matches(
        vidjax.load_backbone("gated", "random")(reference.pictures(75)), "gated", "random"
    )


@pytest.mark.parametrize("name", ["vgg13", "resnet18"])
def test_the_tuned_path_is_right_at_odd_sizes(name):
    assert_matches(vidjax.load_backbone(name, "random")(reference.pictures(75)), name, "random")


def test_the_accelerator_path_in_bfloat16_stays_close(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("vidjax.features.extractor._ACCELERATOR_BATCH", 2 * 224 * 224)
    embed = vidjax.load_backbone("resnet18")
    features, expected = (
        embed(reference.pictures(224)),
        np.load(reference.FILE)["resnet18-imagenet"],
    )
    assert features.dtype == np.float32
    assert 1e-4 < np.linalg.norm(features - expected) / np.linalg.norm(expected) < 0.05


def test_freezing_folds_every_batch_norm():
    frozen = freeze(weights.resolve("resnet18", "random").build(), Target("cpu"))
    assert not [
        path
        for path, node in nnx.iter_modules(frozen)
        if isinstance(node, nnx.BatchNorm | nnx.Conv)
    ]


def test_batches_run_across_clips_and_compile_once():
    embed = vidjax.load_backbone("tiny", "random")
    random = np.random.RandomState(0)
    clips = [random.randint(0, 255, (n, 128, 128, 3), np.uint8) for n in (1, 20, 3, 7, 2)]
    extractor, sent = embed.extractor, []
    network, replicas = extractor._compiled
    extractor._compiled = (lambda state, x: sent.append(x.frames) or network(state, x)), replicas
    jobs = (Job(number, clip, np.arange(len(clip))) for number, clip in enumerate(clips))
    results = list(extractor.stream(jobs))
    assert len(sent) == math.ceil(33 / extractor.batch_size(clips[0][0].size))
    assert {(x.shape, x.dtype.name) for x in sent} == {(sent[0].shape, "uint8")}
    for (tag, features), (number, clip) in zip(results, enumerate(clips), strict=True):
        assert tag == number and features.times.tolist() == list(range(len(clip)))
        np.testing.assert_allclose(features.values, embed(clip), atol=1e-6)


def test_augmentation_is_drawn_once_for_a_clip_and_spares_clean_ones():
    embed = vidjax.load_backbone("tiny", "random")
    spec = dataclasses.replace(embed.extractor.spec, augmentation=Augmentation(70, 0.1, 0.1, True))
    clip = np.repeat(reference.pictures(32)[:1], 3, axis=0)
    jobs = [Job(n, clip, np.zeros(3), np.uint32([0, n]) if n else None) for n in range(3)]
    clean, one, two = (features.values for _, features in Extractor(spec).stream(jobs))
    np.testing.assert_allclose(clean, embed(clip), atol=1e-6)
    assert np.allclose(one, one[0]) and np.allclose(two, two[0])
    assert not np.allclose(one, two) and not np.allclose(one, clean)


def moved_dot(augmentation):
    """Returns where 1000 draws take a dot that is 12 pixels right of the centre."""
    frame = np.zeros((65, 65, 3), np.uint8)
    frame[31:34, 43:46] = 255
    frames = jax.vmap(augmentation, (0, None))(jax.random.split(jax.random.key(0), 1000), frame)
    mass = np.asarray(frames[..., 0], float)
    return np.einsum("nij,kij->kn", mass, np.indices((65, 65)) - 32) / mass.sum((1, 2))


def test_each_augmentation_reaches_its_limit_and_no_further():
    down, across = moved_dot(Augmentation(rotation=70))
    assert np.degrees(np.abs(np.arctan2(down, across))).max() == pytest.approx(70, abs=1.5)
    np.testing.assert_allclose(np.hypot(down, across), 12, atol=0.1)
    assert np.abs(moved_dot(Augmentation(shift=0.1))[0]).max() == pytest.approx(6.5, abs=0.2)
    assert moved_dot(Augmentation(zoom=0.5))[1].max() == pytest.approx(18, abs=0.3)
    assert set(moved_dot(Augmentation(flip=True))[1].round()) == {-12, 12}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"only.norm.bias": None}, "only.norm.bias: found nothing"),
        ({"extra.weight": np.zeros(2)}, "extra.weight: found .2,., expected nothing"),
        ({"only.norm.bias": np.zeros(5)}, r"found \(5,\), expected \(16,\)"),
    ],
)
def test_every_tensor_is_accounted_for(tmp_path, change, message):
    tensors = weights.resolve("tiny", "random").tensors | change
    safetensors.numpy.save_file({k: v for k, v in tensors.items() if v is not None}, tmp_path / "w")
    with pytest.raises(UserError, match=message):
        weights.resolve("tiny", tmp_path / "w")


def test_weights_come_from_a_file_with_its_classifier(tmp_path):
    original = weights.resolve("tiny", "random")
    safetensors.numpy.save_file(original.tensors | {"fc.weight": np.zeros((9, 16))}, tmp_path / "w")
    assert weights.resolve("tiny", tmp_path / "w").digest == original.digest
    (tmp_path / "w").write_bytes((tmp_path / "w").read_bytes()[:-10])
    with pytest.raises(UserError, match="not a whole safetensors file"):
        weights.resolve("tiny", tmp_path / "w")


def test_missing_weights_stop_the_run_before_any_work(cli, own_cache, tmp_path, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}/model.safetensors"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        status, _, message = cli("train", "--config", "cloth_vgg19_tf")
    assert status == 1 and not (own_cache / "cloth").exists()
    assert "--config.model.weights=PATH" in message and "--config.model.backbone=" in message


def test_downloaded_weights_and_exported_features(cli, colours, tmp_path):
    _, files, _ = cli("download", "resnet18", "--out", tmp_path)
    assert (
        weights.resolve("resnet18", files["resnet18"]).digest == weights.resolve("resnet18").digest
    )
    video = colours / "red" / "red3.mp4"
    assert (
        cli("features", video, "--backbone=tiny", "--weights=random", "--out", tmp_path / "f.npz")[
            0
        ]
        == 0
    )
    clip, exported = vidjax.read_video(video, size=32), np.load(tmp_path / "f.npz")
    np.testing.assert_array_equal(
        exported["features"], vidjax.load_backbone("tiny", "random")(clip.frames)
    )
    np.testing.assert_array_equal(exported["times"], clip.times)


def test_features_that_are_not_finite_are_an_error():
    embed = vidjax.load_backbone("tiny", "random")
    embed.extractor.spec.weights.tensors["only.norm.bias"][0] = np.inf
    with pytest.raises(UserError, match="NaN or infinite features"):
        embed(reference.pictures(32))


def test_float_images_are_refused_not_misread():
    with pytest.raises(UserError, match="uint8"):
        vidjax.load_backbone("tiny", "random")(np.ones((1, 32, 32, 3)))


@pytest.fixture
def settled_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", 0)
    monkeypatch.setenv("VIDJAX_CACHE", str(tmp_path / "cache"))
    weights.resolve("resnet18", "random").save(tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def test_a_stored_program_is_reused_and_a_damaged_one_made_again(settled_weights, monkeypatch):
    def features():
        return vidjax.load_backbone("resnet18", settled_weights, "bfloat16")(reference.pictures(32))

    first = features()
    entries = sorted((cache.root() / "programs").rglob("*.safetensors"))
    assert len(entries) == 2
    assert cache.sizes()["programs"] == sum(entry.stat().st_size for entry in entries)
    with monkeypatch.context() as patch:
        patch.setattr(program, "_prepare", lambda _: pytest.fail("It was traced again."))
        np.testing.assert_array_equal(features(), first)
    for entry in entries:
        start = entry.read_bytes()[:1000]
        entry.unlink()
        entry.write_bytes(start)
    np.testing.assert_array_equal(features(), first)


def test_other_weights_in_the_same_file_get_another_program(settled_weights):
    before = vidjax.load_backbone("resnet18", settled_weights)
    features = before(reference.pictures(32))
    original = before.extractor.spec.weights
    doubled = {name: 2 * x if "conv1" in name else x for name, x in original.tensors.items()}
    dataclasses.replace(original, tensors=doubled).save(settled_weights)
    after = vidjax.load_backbone("resnet18", settled_weights)
    assert after.extractor.spec.weights.digest != original.digest
    assert not np.allclose(after(reference.pictures(32)), features, rtol=0.1)
    np.testing.assert_array_equal(before(reference.pictures(32)), features)


def test_a_frame_that_repeats_the_last_is_computed_once():
    embed = vidjax.load_backbone("tiny", "random")
    pictures = np.random.RandomState(0).randint(0, 255, (2, 32, 32, 3), np.uint8)
    expected, sent = embed(pictures), []
    network, replicas = embed.extractor._compiled
    embed.extractor._compiled = (lambda w, x: sent.append(x.mask.sum()) or network(w, x)), replicas
    np.testing.assert_array_equal(embed(pictures[[0, 0, 0, 1, 1]]), expected[[0, 0, 0, 1, 1]])
    assert sent == [2]
