"""Mending a video's timestamps, so that its frames follow each other as they were filmed.

A gap in the stamps is either a frame that stays on screen, as in a screen recording, or a fault
of the clock. Only a gap that is implausible as a held frame is closed.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

Seconds = Float[np.ndarray, " packets"]

# A shorter gap is never a jump. This is FFmpeg's own limit for MPEG streams.
SHORTEST_JUMP = 10.0
# The longest held frame of a silent video; and of one that often holds frames.
_LONGEST_HOLD, _LONGEST_AMONG_HOLDS = 300.0, 3600.0
_MOST_REORDERED = 20  # packets between a frame's place in decoding and on screen
_LEAST_PERIOD = 5e-4  # Stamps that are closer than this were not set by a clock.


@dataclasses.dataclass(frozen=True)
class Stamps:
    """What a file says about the times of its packets, in decoding order."""

    times: Seconds
    keyframe: Bool[np.ndarray, " packets"]
    nominal_period: float
    reorder_depth: int  # how many packets may come before one that is shown earlier
    may_jump: bool  # True in the formats of broadcasts, whose clock may change at any point
    sound: Callable[[], Float[np.ndarray, " blocks"]]  # returns the stamps of the sound


@dataclasses.dataclass(frozen=True)
class Clock:
    times: Seconds
    offsets: Float[np.ndarray, " parts"]  # what was added to the stamps of each unbroken part
    skipped: float  # the seconds of all the jumps that were closed


def mend(stamps: Stamps) -> Clock:
    """Returns the packets' times on a clock that neither strays, restarts nor jumps."""
    gaps = np.diff(np.sort(stamps.times))
    gaps = gaps[gaps > _LEAST_PERIOD]
    period = float(np.median(gaps)) if len(gaps) >= 3 else stamps.nominal_period
    tolerance = max(1.0, _MOST_REORDERED * period)

    own = _spread_squashed(stamps.times, period, tolerance)
    own = _replace_strays(own, period, tolerance, stamps.reorder_depth)
    offsets = _restart_offsets(own, stamps, tolerance)
    closed = _jump_offsets(own + offsets, own, stamps, period, tolerance)
    offsets -= closed
    return Clock(own + offsets, np.unique(offsets), float(closed.max()))


def _spread_squashed(times: Seconds, period: float, tolerance: float) -> Seconds:
    """Undoes what a muxer does after a stray stamp.

    It never lets time go back, so it crowds the frames that follow just after the stray one,
    until the true clock has caught up.
    """
    times = times.copy()
    steps = np.diff(times)
    crowded = np.abs(steps) < min(period / 10, _LEAST_PERIOD)
    if not crowded.any():
        return times
    for first in np.flatnonzero(steps > tolerance) + 1:
        # Reordered frames lie a few periods off the crowd.
        near = np.abs(times[first:] - times[first]) < 6 * period
        stop = first + int(np.argmin(np.append(near, False)))
        in_crowd = np.flatnonzero(crowded[first : stop - 1])
        if len(in_crowd) < 2:
            continue
        count = int(in_crowd[-1]) + 2
        before = times[max(first - 4, 0) : first].max()
        room = times[first] - before
        never_caught_up = stop == len(times) or times[stop] < times[first]
        if room > tolerance and (never_caught_up or count * period > room / 2):
            step = min(period, room / count)
            times[first : first + count] = before + step * np.arange(1, count + 1)
    return times


def _replace_strays(times: Seconds, period: float, tolerance: float, reorder_depth: int) -> Seconds:
    """Puts a packet whose stamp is far from all its neighbours' in the gap that they leave."""
    if len(times) < 7:
        return times
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(times, 3, "reflect"), 7)
    trend = np.median(windows, axis=1)
    reach = _MOST_REORDERED if reorder_depth else 4

    def is_stray(packet: int) -> bool:
        # Next to a held frame, reordering alone puts a stamp far from the trend for a while.
        if times[packet] < trend[packet]:
            earlier = trend[packet - reach] if packet >= reach else min(times[0], trend[0])
            return bool(times[packet] < earlier - tolerance)
        if packet + reach < len(times):
            return bool(times[packet] > trend[packet + reach] + tolerance)
        return not reorder_depth and bool(times[packet] > times[-1] + tolerance)

    suspects = np.flatnonzero(np.abs(times - trend) > tolerance).tolist()
    strays = [packet for packet in suspects if is_stray(packet)]
    times = times.copy()
    times[strays] = np.nan
    for packet in strays:
        around = times[max(packet - reach, 0) : packet + reach + 1]
        around = np.sort(around[np.abs(around - trend[packet]) <= 2 * tolerance])
        if not len(around):
            times[packet] = trend[packet]
            continue
        holes = around[:-1][np.diff(around) > 1.5 * period] + period
        if len(holes):
            times[packet] = holes[np.abs(holes - trend[packet]).argmin()]
        else:
            times[packet] = around[0] - period if packet == 0 else around[-1] + period
    return times


def _restart_offsets(times: Seconds, stamps: Stamps, tolerance: float) -> Seconds:
    """Returns what to add so that recordings that were joined follow each other."""
    offsets = np.zeros(len(times))
    offset, latest = 0.0, -math.inf
    for packet, time in enumerate(times.tolist()):
        is_behind = time + offset <= latest and stamps.keyframe[packet]
        if not is_behind and time + offset < latest - tolerance:
            recent = slice(max(packet - stamps.reorder_depth - 3, 0), packet)
            is_behind = time + offset < (times[recent] + offsets[recent]).min() - tolerance
        if is_behind:
            offset = latest + stamps.nominal_period - time
        latest = max(latest, time + offset)
        offsets[packet] = offset
    return offsets


def _jump_offsets(
    times: Seconds, own: Seconds, stamps: Stamps, period: float, tolerance: float
) -> Seconds:
    """Returns what to subtract to close the jumps. `own` are the times on the file's clock."""
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order])
    closed = np.zeros(len(times))
    long_gaps = np.flatnonzero(gaps > max(SHORTEST_JUMP, tolerance))
    if not len(long_gaps):
        return closed
    often_holds = np.count_nonzero((gaps > tolerance) & (gaps <= _LONGEST_HOLD)) >= 3
    seconds_heard = np.unique(np.floor(stamps.sound()))
    for place in long_gaps:
        gap, begins = gaps[place], own[order[place]]
        heard = np.count_nonzero((seconds_heard > begins) & (seconds_heard < begins + gap))
        if heard > gap / 2:  # The sound goes on, so the time did pass.
            continue
        sound_jumps_too = np.any(seconds_heard > begins + gap - 2) and seconds_heard[0] < begins + 1
        if often_holds:
            longest_hold = _LONGEST_AMONG_HOLDS
        elif stamps.may_jump or sound_jumps_too:
            longest_hold = SHORTEST_JUMP
        else:
            longest_hold = _LONGEST_HOLD
        if gap > longest_hold:
            closed[order[place + 1 :]] += gap - period
    return closed
