"""UCF101 from single frames, with InceptionV3's second half fine-tuned. Set data.path."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("ucf101_inceptionv3_lstm", preset)
    config.model.update(head="frames", standardize=False)
    config.augment.update(shift=0.1, zoom=0.1, flip=True)
    config.model.finetune_from = "mixed6c"  # the last 6 of its 12 stages
    config.train.update(learning_rate=1e-3, backbone_rate=0.02)
    if base.is_small(preset):
        config.train.update(epochs=6, schedule="cosine")
    return config
