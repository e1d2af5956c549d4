"""A sweep from start to finish."""

import contextlib
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import cache, ledger, outputs, ownership, progress, storage
from vidjax.base.errors import UserError, bullets
from vidjax.config import loading
from vidjax.runs import manifest
from vidjax.runs.folder import RunFolder
from vidjax.training import checking
from vidjax.training.configs import load_config
from vidjax.training.sweeps import compare, depth, launch, plan

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD, _CONFIG = "sweep.json", "configs/{}.json"


def sweep(
    spec: str, overrides: Mapping[str, Any], workdir: Path, overwrite: bool = False
) -> dict[str, Any]:
    """Runs the trials that are not finished, and returns the comparison of them all."""
    config = load_config(spec, overrides)
    planned, workdir = plan.trials(config), workdir.expanduser().absolute()
    swept = [key for key in overrides if key in planned[0].setting]
    if swept:
        raise UserError(
            f"{swept[0]} is swept, so it cannot also be set. Change sweep.grid or sweep.random."
        )
    slurm = launch.slurm_options(config.sweep.slurm) if config.sweep.slurm.strip() else None
    if config.sweep.depth and depth.KEY in overrides:
        raise UserError(f"sweep.depth chooses {depth.KEY}, so it cannot also be set.")
    if slurm and config.sweep.trials_per_device > 1:
        checking.refuse({"sweep.trials_per_device": "it counts only without sweep.slurm"})
    check = plan.Checker()
    deepest = depth.fully_tuned(planned, check) if config.sweep.depth else []
    check.refuse_ignored([*(trial.config for trial in planned), *deepest])

    def plan_now() -> tuple[Sequence[plan.Trial], Any]:
        """Returns the trials, and the depth searches whose results so far call for them."""
        if not config.sweep.depth:
            return planned, {}
        searches = depth.searches(planned, config.sweep.depth, workdir)
        levels = itertools.chain(*searches.values())
        return [trial for level in levels for trial in level.trials], searches

    with contextlib.ExitStack() as held:
        held.enter_context(storage.sole_writer(workdir))
        trials, searches = plan_now()
        _check_plan(workdir, trials, check)
        _keep_unrecorded(workdir)
        options: dict[str, Any] = {
            "inputs": [spec, config.data.path or spec],
            "overwrite": overwrite,
        }
        results = held.enter_context(
            outputs.claim(workdir, "sweep", [compare.TABLE, compare.REPORT], **options)
        )
        configs = held.enter_context(
            outputs.claim(workdir, "sweep configs", [], as_you_go=True, **options)
        )
        tried: set[str] = set()
        # Only a depth search goes round again.
        while any(trial.name not in tried for trial in trials):
            new = [trial for trial in trials if trial.name not in tried]
            configs.reserve(_CONFIG.format(trial.name) for trial in new)
            record = {"format_version": FORMAT_VERSION, "trials": [trial.name for trial in trials]}
            storage.write_json(workdir / _RECORD, record)
            for trial in new:
                checked = loading.to_plain(check(trial.config).config)
                configs.write(_CONFIG.format(trial.name), storage.write_json, checked)
            _run(new, workdir, config.sweep, slurm)
            tried.update(trial.name for trial in new)
            trials, searches = plan_now()
            _check_plan(workdir, trials, check)
        tasks = [_task(workdir, trial) for trial in trials]
        errors = {task.workdir.name: _failure(task) for task in tasks if not _is_finished(task)}
        return compare.write(results, trials, errors, depth.summary(searches))


def _task(workdir: Path, trial: plan.Trial) -> launch.Task:
    name = trial.name
    return launch.Task(workdir / _CONFIG.format(name), workdir / name, workdir / f"logs/{name}.log")


def _run(
    trials: Sequence[plan.Trial], workdir: Path, sweep: ConfigDict, slurm: dict[str, Any] | None
) -> None:
    tasks = [_task(workdir, trial) for trial in trials]
    _check_inputs(trials, tasks)
    to_do = [task for task in tasks if not _is_finished(task)]
    logs = workdir / "logs"
    log.info("%d trials, %d of them to run. Their logs are in %s.", len(tasks), len(to_do), logs)
    if slurm and to_do:
        ended = launch.on_slurm(to_do, workdir / "slurm", slurm, sweep.devices_per_trial)
    else:
        ended = launch.locally(
            to_do, launch.slots(sweep.devices_per_trial, sweep.trials_per_device)
        )
    with contextlib.closing(ended):
        for task in progress.bar(ended, "Trials", "trial", total=len(to_do)):
            if not _is_finished(task):
                log.warning("%s failed. The others go on.", task.workdir.name)


def _check_plan(workdir: Path, trials: Sequence[plan.Trial], check: plan.Checker) -> None:
    """A sweep may grow, but none of its finished trials may change or go."""
    if not ownership.is_sweep(workdir):
        for name in (_RECORD, compare.TABLE, compare.REPORT, "configs"):
            if os.path.lexists(workdir / name):
                raise UserError(
                    f"{workdir / name} is not part of a sweep. Choose another --workdir."
                )
        return
    try:
        stored = storage.read_json(workdir / _RECORD)
    except ValueError as error:
        raise UserError(f"{workdir / _RECORD} is damaged: {error}.") from error
    if stored.get("format_version") != FORMAT_VERSION:
        raise UserError(f"{workdir} is in a format that this vidjax does not know. Upgrade vidjax.")
    planned = {trial.name: trial.config for trial in trials}
    for name in stored["trials"]:
        folder = RunFolder(workdir / name)
        if not folder.config.exists():
            continue
        if name in planned:
            checked = check(planned[name])
            manifest.check_plugins(folder, checked.plugins)
            changed = list(checked.differences(folder.read(folder.config)).values())
        else:
            changed = [f"{name} is no longer planned"]
        if changed:
            raise UserError(
                f"{workdir} holds another sweep. Choose another --workdir.{bullets(changed)}"
            )


def _keep_unrecorded(workdir: Path) -> None:
    """Moves the results and configs of a sweep that has no record of its outputs to a subfolder.

    An earlier release wrote them, and nothing says whether they have been edited since.
    """
    recorded = ledger.read(workdir).values()
    if not ownership.is_sweep(workdir) or any(e.command.startswith("sweep") for e in recorded):
        return
    trials = storage.read_json(workdir / _RECORD)["trials"]
    names = [compare.TABLE, compare.REPORT, *(_CONFIG.format(Path(name).name) for name in trials)]
    present = [name for name in names if (workdir / name).is_file()]
    if not present or (workdir / "configs").is_symlink():
        return
    candidates = (workdir / f"earlier-{number}" for number in itertools.count(1))
    kept = next(folder for folder in candidates if not os.path.lexists(folder))
    for name in present:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).rename(kept / name)
    log.info("The earlier results and configs of this sweep are kept in %s.", kept)


def _check_inputs(trials: Sequence[plan.Trial], tasks: Sequence[launch.Task]) -> None:
    """Raises if a user's data or weights have changed since trials finished on them."""
    samples = {}
    for trial, task in zip(trials, tasks, strict=True):
        data, model = trial.config["data"], trial.config["model"]
        weights = "" if model["inherit_head"] else model["weights"]  # Those are the sweep's own.
        target = trial.config["adapt"]["target_path"]
        if _is_finished(task) and (
            data["path"] or target or weights not in ("", "imagenet", "random")
        ):
            samples[cache.key(data | {"fold": 0}, weights, target)] = task
    for task in samples.values():
        # Starting a finished run again only compares its inputs with those it recorded.
        with task.start(JAX_PLATFORMS="cpu") as process:
            if process.wait():
                raise UserError(_failure(task))


def _is_finished(task: launch.Task) -> bool:
    return (task.workdir / "metrics.json").exists()


def _failure(task: launch.Task) -> str:
    lines = task.log.read_text(errors="replace").strip().splitlines() if task.log.exists() else []
    messages = [
        line.removeprefix("vidjax: ") for line in lines[-30:] if line.startswith("vidjax: ")
    ]
    return f"{(messages or lines or ['It did not start.'])[-1]} (logs/{task.log.name})"
