"""Block features, RBM codes and an SVM: no pretrained weights. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.framing = "centre"
    config.data.num_frames = 8 if base.is_small(preset) else 16
    config.model.update(backbone="blocks", head="rbm", width=128, hidden=256, depth=2)
    config.train.update(epochs=40, learning_rate=1e-3)
    return config
