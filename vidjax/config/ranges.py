"""The values that the base configs' numbers may take."""

from collections.abc import Mapping
from typing import Any

from vidjax.config.settings import ABOVE_0, AT_LEAST_0, AT_LEAST_1, BELOW_1, FRACTION, Range

_KEYS_BY_RANGE = {
    Range(0, 2**31 - 1, "from 0 to 2147483647"): "seed data.seed",
    Range(1, 10_000, "from 1 to 10000"): "data.num_frames",
    AT_LEAST_1: "train.epochs train.batch_size train.accumulation sweep.devices_per_trial "
    "sweep.trials_per_device",
    Range(0, 3600, "from 0 to 3600 seconds"): "data.max_gap data.segment_length",
    Range(1, 32, "from 1 to 32"): "test.clips test.crops",
    Range(0, 1024, "from 0 to 1024"): "model.frame_size",
    AT_LEAST_0: "people.remember "
    "data.stride data.duration data.folds data.fold augment.views train.weight_decay "
    "data.class_level data.test_folds train.patience train.keep_every adapt.weight sweep.samples",
    ABOVE_0: "train.learning_rate train.backbone_rate background.memory background.threshold "
    "people.near garment.forget",
    Range(0.04, 5, "from 0.04 to 5 seconds"): "background.warm_up people.interval garment.confirm",
    Range(64, 1333, "from 64 to 1333"): "people.size",
    FRACTION: "data.test_fraction data.validation_fraction background.shadow people.threshold "
    "people.sure garment.min_area garment.gap words.threshold",
    BELOW_1: "augment.shift augment.zoom",
    Range(0, 32, "from 0 to 32 bits"): "data.near_duplicates",
    Range(0, 180, "from 0 to 180 degrees"): "augment.rotation",
    Range(1, 3, "1, 2 or 3"): "data.split",
}


def check(values: Mapping[str, Any]) -> None:
    """Raises for a number, by its dotted key, that is out of its range."""
    for allowed, keys in _KEYS_BY_RANGE.items():
        for key in keys.split():
            if values.get(key) is not None:
                allowed.check(key, values[key])
