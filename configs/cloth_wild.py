"""Stiffness, in physical units, of simulated cloth that the model has never seen."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("cloth_wild")
    config.data.framing = "centre"
    config.data.update(mesh=16, size=128, duration=1.5, num_frames=32)
    config.data.update(train_videos=48_000, validation_videos=1000, test_videos=1000)
    config.model.update(backbone="none", head="motion", frame_size=64, width=64, dropout=0.0)
    config.train.update(epochs=16, batch_size=64, optimizer="muon", schedule="cosine")
    config.train.update(learning_rate=3e-3, weight_decay=0.05)
    if base.is_small(preset):
        config.data.update(size=96, num_frames=24)
        config.data.update(train_videos=8000, validation_videos=600, test_videos=600)
        config.model.width = 32
        config.train.update(batch_size=32, learning_rate=6e-3)
    return config
