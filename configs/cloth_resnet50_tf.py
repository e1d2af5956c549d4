"""Cloth stiffness from ResNet-50 features and a Transformer."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("cloth_vgg19_tf", preset)
    config.model.backbone = "resnet50"
    return config
