"""Errors that a user can put right. The command line prints them without a traceback."""

from collections.abc import Iterable
from pathlib import Path


class UserError(Exception):
    """A mistake in a command, a config or the data."""


class UnreadableFileError(UserError):
    """A video or still that cannot be read whole."""

    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = str(path), cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, as the command line raises them."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


def bullets(items: Iterable[object], most: int = 20) -> str:
    """Returns items as indented lines to end a message with."""
    lines = [f"\n  {item}" for item in items]
    rest = f"\n  and {len(lines) - most} more" if len(lines) > most else ""
    return "".join(lines[:most]) + rest
