"""Loss and accuracy by epoch: choosing from them, and writing them down."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from vidjax.base import hosts, storage

COLUMNS = ("train_loss", "train_accuracy", "validation_loss", "validation_accuracy")
History = Float[np.ndarray, "epochs 4"]


def best_epoch(history: History) -> int:
    """Returns the epoch, from 1, of the highest validation accuracy, then the lowest loss."""
    return int(np.lexsort((history[:, 2], -history[:, 3]))[0]) + 1


def stalled(history: History, patience: int) -> bool:
    """Says whether the last `patience` epochs have bettered neither validation score."""
    if not 0 < patience < len(history):
        return False
    return int(max(history[:, 2].argmin(), history[:, 3].argmax())) < len(history) - patience


def rows(history: History) -> list[dict[str, float]]:
    return [
        {"epoch": epoch, **dict(zip(COLUMNS, values, strict=True))}
        for epoch, values in enumerate(history.tolist(), 1)
    ]


def write_table(path: Path, history: History) -> None:
    storage.write_csv(path, [["epoch", *COLUMNS], *(list(row.values()) for row in rows(history))])


@contextlib.contextmanager
def tensorboard(folder: Path) -> Iterator[Callable[[History], None]]:
    """Yields a function that logs the epochs that are new. Only the leading host writes.

    The events start afresh with each process, so that a resumed run shows no epoch twice.
    """
    if not hosts.is_leader():
        yield lambda history: None
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # Not SummaryWriter, whose thread dies on a full disk and leaves its caller waiting.
    writer, written = EventsWriter(str(folder / "events")), 0

    def show(history: History) -> None:
        nonlocal written
        for values in history[written:]:
            written += 1
            for name, value in zip(COLUMNS, values, strict=True):
                summary = scalar(name.replace("_", "/"), value)
                writer.write_event(Event(wall_time=time.time(), step=written, summary=summary))
        writer.flush()

    with contextlib.closing(writer):
        yield show
