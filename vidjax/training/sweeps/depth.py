"""Searching for how much of a backbone to fine-tune: one more stage while validation rises."""

import collections
import dataclasses
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vidjax.base import storage
from vidjax.base.errors import UserError
from vidjax.tasks import measures
from vidjax.training.sweeps.plan import Checker, Trial

KEY = "model.finetune_from"
MODES = ("restart", "continue")


@dataclasses.dataclass(frozen=True)
class Level:
    """One setting's seeds and folds at one depth."""

    stage: str  # the first that trains; "" for none
    trials: list[Trial]
    score: float | None  # their mean on validation, once all are finished


def searches(trials: Sequence[Trial], mode: str, workdir: Path) -> dict[str, list[Level]]:
    """Returns, for each setting, the depths that the finished trials call for."""
    if mode not in MODES:
        raise UserError(f"sweep.depth is {' or '.join(MODES)}, or empty, not {mode!r}.")
    if any(KEY in trial.setting for trial in trials):
        raise UserError(f"sweep.depth chooses {KEY}, so it cannot also be swept.")
    settings = collections.defaultdict(list)
    for trial in trials:
        # One fold's validation examples are another's test examples, so each searches alone.
        own_fold = {"data.fold": trial.fold} if trial.rotates_test else {}
        settings[json.dumps(trial.setting | own_fold)].append(trial)
    return {name: list(_levels(own, mode, workdir)) for name, own in settings.items()}


def fully_tuned(trials: Sequence[Trial], check: Checker) -> list[dict[str, Any]]:
    """Returns the configs of the deepest level, at which the keys of fine-tuning count."""
    configs = []
    for trial in trials:
        first_stage, *_ = check(trial.config).architecture.abstract_backbone.stages()
        model = trial.config["model"] | {"finetune_from": first_stage}
        configs.append(trial.config | {"model": model})
    return configs


def _levels(trials: list[Trial], mode: str, workdir: Path) -> Iterator[Level]:
    level = _level(trials, "", None, workdir)
    yield level
    if level.score is None:
        return
    stages = storage.read_json(workdir / level.trials[0].name / "run.json")["weights"]["stages"]
    for stage in reversed(stages):
        before, level = level, _level(trials, stage, level if mode == "continue" else None, workdir)
        yield level
        if level.score is None or level.score <= (before.score or 0):
            return


def _level(plain: list[Trial], stage: str, start: Level | None, workdir: Path) -> Level:
    trials = []
    for place, trial in enumerate(plain):
        model = trial.config["model"] | {"finetune_from": stage}
        if start is not None:
            model |= {"weights": str(workdir / start.trials[place].name), "inherit_head": True}
        trials.append(
            dataclasses.replace(
                trial,
                name=f"{trial.name}-{stage or 'frozen'}",
                setting=trial.setting | {KEY: stage},
                config=trial.config | {"model": model},
            )
        )
    results = [workdir / trial.name / "metrics.json" for trial in trials]
    if not all(map(Path.exists, results)):
        return Level(stage, trials, None)
    splits = [storage.read_json(file)["validation"] for file in results]
    return Level(stage, trials, statistics.fmean(s[measures.of(s).key] for s in splits))


def summary(found: dict[str, list[Level]]) -> list[dict[str, Any]]:
    """Returns each setting's validation score by depth, and the stage to fine-tune from."""
    curves = []
    for setting, levels in found.items():
        scores = {level.stage: level.score for level in levels if level.score is not None}
        if scores:
            best = max(scores, key=scores.__getitem__)
            curves.append({"setting": json.loads(setting), "accuracies": scores, "best": best})
    return curves


def plot(curves: Sequence[dict[str, Any]], measure: measures.Measure) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for curve in curves:
        name = ", ".join(str(value)[-40:] for value in curve["setting"].values()) or "base"
        axes.plot(list(curve["accuracies"].values()), "o-", label=name.replace("$", r"\$"))
        for depth, (stage, score) in enumerate(curve["accuracies"].items()):
            weight = "bold" if stage == curve["best"] else "normal"
            style: Any = {"textcoords": "offset points", "ha": "center", "weight": weight}
            axes.annotate(stage or "frozen", (depth, score), (0, 7), **style)
    axes.set(xlabel="stages fine-tuned", ylabel=f"validation {measure.title}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    measure.format_axis(axes.yaxis)
    axes.margins(0.08, 0.15)
    axes.legend(frameon=False)
    return figure
