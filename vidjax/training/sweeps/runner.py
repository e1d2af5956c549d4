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
from vidjax.training.sweeps import depth, launch, plan, report, sharing, slurm

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD, _CONFIG = "sweep.json", "configs/{}.json"


def sweep(
    spec: str, overrides: Mapping[str, Any], workdir: Path, overwrite: bool = False
) -> dict[str, Any]:
    """Runs the trials that are not finished, and returns the comparison of them all."""
    config = load_config(spec, overrides)
    check, workdir = plan.Checker(), workdir.expanduser().absolute()
    planned = plan.trials(config, check)
    swept = [key for key in overrides if key in planned[0].setting]
    if swept:
        raise UserError(
            f"{swept[0]} is swept, so it cannot also be set. Change sweep.grid or sweep.random."
        )
    request = None
    if config.sweep.slurm.strip():
        request = slurm.Request.of(
            config.sweep.slurm, config.sweep.devices_per_trial, workdir / "slurm"
        )
    if config.sweep.depth and depth.KEY in overrides:
        raise UserError(f"sweep.depth chooses {depth.KEY}, so it cannot also be set.")
    if request and config.sweep.trials_per_device > 1:
        checking.refuse({"sweep.trials_per_device": "it counts only without sweep.slurm"})
    measure = check.measure(planned)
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
        results = held.enter_context(outputs.claim(workdir, "sweep", report.FILES, **options))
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
            _run(new, workdir, check, config.sweep, request)
            tried.update(trial.name for trial in new)
            trials, searches = plan_now()
            _check_plan(workdir, trials, check)
        errors = {t.name: _failure(workdir, t) for t in trials if not _is_finished(workdir, t)}
        return report.write(results, trials, errors, depth.summary(searches), measure)


def _log(workdir: Path, name: str) -> Path:
    return workdir / f"logs/{name}.log"


def _config_file(workdir: Path, trial: plan.Trial) -> str:
    return str(workdir / _CONFIG.format(trial.name))


def _training(workdir: Path, trial: plan.Trial, split_like: Path | None = None) -> launch.Command:
    flags = ["--config", _config_file(workdir, trial), "--workdir", str(workdir / trial.name)]
    if split_like is not None:
        flags += ["--split-like", str(split_like)]
    return launch.Command(("train", *flags), _log(workdir, trial.name))


def _preparations(
    workdir: Path, trials: Sequence[plan.Trial], check: plan.Checker
) -> list[launch.Command]:
    commands = []
    for number, to_prepare in enumerate(sharing.to_prepare(trials, check), 1):
        files = [_config_file(workdir, trial) for trial in to_prepare]
        commands.append(launch.Command(("prepare", *files), _log(workdir, f"prepare-{number}")))
    if commands:
        log.info("First making the data and features that trials share.")
    return commands


def _run(
    trials: Sequence[plan.Trial],
    workdir: Path,
    check: plan.Checker,
    sweep: ConfigDict,
    request: slurm.Request | None,
) -> None:
    _check_inputs(workdir, trials)
    to_do = [trial for trial in trials if not _is_finished(workdir, trial)]
    logs = workdir / "logs"
    log.info("%d trials, %d of them to run. Their logs are in %s.", len(trials), len(to_do), logs)
    if not to_do:
        return
    sources = sharing.split_sources(workdir, trials)
    by_command = {_training(workdir, trial, sources.get(trial.name)): trial for trial in to_do}
    if request is not None:
        ended = slurm.run(list(by_command), _preparations(workdir, to_do, check), request)
    else:
        slots = launch.slots(sweep.devices_per_trial, sweep.trials_per_device)
        # On a CPU, the trial that makes the features uses every core, so nothing stands idle.
        if len(slots) > 1 and launch.gpus():
            preparations = _preparations(workdir, to_do, check)
            with contextlib.closing(launch.locally(preparations, [{}])) as prepared:
                list(progress.bar(prepared, "Preparing", "data set", total=len(preparations)))
        ended = launch.locally(list(by_command), slots)
    with contextlib.closing(ended):
        for command in progress.bar(ended, "Trials", "trial", total=len(to_do)):
            if not _is_finished(workdir, by_command[command]):
                log.warning("%s failed. The others go on.", by_command[command].name)


def _check_plan(workdir: Path, trials: Sequence[plan.Trial], check: plan.Checker) -> None:
    """A sweep may grow, but none of its finished trials may change or go."""
    if not ownership.is_sweep(workdir):
        for name in (_RECORD, *report.FILES, "configs"):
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
            changed = list(checked.differences(folder.read_config()).values())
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
    names = [*report.FILES, *(_CONFIG.format(Path(name).name) for name in trials)]
    present = [name for name in names if (workdir / name).is_file()]
    if not present or (workdir / "configs").is_symlink():
        return
    candidates = (workdir / f"earlier-{number}" for number in itertools.count(1))
    kept = next(folder for folder in candidates if not os.path.lexists(folder))
    for name in present:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).rename(kept / name)
    log.info("The earlier results and configs of this sweep are kept in %s.", kept)


def _check_inputs(workdir: Path, trials: Sequence[plan.Trial]) -> None:
    """Raises if a user's data or weights have changed since trials finished on them."""
    samples = {}
    for trial in trials:
        data, model = trial.config["data"], trial.config["model"]
        weights = "" if model["inherit_head"] else model["weights"]  # Those are the sweep's own.
        target = trial.config["adapt"]["target_path"]
        has_own_inputs = data["path"] or target or weights not in ("", "imagenet", "random")
        if has_own_inputs and _is_finished(workdir, trial):
            samples[cache.key(data | {"fold": 0}, weights, target)] = trial
    for trial in samples.values():
        # Starting a finished run again only compares its inputs with those it recorded.
        with _training(workdir, trial).start(JAX_PLATFORMS="cpu") as process:
            if process.wait():
                raise UserError(_failure(workdir, trial))


def _is_finished(workdir: Path, trial: plan.Trial) -> bool:
    return RunFolder(workdir / trial.name).metrics.exists()


def _failure(workdir: Path, trial: plan.Trial) -> str:
    """Returns the last message in a trial's log."""
    file = _log(workdir, trial.name)
    lines = file.read_text(errors="replace").strip().splitlines() if file.exists() else []
    messages = [
        line.removeprefix("vidjax: ") for line in lines[-30:] if line.startswith("vidjax: ")
    ]
    return f"{(messages or lines or ['It did not start.'])[-1]} (logs/{file.name})"
