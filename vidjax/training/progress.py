"""How far training has come: all that a checkpoint needs for it to go on exactly."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vidjax.base.errors import UserError
from vidjax.models import arrays
from vidjax.models.arrays import Arrays
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import history as history_lib
from vidjax.training import sharding
from vidjax.training.history import History
from vidjax.training.step import Metrics, TrainState

# A mean loss of so many times the first is beyond what a merely poor model reaches.
DIVERGED = 1000


@dataclasses.dataclass
class Progress:
    state: TrainState
    best_params: Arrays
    step: int = 0  # which is also the position in the data
    history: History = dataclasses.field(default_factory=list)
    totals: dict[str, float] = dataclasses.field(default_factory=dict)  # of this epoch so far
    first_loss: float | None = None
    inherited_epochs: int = 0  # of the run that this one continues

    @classmethod
    def at_start(cls, state: TrainState) -> "Progress":
        return cls(state, _copied(state.params))

    def add(self, metrics: Metrics) -> None:
        """Counts a step's metrics into the epoch, and so waits for that step."""
        _accumulate(self.totals, metrics)
        if self.first_loss is None:
            self.first_loss = _means(self.totals)["loss"]

    def end_epoch(self, validation: Iterable[Metrics], metric: str) -> None:
        validation_totals: dict[str, float] = {}
        for metrics in validation:
            _accumulate(validation_totals, metrics)
        row: dict[str, float] = {}
        for split, totals in [("train", self.totals), ("validation", validation_totals)]:
            means = _means(totals)
            self._check_loss(means["loss"])
            row |= {f"{split}_loss": means["loss"], f"{split}_{metric}": means[metric]}
        self.history.append(row)
        self.totals = {}
        if history_lib.best_epoch(self.history, metric) == len(self.history):
            self.best_params = _copied(self.state.params)

    def has_stalled(self, patience: int, metric: str) -> bool:
        """Says whether so many epochs of this run have bettered neither validation score."""
        if not patience or not self.history:
            return False
        last_gain = max(history_lib.last_gain(self.history, metric), self.inherited_epochs)
        return len(self.history) - last_gain >= patience

    def save(self, checkpoints: Checkpoints) -> None:
        if not _are_finite(self.state.params):
            self._check_loss(np.nan)
        notes = {name: getattr(self, name) for name in _NOTES}
        checkpoints.save_progress(self.step, arrays.flatten(self._arrays), notes)

    def resumed(self, checkpoints: Checkpoints) -> "Progress | None":
        """Returns the saved progress, on the devices as this is; or None if there is none."""
        template = arrays.flatten(self._arrays)
        saved = checkpoints.load_progress(template)
        if saved is None:
            return None
        step, named, notes = saved
        tree = jax.tree.unflatten(jax.tree.structure(self._arrays), map(named.get, template))
        state = dataclasses.replace(self.state, params=tree["params"], opt_state=tree["opt_state"])
        return Progress(state, tree["best_params"], **notes).at_step(step)

    def at_step(self, step: int) -> "Progress":
        on_devices = sharding.place(np.int32(step), self.state.step.sharding)
        state = dataclasses.replace(self.state, step=on_devices)
        return dataclasses.replace(self, state=state, step=step)

    @property
    def _arrays(self) -> dict[str, Any]:
        state = self.state
        return {
            "params": state.params,
            "opt_state": state.opt_state,
            "best_params": self.best_params,
        }

    def _check_loss(self, loss: float) -> None:
        if np.isfinite(loss) and abs(loss) <= DIVERGED * max(abs(self.first_loss or 0), 1):
            return
        outcome = f"grew to {loss:.3g}" if np.isfinite(loss) else "became NaN or infinite"
        raise UserError(
            f"The loss {outcome} by step {self.step}, so training has stopped. "
            "Try a lower train.learning_rate."
        )


_NOTES = ("history", "totals", "first_loss", "inherited_epochs")


def _accumulate(totals: dict[str, float], metrics: Metrics) -> None:
    for name, value in metrics.items():
        totals[name] = totals.get(name, 0) + float(value)


def _means(totals: dict[str, float]) -> dict[str, float]:
    return {name: total / totals["count"] for name, total in totals.items()}


@jax.jit
def _copied(params: Arrays) -> Arrays:
    return jax.tree.map(jnp.copy, params)


@jax.jit
def _are_finite(params: Arrays) -> jax.Array:
    return jnp.array([jnp.isfinite(array).all() for array in params.values()]).all()
