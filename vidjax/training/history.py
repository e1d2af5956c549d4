"""The loss and the selection metric by epoch: choosing from them, and writing them down."""

import contextlib
import csv
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from vidjax.base import hosts, storage

# A row for each epoch, with "train_loss", "train_METRIC", "validation_loss", "validation_METRIC".
History = list[dict[str, float]]


def best_epoch(history: History, metric: str) -> int:
    """Returns the epoch, from 1, of the best score on validation, then the lowest loss."""
    ranks = [(-row[f"validation_{metric}"], row["validation_loss"]) for row in history]
    return ranks.index(min(ranks)) + 1


def last_gain(history: History, metric: str) -> int:
    """Returns the latest epoch that bettered the validation score or its loss."""
    losses = [row["validation_loss"] for row in history]
    scores = [row[f"validation_{metric}"] for row in history]
    return max(losses.index(min(losses)), scores.index(max(scores))) + 1


def write_table(path: Path, history: History) -> None:
    rows = [[epoch, *row.values()] for epoch, row in enumerate(history, 1)]
    storage.write_csv(path, [["epoch", *history[0]], *rows])


def read_table(path: Path) -> History:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [{name: float(value) for name, value in row.items() if name != "epoch"} for row in rows]


@contextlib.contextmanager
def tensorboard(folder: Path) -> Iterator[Callable[[History], None]]:
    """Yields a function that logs the epochs that are new. Only the leading host writes.

    The events start afresh with each process, so that a resumed run shows no epoch twice.
    """
    if not hosts.is_leader():
        yield lambda history: None
        return
    folder.mkdir(exist_ok=True)
    for earlier_events in folder.glob("events.out.tfevents.*"):
        earlier_events.unlink()
    # Not SummaryWriter, whose thread dies on a full disk and leaves its caller waiting.
    writer = EventsWriter(str(folder / "events"))
    written = 0

    def show(history: History) -> None:
        nonlocal written
        for row in history[written:]:
            written += 1
            for name, value in row.items():
                summary = scalar(name.replace("_", "/", 1), value)
                writer.write_event(Event(wall_time=time.time(), step=written, summary=summary))
        writer.flush()

    with contextlib.closing(writer):
        yield show
