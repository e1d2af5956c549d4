"""The general recipe for your own videos or stills. Set data.path to them."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.update(builder="folder", num_frames=12 if base.is_small(preset) else 16)
    config.data.max_gap = 1.0
    # The best on validation: docs/results.md has the method.
    config.model.update(backbone="xclip-base", head="statistics", standardize=True)
    config.train.update(epochs=60, learning_rate=1e-3, label_smoothing=0.1)
    return config
