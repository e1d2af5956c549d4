"""UCF101 from all frames' features side by side. Set data.path, and model.weights to a CNN run."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.ucf101(preset, backbone="inceptionv3", head="mlp")
    config.model.update(hidden=512, depth=2, standardize=True)
    return config
