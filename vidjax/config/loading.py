"""From NAME[:PRESET] and --config.KEY=VALUE to a checked, locked config."""

import ast
import difflib
import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict

from vidjax.base import plugins, storage
from vidjax.base.errors import UserError
from vidjax.config import base

_ABOVE_ZERO, _BELOW_ONE = math.ulp(0), math.nextafter(1, 0)
_RANGES: dict[tuple[float, float, str], str] = {
    (0, 2**31 - 1, "from 0 to 2147483647"): "seed data.seed",
    (1, 10_000, "from 1 to 10000"): "data.num_frames",
    (1, 1e9, "at least 1"): "train.epochs train.batch_size model.depth model.hidden "
    "model.num_heads model.mlp_width sweep.devices_per_trial sweep.trials_per_device "
    "train.accumulation",
    (1, 32, "from 1 to 32"): "test.clips test.crops",
    (0, 1024, "from 0 to 1024"): "model.frame_size",
    (0, 1e9, "at least 0"): "data.stride data.duration data.folds data.fold augment.views "
    "model.width model.key_size train.weight_decay train.patience adapt.weight sweep.samples",
    (_ABOVE_ZERO, 1e38, "above 0"): "train.learning_rate train.backbone_rate background.memory "
    "background.threshold people.near garment.forget",
    (0.04, 5, "from 0.04 to 5 seconds"): "background.warm_up people.interval garment.confirm",
    (64, 1333, "from 64 to 1333"): "people.size",
    (_ABOVE_ZERO, _BELOW_ONE, "above 0 and below 1"): "data.test_fraction data.validation_fraction "
    "background.shadow people.threshold people.sure garment.min_area garment.gap",
    (0, _BELOW_ONE, "from 0 to below 1"): "model.dropout model.attention_dropout augment.shift "
    "augment.zoom train.label_smoothing",
    (0, 32, "from 0 to 32 bits"): "data.near_duplicates",
    (0, 180, "from 0 to 180 degrees"): "augment.rotation",
    (1, 3, "1, 2 or 3"): "data.split",
}


def load(spec: str, overrides: Mapping[str, Any] | None = None, kind: str = "train") -> ConfigDict:
    """Returns the config that NAME[:PRESET] names, with `overrides` by dotted key.

    `kind` is a section that it must have: "train", or "garment" for `vidjax garments`.
    """
    name, preset = _split(spec)
    if name.endswith(".json") and not preset and kind == "train":
        return override(_read(Path(name)), overrides or {})
    path = plugins.locate(name, "configs")
    module = plugins.load(path)
    if not hasattr(module, "get_config"):
        raise UserError(f"{path} has no get_config(preset) function.")
    config = module.get_config(preset)
    if kind not in config:
        raise UserError(f"{path} is a config for another command: it has no `{kind}` keys.")
    return override(config.lock(), overrides or {})


def _read(path: Path) -> ConfigDict:
    try:
        return from_plain(storage.read_json(path))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a run's config.json: {error}.") from error


def from_plain(plain: Mapping[str, Any]) -> ConfigDict:
    """Returns the config that a config.json holds. Keys newer than the file get their defaults."""
    config = base.default(plain.get("data", {}).get("builder", "folder"))
    config.data.near_duplicates = 0  # as runs were split before there was such a key
    for key, value in flatten(plain).items():
        _set(config, key, value)
    return config.lock()


def short_name(spec: str) -> str:
    name, preset = _split(spec)
    return "-".join(filter(None, [Path(name).stem, preset]))


def _split(spec: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+):(\w*)", spec)
    return (match[1], match[2]) if match else (spec, "")


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets keys of `config`, reading text as each key's type, and checks the result."""
    current = flatten(config)
    for key, value in overrides.items():
        if key not in current:
            close = difflib.get_close_matches(key, current, 1)
            raise UserError(
                f"There is no config key {key}." + "".join(f" Did you mean {k}?" for k in close)
            )
        try:
            _set(config, key, _parse(key, value, current[key]) if isinstance(value, str) else value)
        except (ValueError, TypeError, SyntaxError) as error:
            raise UserError(f"{key} takes a value like {current[key]!r}, not {value!r}.") from error
    for (low, high, wording), keys in _RANGES.items():
        for key in filter(current.__contains__, keys.split()):
            if not low <= config[key] <= high:
                raise UserError(f"{key} must be {wording}, not {config[key]}.")
    if "train" in config:
        _settle_training(config)
    return config


def _set(config: ConfigDict, key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if section not in config:
            config[section] = {}
        config = config[section]
    config[last] = tuple(value) if isinstance(value, list) else value


def _parse(key: str, text: str, like: object) -> object:
    match like:
        case bool():
            return flags.BooleanParser().parse(text)
        case int() | float() | str():
            return type(like)(text)
    if text.lstrip().startswith(("(", "[")):
        return tuple(ast.literal_eval(text))
    numbers = {"sweep.seeds": int, "areas.counter": float, "areas.staff": float}
    kind = numbers.get(key) or (type(like[0]) if isinstance(like, list) and like else str)
    return tuple(map(kind, flags.ListParser().parse(text)))


def _settle_training(config: ConfigDict) -> None:
    """Makes paths absolute, and checks what no range can."""
    for section, key in [(config.data, "path"), (config.adapt, "target_path")]:
        section[key] = section[key] and os.path.abspath(os.path.expanduser(section[key]))
    if config.model.weights not in ("imagenet", "random"):
        config.model.weights = os.path.abspath(os.path.expanduser(config.model.weights))
    if 0 < config.model.frame_size < 32:
        raise UserError("model.frame_size must be at least 32, or 0 for the model's own.")
    if config.data.folds == 1 or config.data.fold >= max(config.data.folds, 1):
        raise UserError("data.folds must be 0 or at least 2, and data.fold counts them from 0.")
    try:
        re.compile(config.data.group_pattern)
    except re.error as error:
        raise UserError(f"data.group_pattern is not a regular expression: {error}.") from error


def to_plain(config: ConfigDict) -> dict[str, Any]:
    """Returns a config as config.json holds it."""
    return json.loads(config.to_json())


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in (to_plain(config) if isinstance(config, ConfigDict) else config).items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def changes(config: ConfigDict) -> dict[str, Any]:
    """Returns the keys that are not at their defaults, which stay the same as keys are added."""
    defaults = flatten(base.default())
    return {key: value for key, value in flatten(config).items() if value != defaults.get(key)}


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """Lists what makes two configs different experiments."""
    old, new = flatten(from_plain(stored)), flatten(from_plain(asked))
    if "data.near_duplicates" not in flatten(stored):  # If it matters, the split will differ.
        new["data.near_duplicates"] = old["data.near_duplicates"]
    return [
        f"{key}: {old.get(key)!r} there, {new.get(key)!r} here"
        for key in sorted(old | new)
        if old.get(key) != new.get(key) and not key.startswith("sweep.")
    ]
