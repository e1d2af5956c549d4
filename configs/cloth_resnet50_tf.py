"""Cloth stiffness from ResNet-50 features and a Transformer."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    return base.cloth(preset, backbone="resnet50", head="transformer")
