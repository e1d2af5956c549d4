"""Writing files so that a reader sees all of one or none of it."""

import contextlib
import csv
import fcntl
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vidjax.base.errors import UserError

SCRATCH_NAME = re.compile(r"\.partial-[0-9a-f]{32}(\.[^.]*)?")  # as `atomic` makes them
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
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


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
        csv.writer(file).writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in rows
        )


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
def lock(path: Path, refusal: str) -> Iterator[None]:
    """Holds a lock on a file, whose content stays as it is. A killed process leaves no lock."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(refusal) from None
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing in `folder`, and removes a killed one's scratch files."""
    check_folder(folder)
    with lock(folder / ".lock", f"Another process is writing {folder}."):
        for leftover in folder.glob(".partial-*"):
            if SCRATCH_NAME.fullmatch(leftover.name) and leftover.is_file():
                leftover.unlink()
        yield
