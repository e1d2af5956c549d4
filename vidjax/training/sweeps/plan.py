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
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing
from vidjax.training import checking, configs

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class Trial:
    name: str  # of its run folder
    setting: dict[str, Any]  # the swept keys; trials that share them differ in seed or fold
    seed: int
    fold: int
    config: dict[str, Any]  # as it is asked for, before any check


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

    def _listing(self, builder: type[VideoBuilder], data: ConfigDict) -> Listing:
        key = cache.key(loading.to_plain(data) | {"fold": 0})
        if key not in self._listings:
            self._listings[key] = builder.listing(data)
        return self._listings[key]


def trials(config: ConfigDict) -> list[Trial]:
    """Returns every trial."""
    sweep, base = config.sweep, loading.to_plain(config)
    del base["sweep"]
    grid, spaces = _by_key(sweep.grid, "grid"), _by_key(sweep.random, "random")
    if bool(spaces) != bool(sweep.samples):
        raise UserError("A random search needs both sweep.random and sweep.samples.")
    fixed = {"seed", "data.fold", "data.folds"} & (grid | spaces).keys()
    if fixed:
        raise UserError(f"Sweep {min(fixed)} with sweep.seeds or data.folds, not as a setting.")
    seeds = list(dict.fromkeys(sweep.seeds)) or [config.seed]
    folds = range(max(config.data.folds, 1))
    count = math.prod(map(len, grid.values())) * max(sweep.samples, 1) * len(seeds) * len(folds)
    if count > MAX_TRIALS:
        raise UserError(f"That is {count:,} trials, over the limit of {MAX_TRIALS:,}.")

    draws = [
        {
            key: _draw(key, space, random.Random(f"{config.seed} {key} {number}"))
            for key, space in spaces.items()
        }
        for number in range(max(sweep.samples, 1))
    ]
    declared = configs.declared_keys(loading.flatten(config))
    planned = {}
    for values, drawn, seed, fold in itertools.product(
        itertools.product(*grid.values()), draws, seeds, folds
    ):
        setting = dict(zip(grid, values, strict=True)) | drawn
        # data.seed stays, so all seeds share their data, splits and features, and can be paired.
        changed = loading.override(
            loading.from_plain(base), setting | {"seed": seed, "data.fold": fold}, declared
        )
        label = re.sub(r"[^\w.]+", "-", " ".join(map(str, setting.values())))[-60:].strip("-.")
        name = f"{label or 'base'}-{cache.key(setting)[:6]}-seed{seed}"
        if len(folds) > 1:
            name += f"-fold{fold}"
        planned[name] = Trial(name, setting, seed, fold, loading.to_plain(changed))
    return list(planned.values())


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
