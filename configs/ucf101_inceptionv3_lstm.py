"""UCF101 from an LSTM over frames' features. Set data.path, and model.weights to a CNN run."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("ucf101")
    config.data.framing = "centre"
    config.data.num_frames = 40
    config.model.update(backbone="inceptionv3", head="lstm", hidden=512, standardize=True)
    config.train.update(epochs=100, patience=5)
    if base.is_small(preset):
        config.data.num_frames = 4
        config.model.frame_size = 171
    return config
