"""Cricket scenes from ResNet-152 and three dense layers. Set data.path to frames or matches."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.default("cricket")
    config.data.framing = "centre"
    config.data.num_frames = 4
    config.model.update(backbone="resnet152", finetune_from="layer4")
    config.model.update(head="fc", depth=2, hidden=512, dropout=0.3)
    config.train.update(epochs=5, learning_rate=1e-4, backbone_rate=1.0)
    if base.is_small(preset):
        config.data.update(num_frames=1, only_scenes=False)
        config.model.backbone, config.train.batch_size = "resnet50", 16
    return config
