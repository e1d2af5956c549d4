"""The one check of a finished config, whether it came from flags, a file or Python.

A key that the user has set either takes effect, or is refused by name.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import plugins
from vidjax.base.errors import UserError, bullets, check_type
from vidjax.base.registry import look_up
from vidjax.config import base, loading, ranges, settings
from vidjax.data import folds
from vidjax.data.builder import VideoBuilder, load_builder
from vidjax.data.examples import Example, Listing
from vidjax.data.given import builder_of
from vidjax.data.sampler import FRAMINGS
from vidjax.models import weights
from vidjax.models.precision import PRECISIONS
from vidjax.models.spec import Architecture
from vidjax.runs.manifest import TaskSpec, plugins_of
from vidjax.tasks import TASKS, Task
from vidjax.training import configs, optimizers, sharding
from vidjax.training.adaptation import method_for

DEFAULT_VIEWS = 2  # augmented ones of each clip, where features are cached
_AUGMENTATIONS = ("augment.rotation", "augment.shift", "augment.zoom", "augment.flip")

Values = dict[str, Any]  # by dotted key
Lister = Callable[[type[VideoBuilder], ConfigDict], Listing]


@dataclasses.dataclass(frozen=True)
class Plan:
    """A checked config, with the parts that it names."""

    config: ConfigDict  # Defaults are filled in, and keys that have no effect are at theirs.
    builder: type[VideoBuilder]
    listing: Listing
    architecture: Architecture
    task_spec: TaskSpec
    unused: Mapping[str, str]  # keys that have no effect, each with what would make it count
    ignored: Mapping[str, str]  # those of them that the user has set

    @property
    def task(self) -> Task:
        return self.task_spec.build(self.listing.classes)

    @property
    def plugins(self) -> dict[str, str]:
        """Returns a digest of each piece of the user's code that training runs."""
        return plugins_of(self.architecture, self.task_spec, self.task)

    @property
    def adaptation(self) -> str | None:
        """Returns the method by which it adapts to another domain, if it does."""
        adapt = self.config.adapt
        return method_for(adapt.method, self.task_spec.name) if adapt.target_path else None

    def differences(self, stored: Mapping[str, Any]) -> dict[str, str]:
        """Describes, by key, what makes the config.json of a run another experiment."""
        there = _with_absolute_paths(loading.flatten(loading.from_plain(stored)))
        there = _defaults(there, self.architecture, self.task_spec.name) | _given(there)
        if self.config.data.task == "class":  # which is what a run that named none was given
            there["data.task"] = there["data.task"] or "class"
        return {
            key: f"{key}: {there.get(key)!r} there, {value!r} here"
            for key, value in sorted(loading.flatten(self.config).items())
            if there.get(key) != value and key != "recipe" and key not in self.unused
        }


def check(config: ConfigDict, examples: Sequence[Example] | None = None) -> Plan:
    """Returns the plan for a config, which stays as it is. `examples` replace its builder's."""
    plan = make_plan(config, examples)
    refuse(plan.ignored)
    return plan


def refuse(ignored: Mapping[str, str]) -> None:
    lines = [f"{key} would have no effect: {reason}." for key, reason in ignored.items()]
    if len(lines) == 1:
        raise UserError(lines[0])
    if lines:
        raise UserError(f"Some keys that you set would change nothing:{bullets(lines)}")


def make_plan(
    config: ConfigDict,
    examples: Sequence[Example] | None = None,
    list_data: Lister = lambda builder, data: builder.listing(data),
) -> Plan:
    """Checks all but whether the user's keys have an effect, which a sweep asks of all trials."""
    check_type("The config", config, ConfigDict)
    base_values = loading.flatten(base.default())
    values = _given(base_values) | _given(loading.flatten(config))
    declared = configs.declared_keys(values)
    loading.check_types(values, declared | _given(base_values))
    values = _with_absolute_paths(values)
    _check_values(values)
    architecture = Architecture.of(_section(values, "model"))
    architecture.check()

    builder = load_builder(values["data.builder"]) if examples is None else builder_of(examples)
    data = loading.from_plain(_defaults(values, architecture, "class") | values).data
    listing = list_data(builder, data)
    task_name = values["data.task"] or listing.task
    defaults = _defaults(values, architecture, task_name)
    method_for(values["adapt.method"], task_name)

    unused = _unused_by_training(defaults | values, architecture, task_name)
    unused |= builder.unused_keys(data, listing)
    for name in TASKS[task_name].unused_settings(listing.task_settings):
        unused[f"train.{name}"] = "it counts only for data that has classes"
    recipe = _with_absolute_paths(base_values | configs.recipe_values(values["recipe"]))
    unused |= _undeclared(values, {*base_values, *defaults}, recipe)
    expected = declared | _given(base_values) | defaults
    ignored = {
        key: reason
        for key, reason in unused.items()
        if key in values and values[key] not in (expected.get(key), recipe.get(key))
    }

    in_use = {key: value for key, value in values.items() if key not in unused}
    kept = _given(base_values) | in_use
    settled = loading.from_plain(_defaults(kept, architecture, task_name) | kept)
    facts = listing.task_settings if task_name == listing.task else {}
    task_spec = TaskSpec(task_name, facts, loading.to_plain(settled.train))
    settings.fill(TASKS[task_name].Settings, task_spec.settings, "train")
    plan = Plan(settled, builder, listing, architecture, task_spec, unused, ignored)
    if architecture.needs_exclusive_outputs and not plan.task.has_exclusive_outputs:
        raise UserError(
            f"The {values['model.head']} head chooses one class for a clip, so it cannot serve "
            f"data.task={task_name}. Choose another model.head."
        )
    return plan


def _given(values: Values) -> Values:
    return {key: value for key, value in values.items() if value is not None}


def _section(values: Values, name: str) -> Values:
    prefix = f"{name}."
    return {key.removeprefix(prefix): v for key, v in values.items() if key.startswith(prefix)}


def _with_absolute_paths(values: Values) -> Values:
    absolute = {
        key: os.path.abspath(os.path.expanduser(values[key]))
        for key in ("data.path", "adapt.target_path", "train.continue_from", "model.weights")
        if values[key] and (key != "model.weights" or weights.is_path(values[key]))
    }
    if values["data.builder"] not in plugins.bundled("data_builders"):
        absolute["data.builder"] = os.path.abspath(os.path.expanduser(values["data.builder"]))
    return values | absolute


def _check_values(values: Values) -> None:
    ranges.check(values)
    look_up(optimizers.OPTIMIZERS, values["train.optimizer"], "train.optimizer")
    look_up(optimizers.SCHEDULES, values["train.schedule"], "train.schedule")
    look_up(dict.fromkeys(PRECISIONS), values["train.precision"], "train.precision")
    look_up(dict.fromkeys(sharding.STRATEGIES), values["train.sharding"], "train.sharding")
    look_up(dict.fromkeys(FRAMINGS), values["data.framing"], "data.framing")
    if values["data.pictures"]:
        look_up(dict.fromkeys(["frames", "stills"]), values["data.pictures"], "data.pictures")
    if 0 < values["model.frame_size"] < 32:
        raise UserError("model.frame_size must be at least 32, or 0 for the model's own.")
    folds.check(_section(values, "data"))
    if values["model.inherit_head"] and not weights.is_path(values["model.weights"]):
        raise UserError("model.inherit_head needs model.weights to be the folder of a run.")
    try:
        re.compile(values["data.group_pattern"])
    except re.error as error:
        raise UserError(f"data.group_pattern is not a regular expression: {error}.") from error


def _defaults(values: Values, architecture: Architecture, task_name: str) -> Values:
    """Returns the keys that the chosen parts declare, with their defaults."""
    sections = {
        "data": load_builder(values["data.builder"]).settings,
        "model": architecture.default_settings,
        "train": settings.defaults(look_up(TASKS, task_name, "data.task").Settings),
    }
    defaults = loading.flatten(loading.to_plain(ConfigDict(sections)))
    is_cached = not architecture.trained_stages
    asks_for_views = is_cached and any(values[key] for key in _AUGMENTATIONS)
    return defaults | {"augment.views": DEFAULT_VIEWS if asks_for_views else 0}


def _unused_by_training(values: Values, architecture: Architecture, task_name: str) -> Values:
    """Returns the base config's keys that have no effect, each with what would make it count."""
    unused = {}

    def mark(keys: Collection[str], condition: str) -> None:
        unused.update(dict.fromkeys(keys, f"it counts only {condition}"))

    if architecture.trained_stages:
        mark(["augment.views"], "with a frozen backbone; one that trains is augmented in each step")
    elif not any(values[key] for key in _AUGMENTATIONS):
        mark(["augment.views"], f"with one of {', '.join(_AUGMENTATIONS)}")
    elif not values["augment.views"]:
        mark(_AUGMENTATIONS, "with augment.views above 0")
    if not architecture.trained_stages:
        mark(["train.remat"], "where a backbone trains, as with model.finetune_from")
    if not values["model.finetune_from"]:
        mark(["train.backbone_rate"], "with model.finetune_from")
    if architecture.from_scratch:
        mark(["model.standardize", "model.inherit_head"], "with a pretrained model.backbone")
    names_a_parent = values["model.inherit_head"] and not architecture.from_scratch
    if not (architecture.has_weights or names_a_parent or values["model.weights"] == "random"):
        mark(["model.weights"], "with a pretrained model.backbone")
    if values["train.keep_every"] > values["train.epochs"]:
        mark(["train.keep_every"], "up to train.epochs")
    if values["data.stride"] or not architecture.takes_any_length:
        mark(["data.max_gap"], "with the statistics head on a frozen backbone, and no data.stride")
    if values["data.framing"] == "whole":
        mark(["test.crops"], "with data.framing=centre; otherwise nothing is cropped")
    if not values["adapt.target_path"]:
        mark(["adapt.method", "adapt.weight"], "with adapt.target_path")
    if TASKS[task_name].needs_calibration:
        mark(["test.calibrate"], f"for a data.task that can do without, which {task_name} cannot")
    mark([key for key in values if key.startswith("sweep.")], "in `vidjax sweep`")
    return unused


def _undeclared(values: Values, known: Collection[str], recipe: Values) -> Values:
    """Returns the keys that belong to parts that are not chosen, and raises for unknown ones."""
    has_own_builder = values["data.builder"] not in plugins.bundled("data_builders")
    extra = [key for key in values if key not in known]
    # A user's builder is handed the whole `data` section, and may read any key of it.
    extra = [key for key in extra if not (has_own_builder and key.startswith("data."))]
    if not extra:
        return {}
    owners = configs.declarations()
    unused = {}
    for key in extra:
        choices = [choice for choice, keys in owners.items() if key in keys]
        if not choices and key not in recipe:
            loading.check_known(key, known)
        unused[key] = f"it counts only with {_either(choices) or 'another data.builder'}"
    return unused


def _either(choices: Sequence[str]) -> str:
    """Joins "model.head=gru" and "model.head=lstm" as "model.head=gru or lstm"."""
    by_key: dict[str, list[str]] = {}
    for key, _, value in (choice.partition("=") for choice in choices):
        by_key.setdefault(key, []).append(value)
    return ", or ".join(f"{key}={' or '.join(names)}" for key, names in by_key.items())
