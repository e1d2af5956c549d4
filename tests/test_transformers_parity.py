"""X-CLIP, SigLIP and V-JEPA 2 against Transformers, with the real weights."""

import jax
import make_transformers_reference as reference
import numpy as np

import vidjax
from vidjax.data.batches import Clips
from vidjax.features.extractor import Extractor, Job
from vidjax.models import text, weights
from vidjax.models.spec import Architecture, ModelSpec


def assert_matches(found, name):
    expected = np.load(reference.FILE)[name]
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def features(backbone, frames, num_frames):
    architecture = Architecture.of({"backbone": backbone, "head": "mean"})
    spec = ModelSpec(architecture, architecture.read_weights("imagenet"), num_frames, 1, "float32")
    ((_, found),) = Extractor(spec).stream([Job(None, frames, np.arange(len(frames)))])
    return found.values


def test_xclip_gives_the_makers_features_for_a_clip():
    assert_matches(features("xclip-base", reference.clip(8, 224), 8), "xclip-frames")


def test_xclip_gives_them_for_a_padded_clip_of_another_size():
    assert_matches(features("xclip-base", reference.clip(3, 128), 8), "xclip-three-small")


def test_siglip_gives_the_makers_features():
    assert_matches(vidjax.load_backbone("siglip-base")(reference.clip(2, 224)), "siglip-frames")


def test_vjepa2_gives_the_makers_features_for_a_padded_clip():
    assert_matches(features("vjepa2-large", reference.clip(6, 48), 8), "vjepa2-moments")


def test_siglip_matches_pictures_with_sentences_as_its_makers_do():
    matcher = text.load("siglip-base")
    sentences = matcher.embed_text(reference.SENTENCES)
    assert_matches(sentences, "siglip-sentences")
    stills = np.load(reference.FILE)["siglip-frames"][:, None]
    assert_matches(matcher.logits(stills, sentences), "siglip-logits")


def test_xclip_matches_a_clip_with_sentences_as_its_makers_do():
    matcher, stored = text.load("xclip-base"), np.load(reference.FILE)
    sentences = matcher.embed_text(reference.SENTENCES)
    assert_matches(sentences, "xclip-sentences")
    embedding = matcher.embed_clips(stored["xclip-frames"][None])
    assert_matches(embedding[0], "xclip-clip")

    @jax.jit
    def from_patches(backbone, scorer, clips):
        patches = backbone.encode(clips)[-1].values[:, :, 1:].mean(axis=1)
        return scorer.logits(embedding, scorer.prompts(sentences, scorer.standardized(patches)))

    clips = Clips(reference.clip(8, 224)[None], np.ones((1, 8), bool), np.zeros((1, 8)))
    exact = from_patches(weights.resolve("xclip-base").build(), matcher.scorer, clips)[0]
    assert_matches(exact, "xclip-logits")
    from_cache = matcher.logits(stored["xclip-frames"][None], sentences)[0]
    unprompted = matcher.scorer.logits(embedding, sentences[None])[0]
    assert np.abs(from_cache - exact).mean() < np.abs(unprompted - exact).mean()
