"""X-CLIP, SigLIP and V-JEPA 2 against Transformers, with the real weights."""

import make_transformers_reference as reference
import numpy as np

import vidjax
from vidjax.features.extractor import Extractor, Job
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
