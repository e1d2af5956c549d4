"""Orbax checkpoints: the chosen model, and the state from which training resumes."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx

from vidjax.base.errors import UserError

T = TypeVar("T")


class Checkpoints:
    def __init__(self, folder: Path):
        self._best, self._resume = folder / "best", folder / "resume"

    def has_model(self) -> bool:
        return self._best.is_dir()

    def save_model(self, model: nnx.Module) -> None:
        with _explained("save", self._best):
            ocp.Checkpointer(ocp.StandardCheckpointHandler()).save(
                self._best, _named(nnx.state(model))
            )

    def load_model(self, model: nnx.Module) -> None:
        """Fills `model`, whose variables may be mere shapes."""
        state = nnx.state(model)
        with _explained("read", self._best):
            checkpointer = ocp.Checkpointer(ocp.StandardCheckpointHandler())
            nnx.update(model, _like(state, checkpointer.restore(self._best, _empty(state))))

    def save_progress(self, step: int, state: Any) -> None:
        """Saves a tree of arrays. The checkpoint before it is removed once this one is whole."""
        with _explained("save", self._resume), self._manager() as manager:
            manager.save(step, args=ocp.args.StandardSave(_named(state)))

    def load_progress(self, fresh: T) -> tuple[int, T]:
        """Returns the last saved step and state, in host memory; or 0 and `fresh`."""
        with _explained("read", self._resume), self._manager() as manager:
            if (step := manager.latest_step()) is None:
                return 0, fresh
            return step, _like(
                fresh, manager.restore(step, args=ocp.args.StandardRestore(_empty(fresh)))
            )

    def discard_progress(self) -> None:
        shutil.rmtree(self._resume, ignore_errors=True)

    def _manager(self) -> ocp.CheckpointManager:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        return ocp.CheckpointManager(self._resume, options=options)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-").removesuffix("-value")


def _named(tree: Any) -> dict[str, np.ndarray]:
    """Returns host arrays by name, so that a checkpoint records nothing of devices or classes."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def _empty(tree: Any) -> dict[str, np.ndarray]:
    return _named(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), tree))


def _like(tree: T, named: dict[str, np.ndarray]) -> T:
    return jax.tree.map_with_path(lambda path, _: named[_name(path)], tree)


@contextlib.contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax passes on TensorStore's faults as ValueError or Exception.
        cause = str(error).strip().partition("\n")[0].partition(" [")[0]
        raise UserError(f"Could not {verb} the checkpoint in {path}: {cause}") from error
