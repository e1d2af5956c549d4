"""UCF101 from a 2D network and an LSTM, trained together from scratch. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("ucf101")
    config.data.framing = "centre"
    config.data.num_frames = 40
    config.augment.update(shift=0.1, zoom=0.1, flip=True)
    config.model.update(backbone="none", head="lrcn", frame_size=80, width=32, depth=2, hidden=256)
    config.train.update(epochs=100, patience=5)
    if base.is_small(preset):
        config.data.num_frames = 8
        config.model.update(width=16, depth=1, hidden=128)
        config.train.update(epochs=40, batch_size=8, learning_rate=1e-3, schedule="cosine")
    return config
