"""The cloth paper's Tables 7 to 9: 3 scenes, 4 backbones and 4 heads. For `vidjax sweep`."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("cloth_densenet121_tf", preset)
    grid = {"model.head": ["rnn", "gru", "lstm", "transformer"]}
    if not base.is_small(preset):
        grid["data.scene"] = ["freefall", "collision", "aerodynamic"]
        grid["model.backbone"] = ["densenet121", "resnet50", "vgg16", "vgg19"]
    config.sweep.grid = tuple(grid.items())
    return config
