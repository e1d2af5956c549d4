"""UCF101 from an LSTM over frames' features. Set data.path, and model.weights to a CNN run."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.ucf101(preset, backbone="inceptionv3", head="lstm")
    config.model.update(hidden=512, standardize=True)
    return config
