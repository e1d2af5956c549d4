"""UCF101 from a 3D network trained from scratch. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("ucf101_lrcn", preset)
    config.model.head = "conv3d"
    return config
