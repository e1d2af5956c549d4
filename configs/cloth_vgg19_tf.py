"""Cloth stiffness from VGG19 features and a Transformer: the paper's main experiment."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("cloth")
    config.data.framing = "centre"
    config.data.update(scene="freefall", test_fraction=400 / 1280)
    config.data.update(mesh=24, size=224, steps=960, frames=960, masses=(10.0, 20.0, 30.0, 40.0))
    config.data.update(num_frames=320, stride=3)
    config.augment.update(views=1, rotation=70.0, shift=0.1, zoom=0.1, flip=True)
    config.model.update(backbone="vgg19", head="transformer")
    config.train.update(epochs=250, batch_size=32, learning_rate=1e-4)
    if base.is_small(preset):
        config.data.update(mesh=16, size=128, frames=16, masses=(10.0,), num_frames=4, stride=0)
        config.model.update(standardize=True, width=128, mlp_width=128)
        config.train.update(epochs=60, learning_rate=1e-3)
    return config
