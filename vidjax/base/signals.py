"""Stopping on Ctrl-C and SIGTERM. Only the command line installs handlers.

Raising from a handler is not enough. Python drops an exception that is raised in a callback of
the garbage collector (JAX has one), imports swallow it, and no handler runs during a long call
into XLA. So a thread repeats the request, and ends the process if it is not followed.
"""

import _thread
import contextlib
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from vidjax.base.errors import Interrupted

GRACE_SECONDS = 2.0  # for unwinding, outside a `deferred` block
_STOPS = (signal.SIGINT, signal.SIGTERM)
# Nothing else uses SIGURG, and it is ignored by default. Windows lacks it, but there no other
# process can send SIGTERM.
_REMINDER = getattr(signal, "SIGURG", signal.SIGTERM)
_REMINDER_SECONDS = 0.05


class Stop:
    """Whether a stop has been asked for."""

    def __init__(self) -> None:
        self.signal: int | None = None


@contextlib.contextmanager
def deferred() -> Iterator[Stop]:
    """Lets the block finish or save its work before the command stops.

        with signals.deferred() as stop:
            for batch in batches:
                ...
                if stop.signal:
                    save()
                    break

    Leaving the block raises `Interrupted` if a stop was asked for. A second Ctrl-C ends the process
    at once. When vidjax is used as a library this does nothing, and `stop.signal` stays None.
    """
    handlers = _current
    if handlers is None or threading.current_thread() is not threading.main_thread():
        yield Stop()
        return
    handlers.install()
    handlers.deferrals += 1
    try:
        yield handlers
    finally:
        handlers.deferrals -= 1
    if handlers.signal and not handlers.deferrals and not _is_unwinding():
        raise Interrupted(handlers.signal)


class Handlers(Stop):
    """The command line's signal handlers, and the thread that sees that they are obeyed."""

    def __init__(self) -> None:
        super().__init__()
        self.deferrals = 0
        self.is_finished = False  # Once the command has ended, nothing is raised.
        self._earlier = {number: signal.getsignal(number) for number in (*_STOPS, _REMINDER)}
        self._earlier_hook = sys.unraisablehook
        # Python writes each signal's number here at once, even if the main thread is busy.
        self._wakeups, self._waker = socket.socketpair()  # Windows takes no pipe for that.
        self._waker.setblocking(False)
        self._earlier_waker = signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        global _current
        _current = self
        sys.unraisablehook = self._hide_dropped_stop
        self._watcher.start()
        self.install()

    def install(self) -> None:
        for number in self._earlier:
            signal.signal(number, self._handle)

    def remove(self) -> None:
        global _current
        _current = None
        signal.set_wakeup_fd(self._earlier_waker)
        self._waker.close()
        self._watcher.join()
        self._wakeups.close()
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        sys.unraisablehook = self._earlier_hook

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number in _STOPS:
            self.signal = self.signal or number
        if not self.signal or self.deferrals or self.is_finished:
            return
        if not _is_unwinding() and not _is_loading_extension(frame):
            raise Interrupted(self.signal)

    def _hide_dropped_stop(self, dropped: Any) -> None:
        if not isinstance(dropped.exc_value, KeyboardInterrupt):
            self._earlier_hook(dropped)

    def _watch(self) -> None:
        while not self.signal:
            numbers = self._wakeups.recv(1)
            if not numbers:
                return
            if numbers[0] in _STOPS and signal.getsignal(numbers[0]) == self._handle:
                self.signal = self.signal or numbers[0]
        self._enforce(self.signal)

    def _enforce(self, number: int) -> None:
        asked_at = last_deferred_at = time.monotonic()
        has_explained = False
        while True:
            is_ready = select.select([self._wakeups], [], [], _REMINDER_SECONDS)[0]
            numbers = self._wakeups.recv(64) if is_ready else None
            if numbers == b"":
                return
            now = time.monotonic()
            # Tools such as `timeout` send one request twice, which is no second Ctrl-C.
            is_repeated = numbers and signal.SIGINT in numbers and now - asked_at > 1
            if self.deferrals:
                last_deferred_at = now
            if is_repeated or now - last_deferred_at > GRACE_SECONDS:
                _say("" if self.is_finished else "\nStopped.\n")
                os._exit(128 + number)
            if self.deferrals and not has_explained and now - asked_at > GRACE_SECONDS:
                _say("\nSaving the work so far. Press Ctrl-C again to stop at once.\n")
                has_explained = True
            if not is_ready and not self.deferrals and not self.is_finished:
                _remind_main_thread()


_current: Handlers | None = None


def _remind_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, _REMINDER)
    else:  # This runs the handler too, but ends no wait in a system call.
        _thread.interrupt_main(_REMINDER)


def _is_unwinding() -> bool:
    """Returns whether the main thread is already cleaning up after a stop."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _is_loading_extension(frame: FrameType | None) -> bool:
    """An extension module that is interrupted while it loads may print a traceback or abort."""
    callers = traceback.walk_stack(frame) if frame else ()
    return any(caller.f_code.co_qualname.startswith("ExtensionFileLoader") for caller, _ in callers)


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, text.encode())
