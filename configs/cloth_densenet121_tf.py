"""Cloth stiffness from DenseNet121 features and a Transformer. `make demo` runs its :small."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    return base.cloth(preset, backbone="densenet121", head="transformer")
