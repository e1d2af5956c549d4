"""Loading a training config, with the keys that heads, backbones, tasks and builders declare."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import plugins, storage
from vidjax.base.errors import UserError, check_type
from vidjax.config import loading, settings
from vidjax.data.builder import load_builder
from vidjax.models import spec as spec_lib
from vidjax.runs import migrate
from vidjax.tasks import TASKS


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns a locked config: a bundled one as NAME[:PRESET], a Python file, or a config.json.

    `overrides` sets keys by their dotted names, as flags do. A key that a head, a backbone or a
    task declares is None until it is set, which stands for that part's own default.
    """
    check_type("A config's name", name, str, os.PathLike)
    check_type("overrides", overrides, Mapping, type(None))
    name, overrides = os.fspath(name), dict(overrides or {})
    config = _read_json(Path(name)) if name.endswith(".json") else loading.run_file(name)
    values = loading.flatten(config) | overrides
    declared = declared_keys(values)
    with config.unlocked():
        for key in declared.keys() - loading.flatten(config).keys():
            loading.set_key(config, key, declared[key] if key.startswith("data.") else None)
    return loading.override(config.lock(), overrides, declared)


def _read_json(path: Path) -> ConfigDict:
    try:
        return loading.from_plain(migrate.config(storage.read_json(path), path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a run's config.json: {error}.") from error


def declarations() -> dict[str, dict[str, Any]]:
    """Returns the dotted keys and defaults of every registered part, by how a config chooses it."""
    found = {}
    for choice, defaults in spec_lib.declared_settings().items():
        found[choice] = {f"model.{name}": value for name, value in defaults.items()}
    for name, task in TASKS.items():
        defaults = settings.defaults(task.Settings)
        found[f"data.task={name}"] = {f"train.{key}": value for key, value in defaults.items()}
    return found


def declared_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys that the base config lacks, with the defaults of the parts in `values`."""
    declared: dict[str, Any] = {"augment.views": 0}
    chosen = [f"{key}={values[key]}" for key in ("model.backbone", "model.head", "data.task")]
    for choice, defaults in declarations().items():
        declared = declared | defaults if choice in chosen else defaults | declared
    own = load_builder(values["data.builder"]).settings
    return declared | {f"data.{name}": default for name, default in own.items()}


def recipe_values(recipe: str) -> dict[str, Any]:
    """Returns the values of the config that another was made from. They are not the user's."""
    if loading.split_spec(recipe)[0] in plugins.bundled("configs"):
        return loading.flatten(loading.run_file(recipe))
    if recipe.endswith(".json") and os.path.isfile(recipe):
        return loading.flatten(_read_json(Path(recipe)))
    return {}
