"""Errors that a user can put right. The command line prints them without a traceback."""

import math
import numbers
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


def check_type(what: str, value: object, *types: type) -> None:
    """Raises unless an argument from Python has one of these types."""
    if not isinstance(value, types):
        names = " or ".join(kind.__name__.replace("NoneType", "None") for kind in types)
        raise UserError(f"{what} must be of type {names}, not {type(value).__name__}.")


def check_number(
    name: str, value: object, least: float, most: float = math.inf, whole: bool = False
) -> None:
    """Raises unless an argument is None or a number in range."""
    if value is None:
        return
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind):
        raise UserError(f"{name} must be a {'whole ' if whole else ''}number, not {value!r}.")
    if not least <= float(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{name} must be {limits}, not {value}.")


def bullets(items: Iterable[object], most: int = 20) -> str:
    """Returns items as indented lines to end a message with."""
    lines = [f"\n  {item}" for item in items]
    rest = f"\n  and {len(lines) - most} more" if len(lines) > most else ""
    return "".join(lines[:most]) + rest
