"""The time of each frame of a stream, and how the stream's time runs against the real one."""

import collections
import statistics
import time
from collections.abc import Callable

from vidjax.video.clock import SHORTEST_JUMP

_LONGEST_HOLD = 2.0  # seconds for which a frame may stay on screen, before the gap is a break
_MOST_REORDERED = 1.0  # seconds by which a stamp may go back without the clock having jumped
_LEAST_STEP = 1e-3

_STRETCH = 1.0  # seconds over which a stream's pace is judged
_REAL_TIME = 0.85  # A stretch that takes this share of its own length to arrive is not hurried.
_IDLE = 1 / 3  # A reader that waits for this share of the time has nothing left to read.


class Clock:
    """Gives frames times that start at 0 and never go back, without looking at later frames."""

    def __init__(self, period: float):
        self.period = period  # the usual seconds from one frame to the next
        self._steps = collections.deque([period], maxlen=9)
        self._time: float | None = None
        self._stamp: float | None = None
        self._offset = 0.0

    @property
    def longest_hold(self) -> float:
        return max(_LONGEST_HOLD, 3 * self.period)

    def restart(self) -> None:
        """Says that the next stamp has nothing to do with the last one."""
        self._stamp = None

    def place(self, stamp: float | None, waited: float) -> float:
        """Returns the next frame's time, given its stamp and the seconds that it took to come."""
        if stamp is not None and self._stamp is not None and stamp > self._stamp:
            self._steps.append(stamp - self._stamp)
            self.period = statistics.median_low(self._steps)
        if self._time is None:
            placed = 0.0
        elif stamp is not None and self._follows(stamp + self._offset - self._time, stamp):
            self._stamp, self._time = stamp, max(stamp + self._offset, self._time + _LEAST_STEP)
            return self._time
        else:  # Only the time that really passed counts.
            placed = self._time + (waited if waited > self.longest_hold else self.period)
        self._stamp, self._time, self._offset = stamp, placed, placed - (stamp or 0)
        return placed

    def _follows(self, step: float, stamp: float) -> bool:
        if self._stamp is None or stamp == self._stamp:
            return False
        return -_MOST_REORDERED < step <= max(SHORTEST_JUMP, self.longest_hold)


class Pace:
    """Finds out whether a source is live, and when each of its moments was due.

    A pipe may carry a camera, or a file as fast as it can be read. It is live once two stretches
    in a row have each taken about their own length to arrive, so one stall does not make it so.
    Stretches end only at frames that had to be waited for. A source that sends some seconds at
    once, as HLS does, then has them fall due one by one, as in a player.
    """

    def __init__(self, is_live: bool | None, now: Callable[[], float] = time.monotonic):
        self.is_live = bool(is_live)
        self._is_known = is_live is not None
        self._now = now
        self._origin: float | None = None  # the real time at which the stream's time 0 was due
        self._stretch: tuple[float, float] | None = None  # its start: in the stream, and really
        self._waited = 0.0
        self._seemed_live = False

    def note(self, moment: float, waited: float, period: float) -> None:
        """Takes note of a frame that has just come, after a wait of so many seconds."""
        now = self._now()
        if self._origin is None:
            self._origin = now - moment
        if self._stretch is None:
            self._stretch, self._waited = (moment, now), 0.0
            return
        self._waited += waited
        length, took = moment - self._stretch[0], now - self._stretch[1]
        if max(length, took) < _STRETCH or waited < period / 4:
            return
        is_drained = self._waited >= _IDLE * took
        if is_drained:
            self._origin = now - moment
        seems_live = took >= _REAL_TIME * length
        # A reader that is slow itself learns nothing of its source.
        if not self._is_known and (is_drained or not seems_live):
            if seems_live == self._seemed_live:
                self.is_live = seems_live
            self._seemed_live = seems_live
        self._stretch, self._waited = (moment, now), 0.0

    def interrupt(self) -> None:
        """Says that the reader has been held up, which is none of the source's doing."""
        self._stretch = None

    def lateness(self, moment: float) -> float:
        """Returns the seconds since a moment was due. Nothing is late unless the source is live."""
        if not self.is_live or self._origin is None:
            return 0.0
        return self._now() - self._origin - moment
