"""The training loop."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from vidjax.base import hosts, memory, progress
from vidjax.base.errors import Interrupted, UserError
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training import sharding, steps
from vidjax.training.adaptation import PairedFeed
from vidjax.training.feed import Feed
from vidjax.training.history import COLUMNS, History, best_epoch, stalled
from vidjax.training.objectives import Objective, cross_entropy
from vidjax.training.steps import State

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 30


class Progress(NamedTuple):
    """All that a checkpoint needs beside its step, which is also the position in the data."""

    state: State
    best_params: Any
    history: History


def fit(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    train: Feed | PairedFeed,
    validation: Feed,
    *,
    epochs: int,
    seed: int,
    checkpoints: Checkpoints,
    patience: int = 0,
    objective: Objective = cross_entropy,
    trainable: Any = nnx.Param,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> History:
    """Trains `model` from its last checkpoint on, and leaves it as it was at its best epoch."""
    params = nnx.state(model, trainable)
    zero = jax.numpy.zeros(3)
    fresh = Progress(
        State(params, optimizer.init(params), zero), params, np.zeros((epochs, len(COLUMNS)))
    )
    done, (state, best, history) = checkpoints.load_progress(fresh)
    state, best = sharding.replicate((state, best))
    if done:
        log.info("Resuming after step %d of %d.", done, epochs * train.steps)

    epoch = done // train.steps
    ended = stalled(history[:epoch], patience)
    batches: Iterable[Any] = () if ended else train.shuffled(seed, epochs, done)
    bar = progress.bar(None, "Training", "step", total=epochs * train.steps, initial=done)
    saved_at = time.monotonic()
    with (
        bar,
        steps.compiled(model, optimizer, objective, trainable, seed) as run,
        _deferred_signals() as signals,
    ):
        for step, batch in enumerate(batches, done + 1):
            before, state = state, run.train(state, batch, step)
            # Stay one step ahead of the devices: more would only pile batches up in their memory.
            # Hosts cannot run ahead at all, since two collectives under way at once can deadlock.
            jax.block_until_ready((before if jax.process_count() == 1 else state).totals)
            epoch, within = divmod(step, train.steps)
            if within == 0:
                scored = run.measure(state.params, validation.in_order())
                history[epoch - 1] = *_means(state.totals, step), *_means(scored, step)
                state = state._replace(totals=sharding.replicate(zero))
                best = state.params if best_epoch(history[:epoch]) == epoch else best
                bar.set_postfix_str(f"epoch {epoch}, validation {history[epoch - 1, 3]:.1%}", False)
                on_epoch(history[:epoch])
                ended = epoch == epochs or stalled(history[:epoch], patience)
            bar.update()

            stop, due = hosts.on_any(
                [bool(signals), time.monotonic() - saved_at > SAVE_EVERY_SECONDS]
            )
            if stop or due or ended:
                _check_finite([state.params, state.totals], step)
                checkpoints.save_progress(step, Progress(state, best, history))
                memory.release_freed()
                saved_at = time.monotonic()
            if stop:
                raise Interrupted(signals[0] if signals else signal.SIGTERM)
            if ended:
                break
    if signals:
        raise Interrupted(signals[0])
    nnx.update(model, jax.device_get(best))
    return history[:epoch]


def _means(totals: Any, step: int) -> tuple[float, float]:
    _check_finite(totals, step)
    loss, right, count = np.asarray(totals, np.float64)
    return loss / count, right / count


def _check_finite(tree: Any, step: int) -> None:
    if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree)):
        raise UserError(
            f"The loss became NaN or infinite by step {step}, so training has stopped. "
            "Try a lower train.learning_rate."
        )


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM in a list, for the loop to act on between steps."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    kinds = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(kind, lambda number, _: received.append(number)) for kind in kinds]
    try:
        yield received
    finally:
        for kind, handler in zip(kinds, previous, strict=True):
            signal.signal(kind, handler)
