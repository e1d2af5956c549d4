"""What the files in configs/ start from. docs/configs.md describes every key."""

from ml_collections import ConfigDict

from vidjax.base.errors import UserError


def default(builder: str = "folder") -> ConfigDict:
    config = ConfigDict()
    config.seed = 0
    config.data = dict(
        builder=builder,
        path="",
        seed=config.get_oneway_ref("seed"),
        num_frames=16,
        stride=0,
        duration=0.0,
        test_fraction=0.2,
        validation_fraction=0.16,
        folds=0,
        fold=0,
        group_pattern="auto",
        near_duplicates=10,
        split=1,
        classes=(),
    )
    if builder == "cloth":
        config.data.update(protocol="settings", test_time_step=0.02)
    if builder == "cricket":
        config.data.only_scenes = True
    config.augment = dict(views=0, rotation=0.0, shift=0.0, zoom=0.0, flip=False)
    config.model = dict(
        backbone="resnet50",
        weights="imagenet",
        inherit_head=False,
        finetune_from="",
        head="transformer",
        frame_size=0,
        standardize=False,
        dropout=0.5,
        depth=1,
        hidden=128,
        width=0,
        num_heads=1,
        key_size=0,
        mlp_width=4,
        attention_dropout=0.3,
        finetune_codes=True,
    )
    config.train = dict(epochs=250, batch_size=32, learning_rate=1e-4, weight_decay=0.0)
    config.train.update(optimizer="adam", schedule="constant", patience=0)
    config.train.update(label_smoothing=0.0, balance_classes=False)
    config.train.update(backbone_rate=0.1, accumulation=1, precision="auto", remat=False)
    config.adapt = dict(target_path="", weight=3.0)
    config.test = dict(clips=1, crops=1, calibrate=True)
    config.sweep = dict(grid=(), random=(), samples=0, seeds=(), depth="", slurm="")
    config.sweep.update(devices_per_trial=1, trials_per_device=1)
    return config


def is_small(preset: str) -> bool:
    if preset not in ("", "small"):
        raise UserError(f"There is no preset :{preset}. Use :small, or none for the full size.")
    return preset == "small"


def cloth(preset: str, backbone: str, head: str) -> ConfigDict:
    """The cloth paper's experiment on one scene."""
    config = default("cloth")
    config.data.update(scene="freefall", test_fraction=400 / 1280)
    config.data.update(mesh=24, size=224, steps=960, frames=960, masses=(10.0, 20.0, 30.0, 40.0))
    config.data.update(num_frames=320, stride=3)
    config.augment.update(views=1, rotation=70.0, shift=0.1, zoom=0.1, flip=True)
    config.model.update(backbone=backbone, head=head)
    if is_small(preset):
        config.data.update(mesh=16, size=128, frames=16, masses=(10.0,), stride=0)
        # The other backbones work at 224 pixels, where a frame takes five to ten times as long.
        config.data.num_frames = 16 if backbone == "densenet121" else 4
        config.model.update(standardize=True, width=128, mlp_width=128)
        config.train.update(epochs=60, learning_rate=1e-3)
    return config


def ucf101(preset: str, backbone: str, head: str) -> ConfigDict:
    """What the UCF101 write-up's five methods share."""
    config = default("ucf101")
    config.data.num_frames = 40
    config.model.update(backbone=backbone, head=head, dropout=0.5)
    config.train.update(epochs=100, patience=5)
    if backbone == "none":
        config.augment.update(shift=0.1, zoom=0.1, flip=True)
        config.model.update(frame_size=80, width=32, depth=2, hidden=256)
    if is_small(preset) and backbone == "none":
        config.data.num_frames = 8
        config.model.update(width=16, depth=1, hidden=128)
        config.train.update(epochs=40, batch_size=8, learning_rate=1e-3, schedule="cosine")
    elif is_small(preset):
        config.data.num_frames, config.model.frame_size = 4, 171
    return config
