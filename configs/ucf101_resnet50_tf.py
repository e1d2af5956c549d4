"""UCF101 activities from ResNet-50 features and a Transformer. Set data.path to a local copy."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.framing = "centre"
    config.data.update(builder="ucf101", num_frames=8 if base.is_small(preset) else 40)
    config.model.update(backbone="resnet50", head="transformer")
    # Chosen by cross-validation within split 1's training clips: docs/results.md has the method.
    config.model.update(width=512, key_size=64)
    config.train.update(epochs=30, learning_rate=3e-4)
    return config
