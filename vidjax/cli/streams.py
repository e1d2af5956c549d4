"""Standard output, which carries only a command's result, and standard error."""

import contextlib
import json
import logging
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Generator, Iterator
from typing import Any

from vidjax.base import cache

_DAMAGED_CODE = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")


def print_result(text: str) -> None:
    if text:
        # File names need not be valid in the terminal's encoding.
        encoding = sys.stdout.encoding or "utf-8"
        with writing_stdout():
            print(text.encode(encoding, "backslashreplace").decode(encoding))


def print_json(document: Any) -> None:
    """Prints an iterator as a list, without holding all of it."""
    if not isinstance(document, Iterator):
        print_result(json.dumps(document, indent=2))
        return
    held, after = "[", ""
    for item in document:
        print_result(held + after)
        held, after = textwrap.indent(json.dumps(item, indent=2), "  "), ","
    print_result("[]" if held == "[" else f"{held}\n]")


def print_lines(lines: Generator[str, None, None]) -> None:
    """Prints and flushes each line as soon as it is made."""
    with logging_to_stderr(), contextlib.closing(lines):
        while True:
            with reserved_stdout():
                line = next(lines, None)
            if line is None:
                return
            print_result(line)


@contextlib.contextmanager
def writing_stdout() -> Iterator[None]:
    """Flushes what the block prints, so that a failure is raised here and names the stream."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        raise OSError(error.errno, error.strerror, "standard output") from error


def discard_unwritten() -> None:
    """Empties a stream that takes no more, since Python would try again at exit and complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def reserved_stdout() -> Iterator[None]:
    """Sends what libraries print, from Python or from C, to standard error."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    for name in ("absl", "asyncio"):  # Orbax logs tracebacks there, of errors that it also raises.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    log, handler = logging.getLogger("vidjax"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    show_warning = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        # JAX compiles again when an entry is damaged, but would keep it and warn in every run.
        damaged = _DAMAGED_CODE.match(str(message))
        if damaged:
            cache.forget_compiled(damaged[1])
        else:
            show_warning(message, *details, **named)

    warnings.showwarning = mend_or_show
    try:
        yield
    finally:
        warnings.showwarning = show_warning
        log.removeHandler(handler)
        log.propagate = True
