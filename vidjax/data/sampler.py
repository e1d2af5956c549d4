"""Which frames of a video a model sees, and which part of them."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from vidjax.base import workers
from vidjax.base.errors import UnreadableFileError, UserError, check_number
from vidjax.data.examples import Example
from vidjax.data.recordings import recording
from vidjax.video import Clip, Encoded, decode, indexing, picture, read_video, sample
from vidjax.video.footage import Frame
from vidjax.video.resize import Framing, Picture, Square

# Times in a table are rounded, so a stretch may end up to so many seconds after its video.
LATE_END = 1.0

FRAMINGS = ("whole", "centre")


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Takes `num_frames` spread over the clip, or at a `stride` if that is not 0."""

    num_frames: int
    stride: int = 0
    duration: float = 0  # seconds at the start to which the clip is cut, if not 0
    offset: float | None = None  # this and the rest are as in `read_video`
    crop: float = 0.5
    direct_scaling: bool = False  # for thumbnails, and older releases' runs
    whole: bool = False
    interpolation: str = "area"
    max_gap: float = 0

    @classmethod
    def of(cls, settings: Mapping[str, Any] | ConfigDict) -> "Sampler":
        """Returns the sampler of a config's `data`, or of a run's preprocessing."""
        return cls(
            settings["num_frames"],
            settings["stride"],
            settings.get("duration", 0),
            direct_scaling=settings.get("direct_scaling", False),
            whole=settings["framing"] == "whole",
            interpolation=settings.get("interpolation", "area"),
            max_gap=settings["max_gap"],
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "num_frames": self.num_frames,
            "stride": self.stride,
            "duration": self.duration,
            "max_gap": self.max_gap,
            "direct_scaling": self.direct_scaling,
            "framing": "whole" if self.whole else "centre",
            "interpolation": self.interpolation,
        }

    @property
    def framing(self) -> Framing:
        return Framing(float(self.crop), self.whole, self.interpolation, self.direct_scaling)

    def views(self, clips: int, crops: int) -> list["Sampler"]:
        """Returns samplers for so many places in time, each at so many along the longer side."""
        offsets = [(n + 0.5) / clips for n in range(clips)] if clips > 1 else [self.offset]
        places = np.linspace(0, 1, crops).tolist() if crops > 1 else [self.crop]
        return [dataclasses.replace(self, offset=o, crop=p) for o in offsets for p in places]

    def read(
        self,
        source: str | Path | Encoded,
        size: int,
        *,
        start: float = 0.0,
        end: float | None = None,
        thorough: decode.Thorough = False,
    ) -> Clip:
        """Samples a stretch of a file. The clip's times count from the stretch's first frame."""
        read = functools.partial(
            read_video,
            source,
            self.num_frames,
            size,
            start=start,
            end=end,
            stride=self.stride or None,
            duration=self.duration or None,
            max_gap=self.max_gap or None,
            offset=self.offset,
            thorough=thorough,
            **dataclasses.asdict(self.framing),
        )
        # The stretches of a recording share its index, and may share a decoder.
        clip = read() if start or end is not None else workers.call(read)
        if end is not None and clip.duration and end > clip.duration + LATE_END:
            cause = f"lasts {clip.duration:.2f} s, but a stretch of it ends at {end:g} s"
            raise UnreadableFileError(str(source), cause)
        return dataclasses.replace(clip, times=np.maximum(clip.times - clip.start, 0))

    def read_example(
        self, example: Example, size: int, *, thorough: decode.Thorough = False
    ) -> Clip:
        """Samples an example, and raises unless its recording is the one its digest names."""
        source = recording(example)
        return self.read(source, size, start=example.start, end=example.end, thorough=thorough)

    def take(self, frames: UInt8[np.ndarray, "all height width 3"], fps: float, size: int) -> Clip:
        """Samples frames that are already decoded, just as `read` would their file."""
        if not isinstance(frames, np.ndarray):
            raise UserError(f"Frames must be a NumPy array, not {type(frames).__name__}.")
        if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
            raise UserError(
                "Frames must be uint8 RGB of shape [frames, height, width, 3], "
                f"not {frames.dtype} of shape {list(frames.shape)}."
            )
        check_number("fps", fps, 0)
        if not fps or fps == math.inf:
            raise UserError(f"fps must be a number of frames a second above 0, not {fps}.")
        count, height, width, _ = frames.shape
        times = np.arange(count) / float(fps)
        chosen = sample.choose(
            times,
            self.num_frames,
            self.stride or None,
            self.duration or None,
            self.offset,
            max_gap=self.max_gap,
        )
        resized = np.stack([self.resize(frames[number], size) for number in chosen])
        return Clip(resized, times[chosen], count, sample.end_time(times), (width, height))

    def resize(self, frame: Picture, size: int) -> Square:
        """Returns one upright, full-size RGB frame as a model sees it."""
        return picture.resized(frame, size, self.framing)

    def convert(self, frame: Frame, size: int) -> Square:
        """Returns a frame of `Footage` as a model sees it."""
        return frame.rgb(size, self.framing)

    def span(self, example: Example) -> float:
        """Returns the seconds that `num_frames` cover at the pace at which it is sampled."""
        if example.is_still:
            return 0
        source = recording(example)
        times = indexing.scan(source).shown_times
        stretch = decode.stretch_of(source, times - times[0], example.start, example.end)
        chosen = sample.choose(
            stretch.times,
            self.num_frames,
            self.stride or None,
            self.duration or None,
            end=stretch.end,
            max_gap=self.max_gap,
        )
        if len(chosen) == 1:
            return 0
        return float(np.diff(stretch.times[chosen]).mean() * self.num_frames)

    @property
    def key(self) -> tuple[Any, ...]:
        """Returns all that decides which pixels a model sees, for the keys of caches."""
        choice: tuple[Any, ...] = (self.num_frames, self.stride, float(self.duration), self.offset)
        if self.max_gap:
            choice += (float(self.max_gap),)
        return decode.VERSION, *choice, *dataclasses.astuple(self.framing)
