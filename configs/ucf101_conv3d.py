"""UCF101 from a 3D network trained from scratch. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    return base.ucf101(preset, backbone="none", head="conv3d")
