"""Choosing a run's folder, and making sure that it holds nothing but this very experiment."""

import contextlib
from pathlib import Path

from vidjax.base import cache, hosts, storage
from vidjax.base.errors import UserError, bullets
from vidjax.config import loading
from vidjax.runs import manifest
from vidjax.runs.folder import RunFolder
from vidjax.training.inputs import Inputs
from vidjax.training.setup import Setup

DEFAULT_HOME = Path("runs")


def check_early(workdir: str | Path | None, setup: Setup) -> None:
    """Raises for what is wrong with a folder whatever the data, before that is read or made."""
    if workdir is None:
        storage.check_folder(DEFAULT_HOME)
        return
    folder = RunFolder(workdir)
    storage.check_folder(folder.path)
    _check_experiment(folder, setup)


def default_folder(name: str, setup: Setup, inputs: Inputs) -> Path:
    """The same command resumes, and any change of config, data, weights or code starts anew."""
    identity = inputs.identity, setup.spec.weights.digest, setup.plugins
    return DEFAULT_HOME / f"{name}-{cache.key(loading.changes(setup.config), *identity)[:8]}"


def claim(path: str | Path, setup: Setup, inputs: Inputs, locks: contextlib.ExitStack) -> RunFolder:
    """Returns the folder, which no other process can write for as long as `locks` is open."""
    folder = RunFolder(path)
    if hosts.is_leader():
        locks.enter_context(storage.sole_writer(folder.path))
    _check_experiment(folder, setup)
    if folder.manifest.exists():
        inputs.check_same(folder)
    return folder


def check_shared(folder: RunFolder, setup: Setup, inputs: Inputs) -> None:
    """Raises unless this host sees the run that the leading host has begun, and was given it."""
    if not folder.manifest.exists():
        raise UserError(
            f"Host 0's run is not in {folder.path}. All hosts must share the --workdir."
        )
    _check_experiment(folder, setup)
    inputs.check_same(folder)


def _check_experiment(folder: RunFolder, setup: Setup) -> None:
    folder.check_free()
    if folder.config.exists():
        try:
            changed = setup.plan.differences(folder.read_config())
        except (TypeError, AttributeError) as error:
            raise UserError(f"{folder.config} is not a run's. Choose another --workdir.") from error
        if changed:
            raise UserError(
                f"{folder.path} holds a run with another config. "
                f"Choose another --workdir.{bullets(changed.values())}"
            )
    if folder.manifest.exists():
        if folder.read_manifest()["weights"]["sha256"] != setup.spec.weights.digest:
            raise UserError(
                f"{folder.path} holds a run on other weights. Choose another --workdir."
            )
        manifest.check_plugins(folder, setup.plugins)
