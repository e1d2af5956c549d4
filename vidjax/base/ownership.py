"""Telling the files that vidjax made from a user's data."""

import functools
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from vidjax.base import cache, ledger, storage
from vidjax.base.paths import with_slashes

log = logging.getLogger(__name__)

AnyPath = TypeVar("AnyPath", str, Path)
Entries = dict[str, ledger.Entry]

# What lies directly in a run's folder and in a sweep's. No other command may write there.
RUN_FILES = frozenset(
    ".lock backbone.safetensors calibration.safetensors checkpoints config.json data.json "
    "history.csv metrics.json predictions.csv report.html run.json target.csv tensorboard "
    "descriptors.safetensors mislabelled.csv pseudo_labels.json unadapted validation.csv".split()
)
SWEEP_FILES = frozenset(
    ".lock configs logs pooled.csv report.html results.csv slurm sweep.json table.csv table.md "
    "table.tex".split()
)


def is_run(folder: Path) -> bool:
    return _is_manifest(folder / "run.json", "format_version")


def is_sweep(folder: Path) -> bool:
    return _is_manifest(folder / "sweep.json", "trials")


def _is_manifest(path: Path, key: str) -> bool:
    try:
        document = storage.read_json(path)
    except OSError:
        return False
    except ValueError:  # A damaged run is still a run.
        return path.with_name(".lock").exists()
    return isinstance(document, dict) and key in document


def holder(path: Path) -> Path | None:
    """Returns the run or sweep of which `path` is, or would be, one of the own files."""
    path = path.parent.resolve() / path.name
    for part in (path, *path.parents):
        name = part.name.casefold()
        if name in RUN_FILES and is_run(part.parent):
            return part.parent
        if name in SWEEP_FILES and is_sweep(part.parent):
            return part.parent
    return None


def without_outputs(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """Returns `paths`, found by searching a folder, less the files that vidjax made.

    Those are the own files of runs and sweeps, and commands' outputs that nobody has changed.
    Outputs that are meant for training (key frames and simulated videos) are kept if
    there is nothing else. Do not filter the files that a user or a user's table names.
    """
    read = functools.cache(ledger.read)
    recorded_in = functools.cache(functools.partial(_recorded_in, read=read))
    own_names = RUN_FILES | SWEEP_FILES
    users, for_training = [], []
    for path in paths:
        folder, _, name = with_slashes(path).rpartition("/")
        if name in own_names and holder(Path(path)):
            continue
        entry = recorded_in(folder).get(name)
        if not (entry and os.path.isfile(path) and cache.file_digest(path) in entry.digests):
            users.append(path)
        elif entry.for_training and not name.endswith(".csv"):  # That table has no labels yet.
            for_training.append(path)
    if users and for_training:
        log.warning(
            "Left out %d files that vidjax wrote among the data, such as %s. "
            "To use them, name them in a label table.",
            len(for_training),
            for_training[0],
        )
    return users or for_training


def _recorded_in(folder: str, read: Callable[[Path], Entries]) -> Entries:
    """Returns what the records in and above `folder` say of the files directly in it."""
    real = Path(folder).resolve()
    found = {}
    for above in (*reversed(real.parents), real):
        below = real.relative_to(above).parts
        for entry in read(above).values():
            *parents, name = entry.name.split("/")
            if tuple(parents) == below:
                found[name] = entry
    return found
