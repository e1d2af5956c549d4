"""Cloth stiffness from VGG19 features and a Transformer: the paper's main experiment."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    return base.cloth(preset, backbone="vgg19", head="transformer")
