"""Moving calls to other processes once there are more of them than one interpreter can serve.

Decoding a small video holds the GIL for about a tenth of the time, so threads alone stop gaining
at a few cores. A worker is not forked, which can hang once JAX has started, and unlike those of
`multiprocessing` it does not run the user's script again.
"""

import atexit
import contextlib
import functools
import logging
import logging.handlers
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from vidjax.base import parallel

T = TypeVar("T")

CALLS_AT_ONCE = 4  # that run in this process
FIRST_CALLS = 200  # that do so too, since a worker takes half a second to start

_lock = threading.Lock()
_calls = _running_here = 0
_idle: list["_Worker"] = []


def call(function: Callable[[], T]) -> T:
    """Returns the result of a function that can be pickled, and changes nothing but caches."""
    global _calls, _running_here
    with _lock:
        _calls += 1
        stays = _running_here < CALLS_AT_ONCE or _calls <= FIRST_CALLS
        _running_here += stays
        worker = _idle.pop() if _idle and not stays else None
    if not stays:
        return _call_in(worker or _Worker(), function)
    try:
        return function()
    finally:
        with _lock:
            _running_here -= 1


def _call_in(worker: "_Worker", function: Callable[[], T]) -> T:
    with parallel.idle_cores(1):
        results = worker.ask(function)
    if worker.is_alive:
        _idle.append(worker)
    # What failed there fails here too, with its own error and traceback.
    return results[0] if results else function()


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the caller. A worker ends with its input.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows' way
        )

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, function: Callable[[], T]) -> list[T]:
        """Returns the result, or nothing if there was an error, and logs what the call logged."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((os.getcwd(), function), self._process.stdin, protocol=5)
            self._process.stdin.flush()
            results, records = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.end()
            return []
        for record in records:
            _log_once(record.name, record.levelno, record.getMessage())
        return list(results)

    def end(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._process:  # closes the pipes, and waits
            pass


@functools.lru_cache(maxsize=4096)
def _log_once(name: str, level: int, message: str) -> None:
    logging.getLogger(name).log(level, "%s", message)


@atexit.register
def end_idle() -> None:
    while _idle:
        _idle.pop().end()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    logged: queue.SimpleQueue[Any] = queue.SimpleQueue()
    logging.getLogger("vidjax").addHandler(logging.handlers.QueueHandler(logged))
    # The other cores have their own workers.
    with parallel.idle_cores(sys.maxsize), contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            folder, function = pickle.load(sys.stdin.buffer)
            results = []
            with contextlib.suppress(Exception):
                os.chdir(folder)
                results.append(function())
            records = [logged.get() for _ in range(logged.qsize())]
            pickle.dump((results, records), replies, protocol=5)
            replies.flush()


if __name__ == "__main__":
    _serve()
