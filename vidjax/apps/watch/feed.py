"""Cutting a stream into windows, and holding them for the model without falling behind."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
from collections.abc import Generator, Iterator

import numpy as np

from vidjax.apps.watch.clips import Camera, Still
from vidjax.evaluation.timelines import tuning, windows
from vidjax.features import windows as sliding
from vidjax.features.extractor import Job
from vidjax.runs.run import Run
from vidjax.video.footage import Frame
from vidjax.video.streams.stream import Stream

STEP = 1.0  # seconds from one label to the next, by default

_LATE = 0.5  # seconds after which a window gives way to a later one
_READER_IS_LATE = 2.0  # seconds by which decoding itself may fall behind
# A live pipe starts with all that was sent while the model loaded, and shows its pace only then.
_MOST_SECONDS, _MOST_BYTES = 60.0, 256 << 20
_PARTING_SECONDS = 1.0  # for which a stopped reader is waited for


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where the windows lie, in seconds."""

    step: float
    window: float  # 0 for a run of stills
    count: int  # of frames in a window

    @classmethod
    def of(cls, run: Run, period: float, step: float | None, window: float | None) -> "Layout":
        """A setting that is None is chosen from the run, whose window is that of `annotate`."""
        span = windows.trained_span(run, period)
        window = window or tuning.default_window(run, span)
        count = windows.frames_in_window(run, window, span) if window else 1
        # Windows share one grid of frames, so a finer step would give the same window again.
        return cls(max(step or STEP, window / count), window, count)


@dataclasses.dataclass(frozen=True)
class Window:
    """The next window, with what else the stream has brought since the one before."""

    part: int  # of the stream: each break starts another
    time: float  # at its end
    job: Job | None  # None for what is left before a break or the end
    frames: int
    stills: list[Still]

    @property
    def size(self) -> int:
        pictures = 0 if self.job is None else self.job.frames.nbytes
        return pictures + sum(len(still.jpeg) for still in self.stills)


Windows = Generator[Window, None, None]


def cut(stream: Stream, run: Run, layout: Layout, with_stills: bool) -> Windows:
    """Yields each window as soon as its last frame is there. None reaches across a break."""
    camera, count = Camera(), 0

    def seen(frames: Iterator[Frame | None]) -> Iterator[Frame]:
        nonlocal count
        for frame in frames:
            if frame is None or stream.stopped.is_set():
                return
            count += 1
            if with_stills:
                camera.film(frame)
            yield frame

    with contextlib.closing(stream.frames()) as frames:
        for part, first in enumerate(filter(None, frames)):
            time = first.start
            grid = sliding.every(layout.step, layout.window, layout.count)
            moments = map(functools.partial(np.add, first.start), grid)
            unbroken = seen(itertools.chain([first], frames))
            for job in sliding.jobs(unbroken, moments, run.sampler, run.spec.input_size):
                time = float(job.tag[-1]) + layout.window / layout.count / 2
                if stream.pace.lateness(time) > _READER_IS_LATE:
                    stream.catch_up()
                yield Window(part, time, job, count, camera.take())
                count = 0
            if stream.stopped.is_set():
                return
            yield Window(part, time, None, count, camera.take())
            count = 0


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
                if self._stream.pace.is_live:
                    self.dropped += self._waiting.popleft().frames
                else:
                    self._changed.wait()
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

    def _gives_way(self, window: Window) -> bool:
        if window.job is None or self._stream.pace.lateness(window.time) < _LATE:
            return False
        return any(later.job is not None for later in self._waiting)
