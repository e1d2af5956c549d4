"""Running a command: its result on standard output, and all else on standard error."""

import contextlib
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import NoReturn

from vidjax.base import plugins
from vidjax.base.errors import Interrupted, UserError
from vidjax.cli import commands, flags


def main(argv: Sequence[str] | None = None) -> int:
    args = flags.parse(argv)
    try:
        with _logging(), _stoppable(), _reserved_stdout():
            if args.command != "sweep":  # A plugin may start JAX, and so take the trials' GPUs.
                plugins.load_from_environment()
            result: commands.Result = getattr(commands, args.command)(args)
    except UserError as error:
        return _fail(error)
    except OSError as error:  # A full disk, a missing permission and the like.
        return _fail(
            f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error
        )
    except KeyboardInterrupt as stop:
        resumes = args.command in ("train", "sweep")
        print("\nStopped." + " The same command goes on from here." * resumes, file=sys.stderr)
        return 128 + (stop.signal if isinstance(stop, Interrupted) else signal.SIGINT)
    text = json.dumps(result.document, indent=2) if args.json else result.text
    if text:
        # File names need not be valid in the terminal's encoding.
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return max(map(_fail, result.failures), default=0)


def _fail(message: object) -> int:
    print(f"vidjax: {message}", file=sys.stderr)
    return 1


@contextlib.contextmanager
def _reserved_stdout() -> Iterator[None]:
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
def _logging() -> Iterator[None]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    for name in ("absl", "asyncio"):  # Orbax logs tracebacks there, of errors that it also raises.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    log, handler = logging.getLogger("vidjax"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """Makes SIGTERM unwind as Ctrl-C does."""

    def stop(number: int, _: object) -> NoReturn:
        raise Interrupted(number)

    def stop_with_input() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    previous = signal.signal(signal.SIGTERM, stop)
    # A sweep holds its trials' input open, so that none outlives it, even if it is killed.
    if os.environ.pop("VIDJAX_STOP_WITH_INPUT", None):
        threading.Thread(target=stop_with_input, daemon=True).start()
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
