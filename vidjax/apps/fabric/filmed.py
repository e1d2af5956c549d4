"""A video as it was filmed: where its drops are, and their frames."""

import dataclasses
import math
import os
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from vidjax.apps.fabric import release, steadying
from vidjax.apps.fabric.refusals import Refusal
from vidjax.apps.fabric.release import Frames
from vidjax.base.errors import UserError
from vidjax.cloth.fabric import clips
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.runs.run import Source
from vidjax.video import Clip, read_video, sequences, source
from vidjax.video.footage import Footage

LONGEST = 300  # seconds
LEAST_RATE = 14  # frames a second
SHORTEST = 6.5  # units of time after the release
_SURVEY_RATE, _FULL_RATE = 30, 60  # frames a second that are worth converting
_MOST_PIXELS = 1024  # along a converted frame's longer side
# Sides of squares round a fall, over the fall's: the swatch stays in one, and is seen in the other.
_SWEPT, _SURROUNDINGS = 1.3, 2.4
_LEAST_SURROUNDINGS = 256  # pixels, below which cropping gains nothing


class Drop(NamedTuple):
    """A moment at which something is let go, and the square of pixels through which it falls."""

    release: float  # seconds since the video's first frame
    centre: Float[np.ndarray, " 2"]  # across and down
    side: float
    unrest: float  # the activity before it, over its own


class Filmed:
    """A file, a stretch of one, or uint8 frames with their rate. It shows a swatch of `size`."""

    def __init__(self, video: Source, fps: float | None, size: float):
        self._unit = clips.time_unit(size)
        self._video: Path | Frames
        if isinstance(video, np.ndarray):
            if fps is None:
                raise UserError("A fall is read in time, so give the frames' rate as fps=.")
            self._video, self._rate = video, fps
            self._start, self._end = 0.0, Sampler(1).take(video, fps, 1).duration
        else:
            stretch = video if isinstance(video, Example) else Example(path=os.fspath(video))
            footage = _timed_footage(Path(stretch.path))
            self._video, self._rate = footage.path, 1 / footage.period
            self._end = min(stretch.end or math.inf, footage.duration)
            self._start = min(stretch.start, self._end)
        self._check_clock()
        self._survey = self._read(self._start, self._end, _SURVEY_RATE, release.SIZE)
        self._shape = np.array(self._survey.source_size)

    def drops(self) -> list[Drop]:
        """Returns what may be drops of a swatch, the likeliest first, or raises a Refusal."""
        first = float(self._survey.times[0])
        falls = release.find(self._survey.frames, (self._survey.times - first) / self._unit)
        drops = [
            Drop(
                first + start * self._unit, self._shape * middle, max(self._shape * extent), unrest
            )
            for start, middle, extent, unrest in falls
        ]
        needed = SHORTEST * self._unit
        whole = [drop for drop in drops if drop.release + needed <= self._end]
        if not whole:
            raise Refusal(
                "short", f"It must go on for {needed:.1f} s after the swatch is let go, or longer."
            )
        return whole

    def frames(self, drop: Drop, moments: Float[np.ndarray, " frames"], pixels: int) -> Frames:
        """Returns a drop's surroundings from a steady camera, at so many seconds after the release.

        They have about `pixels` a side, if the video has as many. Its last frame lasts for ever.
        """
        surroundings = max(_SURROUNDINGS * drop.side, _LEAST_SURROUNDINGS)
        zoom = min(pixels / min(surroundings, *self._shape), _MOST_PIXELS / max(self._shape), 1)
        width, height = np.maximum(np.round(zoom * self._shape), 1).astype(int).tolist()
        times = drop.release + moments
        start, end = max(times[0] - 1 / self._rate, self._start), times[-1] + 1 / self._rate
        clip = self._read(start, min(end, self._end), _FULL_RATE, max(width, height))
        nearest = clip.frames[np.abs(clip.times - times[:, None]).argmin(axis=1)]
        unsqueezed = [cv2.resize(f, (width, height), interpolation=cv2.INTER_AREA) for f in nearest]

        def square(side: float) -> tuple[slice, slice]:
            corners = zoom * (drop.centre + np.array([[-side], [side]]) / 2)
            (left, top), (right, bottom) = np.maximum(corners.round(), 0).astype(int)
            return slice(top, bottom), slice(left, right)

        background = np.ones((height, width), bool)
        background[square(_SWEPT * drop.side)] = False
        rows, columns = square(surroundings)
        return steadying.steadied(np.stack(unsqueezed), background)[:, rows, columns]

    def _check_clock(self) -> None:
        seconds, needed = self._end - self._start, SHORTEST * self._unit
        if seconds > LONGEST:
            raise Refusal("long", f"It lasts {seconds:.0f} s, over the limit of {LONGEST} s.")
        if self._rate < LEAST_RATE:
            raise Refusal(
                "frame_rate",
                f"It has {self._rate:.3g} frames a second, and a fall needs at least {LEAST_RATE}.",
            )
        if seconds < needed:
            raise Refusal("short", f"It lasts {seconds:.2f} s, and a drop needs {needed:.1f} s.")

    def _read(self, start: float, end: float, rate: float, size: int) -> Clip:
        """Returns frames at about that rate, each squeezed into a square."""
        stride = max(round(self._rate / rate), 1)
        if isinstance(self._video, Path):
            options = {"stride": stride, "whole": True, "direct_scaling": True}
            return read_video(self._video, size=size, start=start, end=end, **options)  # type: ignore[arg-type]
        first, stop = (math.ceil(time * self._rate - 1e-3) for time in (start, end))
        sampler = Sampler(stop - first, stride, whole=True, direct_scaling=True)
        clip = sampler.take(self._video[first:stop], self._rate, size)
        return dataclasses.replace(clip, times=clip.times + first / self._rate)


def _timed_footage(path: Path) -> Footage:
    if sequences.is_still(source.checked(path)):
        raise Refusal("still", "It is a still picture, and stiffness is read from a fall.")
    footage = Footage(path)
    if footage.pictures is not None and not footage.pictures.has_clock:
        raise Refusal("frame_rate", "Nothing states its frame rate, and a fall is read in time.")
    return footage
