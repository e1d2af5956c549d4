"""The bending length of woven fabric, learnt from simulations. It makes the bundled `fabric`."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("fabric")
    config.data.framing = "centre"
    config.data.update(num_frames=12, train_videos=19_200)
    config.model.update(backbone="none", head="drape", frame_size=48, width=32, dropout=0.0)
    config.train.update(epochs=24, batch_size=64, optimizer="muon", schedule="cosine")
    config.train.update(learning_rate=4e-3, weight_decay=0.2, accumulation=4)
    if base.is_small(preset):
        config.data.train_videos = 6400
        config.train.epochs = 8
    return config
