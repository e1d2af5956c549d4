"""Holding a stream's windows for the model, without falling behind."""

import collections
import contextlib
import dataclasses
import threading

from vidjax.apps.watch.feed import Window, Windows
from vidjax.video.streams.stream import Stream

_LATE = 0.5  # seconds after which a window gives way to a later one
# A live pipe starts with all that was sent while the model loaded, and shows its pace only then.
_MOST_SECONDS, _MOST_BYTES = 60.0, 256 << 20
_PARTING_SECONDS = 1.0  # for which a stopped reader is waited for


class Backlog:
    """Reads windows on a thread. Those of a live stream are dropped when they are late.

    Any other stream is made to wait, and loses nothing.
    """

    def __init__(self, stream: Stream):
        self.dropped = 0  # frames
        self._stream = stream
        self._waiting: collections.deque[Window] = collections.deque()
        self._changed = threading.Condition()
        self._has_ended = False
        self._error: BaseException | None = None

    def of(self, windows: Windows) -> Windows:
        # It is a daemon, since nothing can interrupt the read of a silent pipe.
        reader = threading.Thread(target=self._read, args=[windows], daemon=True)
        reader.start()
        try:
            while (window := self._take()) is not None:
                yield window
        finally:
            self._stream.stop()
            with self._changed:
                self._waiting.clear()
                self._changed.notify_all()
            reader.join(_PARTING_SECONDS)
        if self._error is not None:
            raise self._error

    def _read(self, windows: Windows) -> None:
        try:
            with contextlib.closing(windows):
                for window in windows:
                    self._put(window)
        except BaseException as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _put(self, window: Window) -> None:
        with self._changed:
            self._waiting.append(window)
            self._changed.notify_all()
            while self._is_full() and not self._stream.stopped.is_set():
                if self._is_late(self._waiting[0]):
                    self.dropped += self._waiting.popleft().frames
                else:
                    self._changed.wait(_LATE)
                    self._stream.pace.interrupt()

    def _is_full(self) -> bool:
        if len(self._waiting) < 2:
            return False
        seconds = self._waiting[-1].time - self._waiting[0].time
        return seconds > _MOST_SECONDS or sum(one.size for one in self._waiting) > _MOST_BYTES

    def _take(self) -> Window | None:
        with self._changed:
            while not self._waiting and not self._has_ended:
                self._changed.wait(0.25)  # On Windows, Ctrl-C does not end a wait.
            if not self._waiting:
                return None
            window = self._waiting.popleft()
            while self._gives_way(window):
                self.dropped += window.frames
                later = self._waiting.popleft()
                window = dataclasses.replace(later, stills=window.stills + later.stills)
            self._changed.notify_all()
            return window

    def _is_late(self, window: Window) -> bool:
        return self._stream.pace.lateness(window.time) > _LATE

    def _gives_way(self, window: Window) -> bool:
        if window.job is None or not self._is_late(window):
            return False
        return any(later.job is not None for later in self._waiting)
