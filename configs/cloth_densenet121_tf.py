"""Cloth stiffness from DenseNet121 features and a Transformer. `make demo` runs its :small."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("cloth_vgg19_tf", preset)
    config.model.backbone = "densenet121"
    if base.is_small(preset):
        config.data.num_frames = 16  # At its 128 pixels, a frame is five to ten times as quick.
    return config
