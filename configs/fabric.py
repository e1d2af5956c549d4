"""The bending length of woven fabric, learnt from simulations. It makes the bundled `fabric`."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("fabric")
    config.data.framing = "centre"
    config.data.update(num_frames=12)
    config.model.update(backbone="none", head="drape", frame_size=48, width=48, dropout=0.0)
    config.train.update(epochs=20, batch_size=128, optimizer="muon", schedule="cosine")
    config.train.update(learning_rate=5e-3, weight_decay=0.1)
    if base.is_small(preset):
        config.data.train_videos = 6000
        config.train.epochs = 8
    return config
