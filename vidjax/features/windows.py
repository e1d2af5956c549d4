"""Windows over a stream of frames, whose number need not be known."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float, UInt8

from vidjax.data.sampler import Sampler
from vidjax.features.extractor import Job
from vidjax.video.footage import Frame

Moments = Float[np.ndarray, " frames"]  # the seconds at which a window looks, in order

_ROUNDING = 1e-6


@dataclasses.dataclass
class _Window:
    moments: Moments
    numbers: list[int] = dataclasses.field(default_factory=list)
    times: list[float] = dataclasses.field(default_factory=list)
    pictures: list[UInt8[np.ndarray, "size size 3"]] = dataclasses.field(default_factory=list)

    @property
    def is_full(self) -> bool:
        return len(self.numbers) == len(self.moments)

    def wants(self, frame: Frame) -> bool:
        return not self.is_full and self.moments[len(self.numbers)] < frame.end - _ROUNDING

    def as_job(self) -> Job[Moments]:
        times = np.array(self.times) - self.times[0]
        return Job(self.moments, np.stack(self.pictures), times, frame_numbers=self.numbers)


def jobs(
    frames: Iterable[Frame], windows: Iterable[Moments], sampler: Sampler, size: int
) -> Iterator[Job[Moments]]:
    """Yields the frames on screen at each window's moments, until frames or windows run out.

    Windows come in the order of their first moments. Only those that have begun are held, and
    only the frames that they take are converted.
    """
    upcoming = map(_Window, windows)
    following = next(upcoming, None)
    begun: collections.deque[_Window] = collections.deque()
    for number, frame in enumerate(frames):
        while following is not None and following.wants(frame):
            begun.append(following)
            following = next(upcoming, None)
        picture = None
        for window in begun:
            while window.wants(frame):
                if picture is None:
                    picture = sampler.convert(frame, size)
                window.numbers.append(number)
                window.times.append(frame.start)
                window.pictures.append(picture)
        while begun and begun[0].is_full:
            yield begun.popleft().as_job()
        if following is None and not begun:
            return


def every(step: float, span: float, num_frames: int) -> Iterator[Moments]:
    """Yields windows of `span` seconds for ever, about `step` apart; for a span of 0, stills.

    All take their moments from one even grid, and so share their frames.
    """
    for number in itertools.count():
        if not span:
            yield np.array([number * step])
            continue
        interval = span / num_frames
        first = round(number * step / interval)
        yield (first + np.arange(num_frames) + 0.5) * interval
