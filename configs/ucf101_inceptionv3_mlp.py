"""UCF101 from all frames' features side by side. Set data.path, and model.weights to a CNN run."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("ucf101_inceptionv3_lstm", preset)
    config.model.update(head="mlp", hidden=512, depth=2)
    return config
