"""What the files in configs/ start from. docs/configs.md describes every key.

Heads, backbones, tasks and builders declare further keys, which are added as a config is loaded.
"""

from ml_collections import ConfigDict, FieldReference

from vidjax.base import plugins
from vidjax.base.errors import UserError


def default(builder: str = "folder") -> ConfigDict:
    config = ConfigDict()
    config.recipe = ""
    config.seed = 0
    config.data = dict(
        builder=builder,
        path=_path(""),
        task="",
        seed=config.get_oneway_ref("seed"),
        num_frames=16,
        stride=0,
        duration=0.0,
        max_gap=0.0,
        framing="whole",
        test_fraction=0.2,
        validation_fraction=0.16,
        folds=0,
        test_folds=0,
        leave_one_group_out=False,
        fold=0,
        group_pattern="auto",
        near_duplicates=10,
        split=1,
        columns=(),
        class_level=0,
        pictures="",
        classes=(),
        rename=(),
        drop=(),
        background="",
        segment_length=0.0,
    )
    config.augment = dict(views=None, rotation=0.0, shift=0.0, zoom=0.0, flip=False)
    config.model = dict(
        backbone="resnet50",
        weights=_path("imagenet"),
        inherit_head=False,
        finetune_from="",
        head="transformer",
        frame_size=0,
        standardize=False,
    )
    config.train = dict(
        epochs=250,
        patience=0,
        batch_size=32,
        optimizer="adam",
        learning_rate=1e-4,
        schedule="constant",
        weight_decay=0.0,
        backbone_rate=0.1,
        accumulation=1,
        precision="auto",
        remat=False,
        sharding="data",
        keep_every=0,
        continue_from=_path(""),
    )
    config.adapt = dict(target_path=_path(""), method="auto", weight=3.0)
    config.test = dict(clips=1, crops=1, calibrate=True)
    config.sweep = dict(grid=(), random=(), samples=0, seeds=(), depth="", slurm="")
    config.sweep.update(devices_per_trial=1, trials_per_device=1)
    return config


def extend(name: str, preset: str = "") -> ConfigDict:
    """Returns a bundled config, for another to start from."""
    config = plugins.load(plugins.locate(name, "configs")).get_config(preset)
    config.recipe = f"{name}:{preset}" if preset else name
    return config


def is_small(preset: str) -> bool:
    if preset not in ("", "small"):
        raise UserError(f"There is no preset :{preset}. Use :small, or none for the full size.")
    return preset == "small"


def _path(default: str) -> FieldReference:
    """Returns a field that takes a pathlib.Path as well as text."""
    return FieldReference(default, field_type=object)
