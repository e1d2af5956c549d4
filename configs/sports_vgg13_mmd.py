"""Adapting VGG13 to an unlabelled domain. Set data.path and adapt.target_path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.framing = "centre"
    config.data.num_frames = 4
    config.model.update(backbone="vgg13", finetune_from="block3")
    config.model.update(head="fc", depth=2, hidden=256, standardize=True)
    config.train.update(epochs=30, learning_rate=1e-3, backbone_rate=0.01)
    if base.is_small(preset):
        config.data.num_frames = 2
        config.model.update(backbone="resnet18", finetune_from="")
    return config
