"""Cutting a stream into windows, each of which lies within one shot."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vidjax.apps.watch.clips import Camera, Still
from vidjax.evaluation.timelines import tuning, windows
from vidjax.features import windows as sliding
from vidjax.features.extractor import Job
from vidjax.runs.run import Run
from vidjax.video.footage import Frame
from vidjax.video.resize import Square
from vidjax.video.streams.cuts import Cuts
from vidjax.video.streams.stream import Stream

STEP = 1.0  # seconds from one label to the next, by default

_WORTH_A_LABEL = 0.25  # of a step, that is left over before a cut
_READER_IS_LATE = 2.0  # seconds by which decoding itself may fall behind
_ROUNDING = 1e-6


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

    @property
    def interval(self) -> float:
        """Returns the seconds for which each frame of a window stands."""
        return self.window / self.count


class Span(NamedTuple):
    """Where a window lies. It is shorter than the others while its shot is."""

    start: float
    end: float
    shot_start: float


@dataclasses.dataclass(frozen=True)
class Window:
    """The next window, with what else the stream has brought since the one before."""

    part: int  # of the stream: each break starts another
    time: float  # at its end
    job: Job[Span] | None  # None for what is left before a break or the end
    frames: int
    stills: list[Still]

    @property
    def size(self) -> int:
        pictures = 0 if self.job is None else self.job.frames.nbytes
        return pictures + sum(len(still.jpeg) for still in self.stills)


Windows = Generator[Window, None, None]


class _Sample(NamedTuple):
    moment: float  # on the grid
    number: int  # of the frame that was on screen then
    time: float  # of that frame
    picture: Square


def cut(stream: Stream, run: Run, layout: Layout, with_stills: bool) -> Windows:
    """Yields each window as soon as its last frame is there. None reaches across a break."""
    camera, count = Camera(), 0

    def until_a_break(frames: Iterator[Frame | None]) -> Iterator[Frame]:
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
            unbroken = until_a_break(itertools.chain([first], frames))
            for job in _jobs(_samples(unbroken, first.start, run, layout), first.start, layout):
                time = job.tag.end
                if stream.pace.lateness(time) > _READER_IS_LATE:
                    stream.catch_up()
                yield Window(part, time, job, count, camera.take())
                count = 0
            if stream.stopped.is_set():
                return
            yield Window(part, time, None, count, camera.take())
            count = 0


def _samples(frames: Iterable[Frame], start: float, run: Run, layout: Layout) -> Iterator[_Sample]:
    """Yields the frames on one even grid, from which all windows take theirs."""
    time = start

    def noted() -> Iterator[Frame]:
        nonlocal time
        for frame in frames:
            time = frame.start
            yield frame

    grid = sliding.every(layout.interval or layout.step, layout.interval, 1)
    moments = (start + own for own in grid)
    for one in sliding.jobs(noted(), moments, run.sampler, run.spec.input_size):
        (number,) = one.frame_numbers or ()
        yield _Sample(float(one.tag[0]), number, time, one.frames[0])


def _jobs(samples: Iterable[_Sample], start: float, layout: Layout) -> Iterator[Job[Span]]:
    """Yields a window at each step of a shot, and one for what is left at the cut that ends it."""
    step, half = layout.step, layout.interval / 2
    fewest = min(layout.count, windows.FEWEST_FRAMES)
    # Between frames that are far apart, any motion would pass for a cut.
    cuts = Cuts() if 0 < layout.interval * windows.FEWEST_FRAMES <= step + _ROUNDING else None
    recent: collections.deque[_Sample] = collections.deque(maxlen=layout.count)
    shot_start = labelled_until = start
    due = start + min(step, layout.window)

    def job(end: float) -> Job[Span]:
        _, numbers, times, pictures = zip(*recent, strict=True)
        span = Span(recent[0].moment - half, end, shot_start)
        return Job(span, np.stack(pictures), np.subtract(times, times[0]), frame_numbers=numbers)

    for sample in samples:
        is_new = not recent or sample.number != recent[-1].number
        if cuts is not None and is_new and cuts.starts_a_shot(sample.picture):
            last_seen = recent[-1].moment  # The cut lies somewhere after it.
            if last_seen - labelled_until >= _WORTH_A_LABEL * step:
                yield job(last_seen)
            recent.clear()
            shot_start = labelled_until = sample.moment - half
            due = shot_start + min(step, layout.window)
        recent.append(sample)
        end = sample.moment + half
        if end >= due - half - _ROUNDING and len(recent) >= fewest:
            yield job(end)
            labelled_until = end
            # A first window that was long in coming must not hurry those after it.
            due = (due if end <= due + half + _ROUNDING else end) + step
