"""Turning a config's `sweep` keys into trials."""

import dataclasses
import itertools
import math
import random
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import UserError
from vidjax.config import loading
from vidjax.data import folds
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing
from vidjax.tasks.measures import Measure
from vidjax.training import checking, configs

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class Trial:
    name: str  # of its run folder
    setting: dict[str, Any]  # the swept keys; trials that share them differ in seed or fold
    seed: int
    fold: int
    config: dict[str, Any]  # as it is asked for, before any check

    @property
    def rotates_test(self) -> bool:
        return folds.rotates_test(self.config["data"])


def setting_name(setting: Mapping[str, Any]) -> str:
    """Returns a short name, such as "head=gru, depth=2"."""
    pairs = [f"{key.rpartition('.')[2]}={value_name(value)}" for key, value in setting.items()]
    return ", ".join(pairs) or "base"


def value_name(value: Any) -> str:
    return str(value) or "none"


class Checker:
    """Checks trials, and lists each data set only once."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}

    def __call__(self, config: Mapping[str, Any]) -> checking.Plan:
        return checking.make_plan(loading.from_plain(config), list_data=self._listing)

    def refuse_ignored(self, trial_configs: Iterable[Mapping[str, Any]]) -> None:
        """Raises for a key that the user has set, if it has no effect in any of the trials."""
        ignored: dict[str, str] = {}
        in_use: set[str] = set()
        for plan in map(self, trial_configs):
            ignored |= plan.ignored
            in_use |= loading.flatten(plan.config).keys() - plan.unused.keys()
        checking.refuse({key: reason for key, reason in ignored.items() if key not in in_use})

    def measure(self, trials: Iterable[Trial]) -> Measure:
        """Returns the score that ranks the trials."""
        first, *others = dict.fromkeys(self(trial.config).task.measure for trial in trials)
        if others:
            raise UserError(
                f"Some trials are scored by {first.title} and others by {others[0].title}, so they "
                "cannot be ranked. Make a sweep for each task."
            )
        return first

    def _listing(self, builder: type[VideoBuilder], data: ConfigDict) -> Listing:
        key = cache.key(loading.to_plain(data) | {"fold": 0})
        if key not in self._listings:
            self._listings[key] = builder.listing(data)
        return self._listings[key]


def trials(config: ConfigDict, check: Checker | None = None) -> list[Trial]:
    """Returns every trial."""
    check = check or Checker()
    sweep, base = config.sweep, loading.to_plain(config)
    del base["sweep"]
    grid, spaces = _by_key(sweep.grid, "grid"), _by_key(sweep.random, "random")
    if bool(spaces) != bool(sweep.samples):
        raise UserError("A random search needs both sweep.random and sweep.samples.")
    fixed = {"seed", "data.fold", *folds.KEYS} & (grid | spaces).keys()
    if fixed:
        raise UserError(
            f"{min(fixed)} cannot be swept as a setting. Seeds come from sweep.seeds, and folds "
            f"from one of {', '.join(folds.KEYS)}."
        )
    seeds = list(dict.fromkeys(sweep.seeds)) or [config.seed]
    trials_a_fold = math.prod(map(len, grid.values())) * max(sweep.samples, 1) * len(seeds)
    _check_count(trials_a_fold)

    draws = [
        {
            key: _draw(key, space, random.Random(f"{config.seed} {key} {number}"))
            for key, space in spaces.items()
        }
        for number in range(max(sweep.samples, 1))
    ]
    declared = configs.declared_keys(loading.flatten(config))

    def changed(overrides: Mapping[str, Any]) -> dict[str, Any]:
        return loading.to_plain(loading.override(loading.from_plain(base), overrides, declared))

    planned = {}
    for values, drawn in itertools.product(itertools.product(*grid.values()), draws):
        setting = dict(zip(grid, values, strict=True)) | drawn
        fold_count = max(config.data.folds, config.data.test_folds, 1)
        if config.data.leave_one_group_out:
            fold_count = len(folds.group_names(check(changed(setting)).listing))
        _check_count(trials_a_fold * fold_count)
        label = re.sub(r"[^\w.]+", "-", " ".join(map(str, setting.values())))[-60:].strip("-.")
        for seed, fold in itertools.product(seeds, range(fold_count)):
            name = f"{label or 'base'}-{cache.key(setting)[:6]}-seed{seed}"
            if fold_count > 1:
                name += f"-fold{fold}"
            # data.seed stays, so all seeds share their splits and features, and can be paired.
            own_config = changed(setting | {"seed": seed, "data.fold": fold})
            planned[name] = Trial(name, setting, seed, fold, own_config)
    return list(planned.values())


def _check_count(count: int) -> None:
    if count > MAX_TRIALS:
        raise UserError(f"That is {count:,} trials, over the limit of {MAX_TRIALS:,}.")


def _by_key(pairs: Any, kind: str) -> dict[str, list[Any]]:
    try:
        found: Mapping[str, Any] = dict(pairs)
    except (TypeError, ValueError):
        found = {"": None}
    if not all(isinstance(values, list | tuple) and values for values in found.values()):
        raise UserError(f"sweep.{kind} holds (key, [values]) pairs, not {pairs!r}.")
    return {key: list(values) for key, values in found.items()}


def _draw(key: str, space: list[Any], source: random.Random) -> Any:
    share = source.random()  # the one method whose results Python promises to keep
    match space:
        case ["uniform", int() | float() as low, int() | float() as high]:
            return float(f"{low + share * (high - low):.3g}")
        case ["log", int() | float() as low, int() | float() as high] if min(low, high) > 0:
            return float(f"{low * (high / low) ** share:.3g}")
        case ["choice", *options] if options:
            return options[int(share * len(options))]
    raise UserError(
        f"{key} in sweep.random must be ('uniform', low, high), ('log', low, high) above 0, or "
        f"('choice', a, b, ...), not {space}."
    )
