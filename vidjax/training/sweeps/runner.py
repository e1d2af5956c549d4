"""A sweep from start to finish."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vidjax.base import cache, progress, storage
from vidjax.base.errors import UserError, bullets
from vidjax.config import loading
from vidjax.training.sweeps import compare, depth, launch, plan

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def sweep(spec: str, overrides: Mapping[str, Any], workdir: Path) -> dict[str, Any]:
    """Runs the trials that are not finished, and returns the comparison of them all."""
    config = loading.load(spec, overrides)
    planned, workdir = plan.trials(config), workdir.expanduser().absolute()
    if swept := [key for key in overrides if key in planned[0].setting]:
        raise UserError(
            f"{swept[0]} is swept, so it cannot also be set. Change sweep.grid or sweep.random."
        )
    slurm = launch.slurm_options(config.sweep.slurm) if config.sweep.slurm.strip() else None
    if config.sweep.depth and depth.KEY in overrides:
        raise UserError(f"sweep.depth chooses {depth.KEY}, so it cannot also be set.")
    with storage.sole_writer(workdir):
        tried: set[str] = set()
        # Only a depth search goes round again, since its results call for further trials.
        while True:
            searches = config.sweep.depth and depth.searches(planned, config.sweep.depth, workdir)
            trials = (
                [t for s in searches.values() for lv in s for t in lv.trials]
                if searches
                else planned
            )
            if not (new := [trial for trial in trials if trial.name not in tried]):
                break
            _claim(workdir, trials)
            _run(new, workdir, config.sweep, slurm)
            tried.update(trial.name for trial in new)
        tasks = [_task(workdir, trial) for trial in trials]
        errors = {task.workdir.name: _failure(task) for task in tasks if not _is_finished(task)}
        return compare.write(workdir, trials, errors, depth.summary(searches or {}))


def _task(workdir: Path, trial: plan.Trial) -> launch.Task:
    name = trial.name
    return launch.Task(
        workdir / f"configs/{name}.json", workdir / name, workdir / f"logs/{name}.log"
    )


def _run(
    trials: Sequence[plan.Trial], workdir: Path, sweep: ConfigDict, slurm: dict[str, Any] | None
) -> None:
    tasks = [_task(workdir, trial) for trial in trials]
    for trial, task in zip(trials, tasks, strict=True):
        storage.write_json(task.config, trial.config)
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


def _claim(workdir: Path, trials: Sequence[plan.Trial]) -> None:
    """Records the plan. A sweep may grow, but none of its finished trials may change or go."""
    record = workdir / "sweep.json"
    if record.exists():
        stored = storage.read_json(record)
        if stored.get("format_version") != FORMAT_VERSION:
            raise UserError(
                f"{workdir} is in a format that this vidjax does not know. Upgrade vidjax."
            )
        planned = {trial.name: trial.config for trial in trials}
        for name in [
            name for name in stored["trials"] if (workdir / name / "config.json").exists()
        ]:
            before = storage.read_json(workdir / name / "config.json")
            changed = (
                loading.differences(before, planned[name])
                if name in planned
                else [f"{name} is no longer planned"]
            )
            if changed:
                raise UserError(
                    f"{workdir} holds another sweep. Choose another --workdir.{bullets(changed)}"
                )
    elif taken := [n for n in ("results.csv", "report.html", "configs") if (workdir / n).exists()]:
        raise UserError(f"{workdir / taken[0]} is not part of a sweep. Choose another --workdir.")
    storage.write_json(
        record, {"format_version": FORMAT_VERSION, "trials": [trial.name for trial in trials]}
    )


def _check_inputs(trials: Sequence[plan.Trial], tasks: Sequence[launch.Task]) -> None:
    """Raises if a user's data or weights have changed since trials finished on them."""
    samples = {}
    for trial, task in zip(trials, tasks, strict=True):
        data, model = trial.config["data"], trial.config["model"]
        weights = "" if model["inherit_head"] else model["weights"]  # Those are the sweep's own.
        target = trial.config["adapt"]["target_path"]
        if _is_finished(task) and (data["path"] or target or Path(weights).is_absolute()):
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
