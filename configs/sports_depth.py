"""How deep to fine-tune, from each source of weights. For `vidjax sweep`; set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.framing = "centre"
    config.data.num_frames = 4
    config.model.update(backbone="resnet50", head="mean", standardize=True)
    config.train.update(epochs=20, learning_rate=1e-3, schedule="cosine")
    config.sweep.depth = "restart"
    if base.is_small(preset):
        config.data.num_frames = 1
        config.model.update(backbone="resnet18", frame_size=112)
        config.train.update(epochs=5, batch_size=16)
    return config
