"""The cloth paper's tables on the 320 distinct settings of each scene. For `vidjax sweep`."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("cloth_densenet121_tf", "small")
    if base.is_small(preset):
        config.model.frame_size, config.augment.views = 128, 0
    else:
        config.data.update(mesh=24, size=224, frames=64, num_frames=64)
    config.sweep.grid = (
        ("model.head", ["rnn", "gru", "lstm", "transformer"]),
        ("model.backbone", ["densenet121", "resnet50", "vgg16", "vgg19"]),
        ("data.scene", ["freefall", "collision", "aerodynamic"]),
    )
    return config
