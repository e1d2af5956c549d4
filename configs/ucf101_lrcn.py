"""UCF101 from a 2D network and an LSTM, trained together from scratch. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    return base.ucf101(preset, backbone="none", head="lrcn")
