"""Adapting to an unlabelled domain. Set data.path and adapt.target_path.

At full size it is the paper's VGG13 and MMD. `:small` is what works best on frozen features.
"""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default()
    config.data.framing = "centre"
    if base.is_small(preset):
        config.data.num_frames = 2
        config.model.update(backbone="resnet18", head="normalized", dropout=0.0)
        # Adam, like standardising, magnifies the features that hardly fire in the source.
        config.train.update(epochs=60, optimizer="sgd", learning_rate=0.01)
        return config
    config.data.num_frames = 4
    config.model.update(backbone="vgg13", finetune_from="block3")
    config.model.update(head="fc", depth=2, hidden=256, standardize=True)
    config.train.update(epochs=30, learning_rate=1e-3, backbone_rate=0.01)
    config.adapt.method = "mmd"
    return config
