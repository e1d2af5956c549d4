"""The Transformer families, from tiny checkpoints of sizes that no backbone's name has."""

import json
import shutil

import huggingface_hub.constants
import jax
import make_transformers_reference as reference
import media
import numpy as np
import pytest
import safetensors.numpy
import tiny_checkpoints
from test_transformers_parity import assert_matches
from tiny_checkpoints import BACKBONES

import vidjax
from vidjax.base.errors import UserError
from vidjax.data.batches import Clips
from vidjax.models import pretrained, text, weights
from vidjax.models.spec import Architecture, ModelSpec, clip_spec

CLIP = reference.clip(4, 32)
SENTENCES = list(reference.TINY_SENTENCES)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("checkpoints")
    return {name: tiny_checkpoints.write(home / name, name) for name in BACKBONES}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Gives a function that makes a checkpoint the newest of someone/tiny, in the hub's cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(pretrained.Checkpoint, "_download", lambda *_: pytest.fail("asked the hub"))
    repo = tmp_path / "hub" / "models--someone--tiny"

    def publish(name, commit, **options):
        folder = tiny_checkpoints.write(repo / "snapshots" / commit, name, **options)
        (repo / "refs").mkdir(exist_ok=True)
        (repo / "refs" / "main").write_text(commit)
        return folder

    return publish


def shift_weights(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    shifted = {name: np.asarray(tensor + 0.01) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(shifted, folder / "model.safetensors")


def config(data, name, source, **changes):
    keys = dict(model__backbone=BACKBONES[name], model__weights=source, model__frame_size=32)
    return media.config(data, **keys | dict(train__epochs=2) | changes)


@pytest.mark.parametrize("name", BACKBONES)
def test_a_sharded_checkpoint_is_sized_and_normalised_by_its_own_config(name, tmp_path):
    folder = tiny_checkpoints.write(tmp_path / name, name, shards=3)
    backbone = vidjax.load_backbone(BACKBONES[name], folder)
    assert backbone.interpolation == "bilinear"
    features, numbers = backbone.numbered(CLIP)
    assert_matches(features, f"tiny-{name}")
    assert numbers.tolist() == ([0, 2] if name == "vjepa2" else [0, 1, 2, 3])


@pytest.mark.parametrize("name", ["xclip", "vjepa2"])
def test_frames_inform_each_other_and_padding_does_not(name, folders):
    backbone = weights.resolve(BACKBONES[name], folders[name]).build()

    @jax.jit
    def features(frames, real):
        mask = jax.numpy.arange(len(frames))[None] < real
        return backbone.pooled(backbone.encode(Clips(frames[None], mask, mask * 0.0))[-1])

    three, long = features(CLIP[:3], 3), np.concatenate([CLIP, 255 - CLIP] * 4)
    padded = features(long, 3)
    np.testing.assert_allclose(padded.values[padded.mask], three.values[0], atol=1e-4)
    assert np.abs(features(long, 32).values[0, 0] - three.values[0, 0]).max() > 1e-2
    assert np.isfinite(features(long, 0).values).all()


@pytest.mark.parametrize("name", ["xclip", "siglip", "vjepa2", "registers"])
def test_every_stage_keeps_to_bfloat16(name, folders):
    keys = {"backbone": BACKBONES[name], "head": "mean", "weights": folders[name]}
    architecture = Architecture.of(keys)
    model = ModelSpec(architecture, architecture.read_weights(folders[name]), 4, 2, "bfloat16")
    stages = jax.eval_shape(model.build_abstract().stage_outputs, clip_spec((1, 4), 40))
    assert {stage.values.dtype.name for stage in stages} == {"bfloat16"}


@pytest.mark.parametrize("name", ["xclip", "vjepa2"])
def test_a_still_is_not_padded_and_is_as_a_clip_that_stands_still(name, folders):
    backbone = vidjax.load_backbone(BACKBONES[name], folders[name])
    extractor, lengths = backbone.extractor, []
    network, replicas = extractor._compiled
    extractor._compiled = (lambda w, x: lengths.append(x.mask.shape[1]) or network(w, x)), replicas
    still, twice = backbone(CLIP[:1]), backbone(CLIP[[0, 0]])
    assert lengths == [1, 16]
    np.testing.assert_allclose(still, twice[:1], atol=1e-4)
    np.testing.assert_allclose(backbone(CLIP[[1] * 16 + [0]])[-1:], still, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "first_stage"), [("xclip", "block2"), ("siglip", "pool"), ("vjepa2", "block2")]
)
def test_a_fine_tuned_run_needs_no_checkpoint_and_explains_and_annotates(
    name, first_stage, colours, cli, tmp_path
):
    folder = tiny_checkpoints.write(tmp_path / "checkpoint", name)
    before = weights.resolve(BACKBONES[name], folder).tensors
    vidjax.train(config(colours, name, folder, model__finetune_from=first_stage), tmp_path / "run")
    shutil.rmtree(folder)

    run, video = vidjax.load_run(tmp_path / "run"), colours / "red" / "red3.mp4"
    changed = {
        key for key, value in run.spec.weights.tensors.items() if (value != before[key]).any()
    }
    tuned = (".head.",) if name == "siglip" else (".1.", "post_layernorm", "encoder.layernorm")
    assert changed and all(any(part in key for part in tuned) for key in changed)

    _, explained, _ = cli("explain", run.path, video, "--out", tmp_path / "explained")
    assert sum(frame["weight"] for frame in explained["frames"]) == pytest.approx(1)
    status, _, message = cli("annotate", run.path, video, "--out", tmp_path / "annotated")
    assert status == 0, message
    with pytest.raises(UserError, match=r"fine-tuned|knows no words"):
        text.load(BACKBONES[name], run.spec.weights)


def test_a_run_keeps_to_its_revision_when_the_hub_moves_on(publish, colours, tmp_path):
    publish("xclip", "a" * 40)
    recipe = config(colours, "xclip", "someone/tiny")
    run = vidjax.train(recipe, tmp_path / "run")
    recorded = run.folder.read_manifest()["weights"]
    assert (recorded["source"], recorded["revision"]) == ("someone/tiny", "a" * 40)

    shift_weights(publish("xclip", "b" * 40))
    assert weights.resolve("xclip-base", "someone/tiny").digest != recorded["sha256"]
    assert weights.resolve("xclip-base", "someone/tiny@" + "a" * 40).digest == recorded["sha256"]
    assert vidjax.train(recipe, tmp_path / "run").metrics == run.metrics
    assert_matches(text.load("xclip-base", run.path).embed_text(SENTENCES), "tiny-xclip-sentences")


def test_a_sharded_checkpoint_on_the_hub_is_read_from_its_cache(publish, folders):
    publish("dinov2", "a" * 40, shards=2)
    found = weights.resolve("dinov2-small", "someone/tiny")
    assert found.revision == "a" * 40
    assert found.digest == weights.resolve("dinov2-small", folders["dinov2"]).digest


def test_the_weights_file_of_a_checkpoint_stands_for_its_folder(folders):
    file = folders["siglip"] / "model.safetensors"
    assert weights.resolve("siglip-base", file).origin.location == str(folders["siglip"])


def test_a_mistyped_path_is_not_sent_to_the_hub(publish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for source in ("runs/typo", "weights/xclip.safetensors", "typo"):
        with pytest.raises(UserError, match="is not a file"):
            vidjax.load_backbone("xclip-base", source)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model-1.safetensors", None, "has no model-1.safetensors"),
        ("model-1.safetensors", "cut", "not a whole safetensors file"),
        ("model.safetensors.index.json", None, "has no model.safetensors or"),
        ("model.safetensors.index.json", "{}", "no weight_map"),
        ("config.json", "{", "is not JSON"),
        ("config.json", {"model_type": "siglip"}, "checkpoint of siglip, but model.backbone is"),
        ("config.json", {"hidden_size": "wide"}, "describes no vjepa2"),
        ("config.json", {"num_attention_heads": 5}, "5 heads do not divide"),
        ("config.json", {"hidden_act": "mish"}, "activation is mish"),
        ("config.json", {"num_hidden_layers": 1}, "layer.1.attention.key.bias: found"),
        ("preprocessor_config.json", {"resample": 0}, "filter 0"),
    ],
)
def test_a_broken_checkpoint_names_its_fault(tmp_path, file, content, message):
    path = tiny_checkpoints.write(tmp_path / "broken", "vjepa2", shards=2) / file
    if isinstance(content, dict):
        content = json.dumps(media.document(path) | content)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(UserError, match=message):
        vidjax.load_backbone("vjepa2-large", path.parent)


def test_a_checkpoint_given_as_the_backbone_is_pointed_to_its_key():
    with pytest.raises(UserError, match=r"goes in model\.weights"):
        vidjax.load_backbone("facebook/dinov2-base")


@pytest.mark.parametrize("name", ["xclip", "siglip"])
def test_a_matcher_is_sized_by_its_checkpoint_and_ignores_padding(name, folders):
    matcher = text.load(BACKBONES[name], folders[name])
    sentences = matcher.embed_text([sentence.upper() for sentence in SENTENCES])
    assert_matches(sentences, f"tiny-{name}-sentences")

    features = np.load(reference.FILE)[f"tiny-{name}"]
    if name == "xclip":
        assert_matches(matcher.embed_clips(features[None]), "tiny-xclip-clip")
    clips = np.full((20, 12, features.shape[1]), np.nan)
    clips[:, :4], clips[1], clips[2] = features, features.repeat(3, axis=0), features[0]
    mask = np.arange(12) < np.array([4, 12, 12, 1, *[3] * 16])[:, None]
    whole, slowed, standing, still, *_, three = matcher.logits(clips, sentences, mask)
    np.testing.assert_allclose(slowed, whole, atol=1e-4)
    np.testing.assert_allclose(standing, still, atol=1e-4)
    np.testing.assert_allclose(three, matcher.logits(features[None, :3], sentences)[0], atol=1e-4)
    assert np.abs(whole - still).max() > 1e-3


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ("red", "a list"),
        ([], "a list"),
        (["red", " "], "no words"),
        ([3], "must be text"),
        (["red " * 12], "13 tokens long, and this model reads at most 12"),
    ],
)
def test_what_is_no_list_of_sentences_is_refused(folders, sentences, message):
    with pytest.raises(UserError, match=message):
        text.load("xclip-base", folders["xclip"]).embed_text(sentences)


def test_words_are_refused_where_no_text_tower_goes_with_the_features(tmp_path):
    with pytest.raises(UserError, match="These do: siglip-base, xclip-base"):
        text.load("resnet18")
    folder = tiny_checkpoints.write(tmp_path / "checkpoint", "siglip")
    weights.resolve("siglip-base", folder).save(tmp_path / "copy.safetensors")
    assert text.load("siglip-base", tmp_path / "copy.safetensors").checkpoint.location == str(
        folder
    )
    shift_weights(folder)
    with pytest.raises(UserError, match="has changed or is gone"):
        text.load("siglip-base", tmp_path / "copy.safetensors")
