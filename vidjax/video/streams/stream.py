"""A stream of frames, and the two kinds that need no connection: a file, and a program's frames."""

import abc
import contextlib
import functools
import threading
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vidjax.base.errors import UserError, check_number
from vidjax.video import picture
from vidjax.video.container import FALLBACK_RATE
from vidjax.video.footage import Convert, Footage, Frame
from vidjax.video.resize import CENTRE, Framing, Picture
from vidjax.video.streams.timing import Clock, Pace

Frames = Generator[Frame | None, None, None]  # None stands for a break

_LARGEST_STAMP = 1e15


class Stream(abc.ABC):
    """One thread reads `frames`. Any may call `stop`."""

    def __init__(self, name: str, is_live: bool | None, period: float = 1 / FALLBACK_RATE):
        self.name = name
        self.pace = Pace(is_live)
        self.period = period  # the seconds of a frame, as far as is known before the first one
        self.skipped = 0  # frames that were never decoded
        self.stopped = threading.Event()

    @abc.abstractmethod
    def frames(self) -> Frames:
        """Yields each frame as soon as it is there. Between breaks, they cover all the time."""

    def catch_up(self) -> None:  # noqa: B027
        """Passes over the frames that are waiting to be read, if the source allows that."""

    def stop(self) -> None:
        self.stopped.set()


class Recording(Stream):
    """A file, which is read just as `annotate` reads it."""

    def __init__(self, path: Path):
        self._footage = Footage(path)
        super().__init__(str(path), is_live=False, period=self._footage.period)

    def frames(self) -> Frames:
        yield from self._footage.frames()


class Arrival(NamedTuple):
    stamp: float | None  # in seconds, on the source's own clock
    waited: float  # the seconds for which the source was waited for, since the frame before
    rgb: Convert
    has_new_clock: bool = False


class Arriving(Stream):
    """A stream whose later frames are unknown, and whose stamps may be anything."""

    @abc.abstractmethod
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        """Yields frames, and None for a break. `period` must be set before the first frame."""

    def frames(self) -> Frames:
        clock, shown = None, None
        with contextlib.closing(self.arrivals()) as arrivals:
            for arrival in arrivals:
                if arrival is None:
                    shown = None
                    yield None
                    continue
                clock = clock or Clock(self.period)
                if arrival.has_new_clock:
                    clock.restart()
                start = clock.place(arrival.stamp, arrival.waited)
                self.pace.note(start, arrival.waited, clock.period)
                if shown is not None and start - shown.start > clock.longest_hold:
                    yield None
                elif shown is not None and start - shown.end > clock.period / 2:
                    yield Frame(shown.end, start, shown.rgb)  # It stayed on screen.
                shown = Frame(start, start + clock.period, arrival.rgb)
                yield shown


class Given(Arriving):
    """A program's frames: pictures at `fps`, or without that, pairs of seconds and a picture."""

    def __init__(self, items: Iterable[Any], fps: float | None, is_live: bool):
        super().__init__("the frames", is_live, 1 / (fps or FALLBACK_RATE))
        self._items, self._fps = items, fps

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        asked_at = time.monotonic()
        for number, item in enumerate(self._items):
            waited = time.monotonic() - asked_at if self.pace.is_live else 0
            stamp, pixels = (number / self._fps, item) if self._fps else _timed(item)
            yield Arrival(stamp, waited, functools.partial(_converted, _checked(pixels)))
            asked_at = time.monotonic()


def _timed(item: Any) -> tuple[float, Any]:
    if not isinstance(item, tuple | list) or len(item) != 2 or item[0] is None:
        raise UserError("Give the frames' rate as fps=, or give pairs of seconds and a frame.")
    check_number("A frame's time", item[0], -_LARGEST_STAMP, _LARGEST_STAMP)
    return float(item[0]), item[1]


def _checked(pixels: Any) -> Picture:
    if isinstance(pixels, tuple):
        raise UserError("Frames that come with their times need no fps=.")
    array = np.asarray(pixels)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise UserError(
            "A frame must be uint8 RGB of shape [height, width, 3], "
            f"not {array.dtype} of shape {list(array.shape)}."
        )
    return array


def _converted(pixels: Picture, size: int | None = None, framing: Framing = CENTRE) -> Picture:
    return pixels if size is None else picture.resized(pixels, size, framing)
