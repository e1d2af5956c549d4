"""Orbax checkpoints: the chosen model, those of earlier epochs, and the state of training.

Each is a flat dictionary of arrays. It is saved shard by shard, and restored to wherever the
arrays of a template lie, so a run goes on with any number of devices. Arrays that span hosts are
saved by all of them together, and others by the leading host alone.
"""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from vidjax.base.errors import UserError
from vidjax.models.arrays import Arrays
from vidjax.runs import migrate

_PLAIN_PATH = re.compile(r"[\w /.,+=@~()-]+")


class Checkpoints:
    def __init__(self, folder: Path):
        self._folder = folder

    def has_model(self) -> bool:
        return (self._folder / "best").is_dir()

    def save_model(self, arrays: Arrays) -> None:
        self._save("best", arrays)

    def load_model(self, template: Arrays) -> Arrays:
        with self._opened("read", "best") as path:
            return _restore(path, template)

    def epochs(self) -> list[int]:
        """Returns the epochs whose parameters were kept."""
        return _numbered(self._folder / "epochs")

    def save_epoch(self, epoch: int, params: Arrays) -> None:
        self._save(f"epochs/{epoch}", params)

    def load_epoch(self, epoch: int, template: Arrays) -> Arrays:
        with self._opened("read", f"epochs/{epoch}") as path:
            return _restore(path, template)

    def copy_epochs_from(self, other: "Checkpoints") -> None:
        for epoch in other.epochs():
            name = f"epochs/{epoch}"
            shutil.copytree(other._folder / name, self._folder / name, dirs_exist_ok=True)

    def save_progress(self, step: int, arrays: Arrays, notes: dict[str, Any]) -> None:
        """Saves the state of training. The checkpoint before it is removed once this is whole."""
        arrays = arrays | {"notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}
        arrays, savers = _with_savers(arrays)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            multiprocessing_options=savers,
        )
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=savers)
        with (
            self._opened("save", "resume") as path,
            ocp.CheckpointManager(path, options=options, item_handlers=handler) as manager,
        ):
            manager.save(step, args=ocp.args.StandardSave(arrays))

    def load_progress(self, template: Arrays) -> tuple[int, Arrays, dict[str, Any]] | None:
        """Returns the last saved step, with its arrays and notes."""
        steps = _numbered(self._folder / "resume")
        if not steps:
            return None
        with self._opened("read", f"resume/{steps[-1]}/default") as path:
            arrays = _restore(path, template | {"notes": None})
        return steps[-1], arrays, json.loads(arrays.pop("notes").tobytes())

    def _save(self, name: str, arrays: Arrays) -> None:
        arrays, savers = _with_savers(arrays)
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=savers)
        with self._opened("save", name) as path:
            ocp.Checkpointer(handler, multiprocessing_options=savers).save(path, arrays, force=True)

    @contextlib.contextmanager
    def _opened(self, verb: str, name: str) -> Iterator[Path]:
        """Yields a checkpoint's path in a form that Orbax can use, and explains its errors."""
        if verb == "save":
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with _plain_alias(self._folder) as folder:
                yield folder / name
        except Exception as error:  # Orbax passes on TensorStore's faults as any kind of error.
            cause = str(error).strip().partition("\n")[0].partition(" [")[0]
            path = self._folder / name
            raise UserError(f"Could not {verb} the checkpoint in {path}: {cause}") from error


def _with_savers(arrays: Arrays) -> tuple[Arrays, ocp.options.MultiprocessingOptions]:
    """Returns the arrays as Orbax takes them, and the hosts that it should wait for."""
    are_local = all(getattr(array, "is_fully_addressable", True) for array in arrays.values())
    if jax.process_count() > 1 and are_local:
        # Among several hosts, Orbax refuses device arrays that only one of them has.
        return jax.device_get(arrays), ocp.options.MultiprocessingOptions(active_processes={0})
    return arrays, ocp.options.MultiprocessingOptions()


@contextlib.contextmanager
def _plain_alias(folder: Path) -> Iterator[Path]:
    """Orbax reads a path as a glob, and TensorStore as a URL, so others get a link to stand in."""
    below_drive = folder.as_posix()[len(folder.drive) :]
    if _PLAIN_PATH.fullmatch(below_drive) and "__lock" not in below_drive:
        yield folder
        return
    with contextlib.ExitStack() as made:
        alias = Path(tempfile.mkdtemp(), "checkpoints")
        made.callback(alias.parent.rmdir)
        if sys.platform == "win32":  # There, only an administrator may make a symbolic link.
            import _winapi

            _winapi.CreateJunction(str(folder), str(alias))
        else:
            alias.symlink_to(folder, target_is_directory=True)
        made.callback(alias.unlink)
        yield alias


def _numbered(folder: Path) -> list[int]:
    """Returns the whole checkpoints in a folder. One that is being written has a longer name."""
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    return sorted(int(name) for name in names if name.isdecimal())


def _restore(path: Path, template: Arrays) -> Arrays:
    """Reads arrays to where the template's lie; to host memory where it has no device arrays.

    The handler, unlike a Checkpointer, waits for no other host.
    """
    handler = ocp.StandardCheckpointHandler()
    stored = handler.metadata(epath.Path(path)).tree

    def like(name: str) -> Any:
        wanted = template.get(name)
        if isinstance(wanted, jax.Array):
            return jax.ShapeDtypeStruct(wanted.shape, wanted.dtype, sharding=wanted.sharding)
        return np.empty(stored[name].shape, stored[name].dtype)

    request = ocp.args.StandardRestore({name: like(name) for name in stored})
    arrays = handler.restore(epath.Path(path), args=request)
    if arrays.keys() != template.keys():
        arrays = migrate.checkpoint(arrays, template)
    for name, wanted in template.items():
        if wanted is not None and arrays[name].shape != wanted.shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, not {wanted.shape}")
        if isinstance(wanted, jax.Array):
            arrays[name] = jax.device_put(arrays[name], wanted.sharding)
    return arrays
