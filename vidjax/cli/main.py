"""Running a command: its result on standard output, and all else on standard error."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Sequence

from vidjax.base import signals
from vidjax.base.errors import Interrupted, UserError

_SIGPIPE = 13  # Windows has no name for it.


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status.

    Without `argv` this is the whole process, and the signal handlers stay until it ends.
    """
    handlers = signals.Handlers()
    try:
        try:
            handlers.start()
            return _run(argv)
        finally:
            handlers.is_finished = True
    except BaseException as error:
        # A library that is interrupted may raise an error of its own instead.
        if not (handlers.signal or isinstance(error, KeyboardInterrupt)):
            raise
        number = error.signal if isinstance(error, Interrupted) else handlers.signal
        command = next(iter(sys.argv[1:] if argv is None else argv), None)
        advice = " The same command goes on from here." if command in ("train", "sweep") else ""
        _say(f"\nStopped.{advice}")
        status = 128 + (number or signal.SIGINT)
        if argv is None:
            _end_process(status, command)
        return status
    finally:
        if argv is not None:
            handlers.remove()


def _run(argv: Sequence[str] | None) -> int:
    # Imported here, so that a Ctrl-C in the first moments already finds the handlers.
    from vidjax.base import plugins
    from vidjax.cli import commands, flags, streams

    if sys.stdout is None:
        return _fail("Standard output is closed.")
    try:
        with streams.writing_stdout():
            args = flags.parse(argv)
        _stop_with_input()
        with streams.logging_to_stderr(), streams.reserved_stdout():
            if args.command != "sweep":  # which first keeps JAX off the trials' GPUs
                plugins.load_from_environment()
            result: commands.Result = getattr(commands, args.command)(args)
        if result.lines is not None:
            streams.print_lines(result.lines)
            return 0
        if args.json:
            streams.print_json(result.document)
        else:
            streams.print_result(result.text)
    except UserError as error:
        return _fail(error)
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        streams.discard_unwritten()
        return 128 + _SIGPIPE
    except OSError as error:  # A full disk, a missing permission and the like.
        streams.discard_unwritten()
        if error.filename:
            return _fail(f"{error.filename}: {error.strerror}.")
        return _fail(error.strerror or error)
    for failure in result.failures:
        _fail(failure)
    return 1 if result.failures else 0


def _end_process(status: int, command: str | None) -> None:
    """Skips the interpreter's shutdown, which crashes if XLA is still compiling on a thread."""
    # Hosts must take leave of each other, or those that are still saving would abort.
    if command != "train" or not os.environ.get("VIDJAX_COORDINATOR"):
        os._exit(status)


def _fail(message: object) -> int:
    _say(f"vidjax: {message}")
    return 1


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def _stop_with_input() -> None:
    """A sweep holds its trials' input open, so that none outlives it, even if it is killed."""

    def wait_and_stop(pipe: int) -> None:
        os.read(pipe, 1)
        signal.raise_signal(signal.SIGTERM)

    if os.environ.pop("VIDJAX_STOP_WITH_INPUT", None):
        # On Windows, a library that so much as looks at standard input waits while it is read.
        pipe = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=wait_and_stop, args=[pipe], daemon=True).start()
