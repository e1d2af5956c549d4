"""From NAME[:PRESET] and --config.KEY=VALUE to a locked config, and between that and JSON."""

import ast
import difflib
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict

from vidjax.base import plugins
from vidjax.base.errors import UserError
from vidjax.config import base, ranges

_TYPES_OF_ITEMS = {"sweep.seeds": int, "areas.counter": float, "areas.staff": float}


def load(spec: str, overrides: Mapping[str, Any] | None = None, kind: str = "train") -> ConfigDict:
    """Returns the config that NAME[:PRESET] names, with `overrides` by dotted key."""
    return override(run_file(spec, kind).lock(), overrides or {})


def run_file(spec: str, kind: str = "train") -> ConfigDict:
    """Returns what a config file makes. It must have the section `kind`: "train" or "garment"."""
    name, preset = split_spec(spec)
    path = plugins.locate(name, "configs")
    module = plugins.load(path)
    if not hasattr(module, "get_config"):
        raise UserError(f"{path} has no get_config(preset) function.")
    config = module.get_config(preset)
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config of {path} must return a ConfigDict.")
    if kind not in config:
        raise UserError(f"{path} is a config for another command: it has no `{kind}` keys.")
    bundled = plugins.bundled("configs").get(path.stem)
    # configs/ of a checkout and of an installed wheel hold the same recipes.
    if "recipe" in config and bundled and bundled.read_bytes() == path.read_bytes():
        config.recipe = f"{path.stem}:{preset}" if preset else path.stem
    return config


def split_spec(spec: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+):(\w*)", spec)
    return (match[1], match[2]) if match else (spec, "")


def short_name(spec: str) -> str:
    name, preset = split_spec(spec)
    return "-".join(filter(None, [Path(name).stem, preset]))


def override(
    config: ConfigDict, overrides: Mapping[str, Any], declared: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Sets keys of `config`, reading text as each key's type.

    `declared` has the defaults of keys whose value may be None, which show their types.
    """
    current = {key: value for key, value in flatten(config).items() if value is not None}
    examples = {**(declared or {}), **current}
    for key, value in overrides.items():
        check_known(key, examples)
        try:
            parsed = _parse(key, value, examples[key]) if isinstance(value, str) else value
            set_key(config, key, parsed)
        except (ValueError, TypeError, SyntaxError) as error:
            raise wrong_type(key, examples[key], value) from error
    values = flatten(config)
    check_types(values, examples)
    ranges.check(values)
    return config


def check_known(key: str, known: Collection[str]) -> None:
    if key not in known:
        close = difflib.get_close_matches(key, known, 1)
        advice = f" Did you mean {close[0]}?" if close else ""
        raise UserError(f"There is no config key {key}.{advice}")


def check_types(values: Mapping[str, Any], examples: Mapping[str, Any]) -> None:
    """Raises for a value of another type than the example for its key. None passes."""
    for key, value in values.items():
        like = examples.get(key)
        if value is None or like is None:
            continue
        allowed = {float: (int, float), tuple: (list,)}.get(type(like), (type(like),))
        if type(value) not in allowed:
            raise wrong_type(key, like, value)


def wrong_type(key: str, like: Any, value: Any) -> UserError:
    return UserError(f"{key} takes a value like {like!r}, not {value!r}.")


def set_key(config: ConfigDict, key: str, value: Any) -> None:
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
    usual_type = type(like[0]) if isinstance(like, list | tuple) and like else str
    return tuple(map(_TYPES_OF_ITEMS.get(key, usual_type), flags.ListParser().parse(text)))


def from_plain(plain: Mapping[str, Any]) -> ConfigDict:
    """Returns the config that a config.json holds. Keys that it lacks get their defaults."""
    config = base.default()
    for key, value in flatten(plain).items():
        set_key(config, key, value)
    return config.lock()


def to_plain(config: ConfigDict) -> dict[str, Any]:
    """Returns a config as config.json holds it."""
    return json.loads(json.dumps(config.to_dict(), default=_plain_value))


def _plain_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise UserError(f"A config holds numbers, text, paths and lists of them, not {value!r}.")


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns a config's values by dotted key."""
    plain = to_plain(config) if isinstance(config, ConfigDict) else config
    flat: dict[str, Any] = {}
    for key, value in plain.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def changes(config: ConfigDict) -> dict[str, Any]:
    """Returns the keys that are not at their defaults, which stay the same as keys are added."""
    defaults = flatten(base.default())
    values = flatten(config)
    return {k: value for k, value in values.items() if value != defaults.get(k) and k != "recipe"}
