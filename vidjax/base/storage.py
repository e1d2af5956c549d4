"""Writing files so that a reader sees all of one or none of it."""

import contextlib
import csv
import io
import json
import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vidjax.base.errors import UserError

SCRATCH_NAME = re.compile(r"\.partial-[0-9a-f]{32}(\.[^.]*)?")  # as `atomic` makes them
_PATIENCE_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3)  # between the tries to replace an open file
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` once the block has written it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """Moves a file over another. Windows refuses that while any reader has one of them open."""
    for seconds in _PATIENCE_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    os.replace(source, target)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes a table for spreadsheets. Text that would run as a formula gets a leading quote."""
    with (
        atomic(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows(map(_without_formulas, rows))


def csv_line(row: Sequence[object]) -> str:
    """Returns a row as `write_csv` would write it, for a table that grows."""
    text = io.StringIO()
    csv.writer(text).writerow(_without_formulas(row))
    return text.getvalue()


def _without_formulas(row: Sequence[object]) -> list[object]:
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]


def unquoted(cell: str) -> str:
    """Returns the text that `write_csv` was given for a cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def check_folder(folder: Path) -> None:
    """Makes `folder`, and raises unless a file can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}.") from error


@contextlib.contextmanager
def lock(path: Path, refusal: str | None = None, keep: bool = False) -> Iterator[None]:
    """Holds a lock on a file. A killed process leaves no lock.

    Args:
        path: The file, which is made if need be.
        refusal: The error to raise if another process has the lock. Without it, this waits.
        keep: Leave the file, with its content as it is.
    """
    import filelock  # It takes longer to import than `vidjax --help` takes in all.

    file_lock = filelock.FileLock(path, preserve_lock_file=keep)
    try:
        held = file_lock.acquire(blocking=refusal is None, poll_interval=0.005)
    except filelock.Timeout:
        raise UserError(refusal) from None
    with held:
        try:
            yield
        finally:
            # Windows deletes no open file, so filelock removes it there after the release.
            if not keep:
                with contextlib.suppress(OSError):
                    path.unlink()


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing in `folder`, and removes a killed one's scratch files."""
    check_folder(folder)
    with lock(folder / ".lock", f"Another process is writing {folder}.", keep=True):
        for leftover in folder.glob(".partial-*"):
            if SCRATCH_NAME.fullmatch(leftover.name) and leftover.is_file():
                leftover.unlink()
        yield
