"""The one training loop."""

import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable

from vidjax.base import hosts, memory, signals
from vidjax.base import progress as bars
from vidjax.base.errors import Interrupted
from vidjax.runs.checkpoints import Checkpoints
from vidjax.training.feed import Feed, PairedFeed
from vidjax.training.history import History
from vidjax.training.progress import Progress
from vidjax.training.slices import CompiledStep
from vidjax.training.step import Metrics

SAVE_EVERY_SECONDS = 30


@dataclasses.dataclass(frozen=True)
class Schedule:
    epochs: int
    seed: int = 0  # of the order of batches
    metric: str = "accuracy"  # which chooses the best epoch
    patience: int = 0  # epochs without a gain that end training; 0 never does
    keep_every: int = 0  # epochs between checkpoints that are kept; 0 keeps none

    def has_ended(self, progress: Progress) -> bool:
        is_complete = len(progress.history) >= self.epochs
        return is_complete or progress.has_stalled(self.patience, self.metric)


def train(
    progress: Progress,
    train_step: CompiledStep,
    feed: Feed | PairedFeed,
    validation: Feed,
    schedule: Schedule,
    checkpoints: Checkpoints,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> None:
    """Advances `progress` to the end of the schedule, and saves it as it goes."""
    if schedule.has_ended(progress):
        return
    batches = feed.shuffled(schedule.seed, schedule.epochs, progress.step)
    total = schedule.epochs * feed.steps
    title = "Training, unless it stops early" if schedule.patience else "Training"
    bar = bars.bar(None, title, "step", total=total, initial=progress.step)
    saved_at = time.monotonic()
    under_way: list[Metrics] = []
    spans_hosts = not progress.state.step.is_fully_addressable

    def wait_for_steps(ahead: int = 0) -> None:
        while len(under_way) > ahead:
            progress.add(under_way.pop(0))

    def end_epoch() -> None:
        wait_for_steps()
        scores = train_step.evaluate(progress.state, validation.in_order())
        progress.end_epoch(scores, schedule.metric)
        epoch, score = len(progress.history), progress.history[-1][f"validation_{schedule.metric}"]
        bar.set_postfix_str(f"epoch {epoch}, validation {score:.1%}", refresh=False)
        if schedule.keep_every and epoch % schedule.keep_every == 0:
            checkpoints.save_epoch(epoch, progress.state.params)
        on_epoch(progress.history)

    with bar, contextlib.closing(train_step), signals.deferred() as stop:
        for slices in batches:
            progress.state, metrics = train_step(progress.state, slices)
            progress.step += 1
            under_way.append(metrics)
            # One step ahead keeps the devices busy, and more would pile batches up in their memory.
            # Hosts cannot run ahead at all, since two collectives under way at once can deadlock.
            wait_for_steps(ahead=0 if spans_hosts else 1)
            has_ended = False
            if progress.step % feed.steps == 0:
                end_epoch()
                has_ended = schedule.has_ended(progress)
            bar.update()

            is_due = time.monotonic() - saved_at > SAVE_EVERY_SECONDS
            must_stop = bool(stop.signal)
            if spans_hosts:
                must_stop, is_due = hosts.on_any([must_stop, is_due])
            if must_stop or is_due or has_ended:
                wait_for_steps()
                progress.save(checkpoints)
                memory.release_freed()
                saved_at = time.monotonic()
            if must_stop:
                raise Interrupted(stop.signal or signal.SIGTERM)
            if has_ended:
                break
