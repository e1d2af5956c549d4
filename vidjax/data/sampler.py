"""Which frames of a video a model sees, and which part of them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import UnreadableFileError
from vidjax.data.examples import Example
from vidjax.video import Clip, container, decode, read_video, sample


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Takes `num_frames` spread over the clip, or at a `stride` if that is not 0."""

    num_frames: int
    stride: int = 0
    duration: float = 0  # seconds at the start to which the clip is cut, if not 0
    offset: float | None = None  # this and `crop` are as in `read_video`
    crop: float = 0.5

    @classmethod
    def of(cls, settings: Mapping[str, Any] | ConfigDict) -> "Sampler":
        """Returns the sampler of a config's `data`, or of a run's preprocessing."""
        return cls(settings["num_frames"], settings["stride"], settings.get("duration", 0))

    @property
    def settings(self) -> dict[str, Any]:
        return {"num_frames": self.num_frames, "stride": self.stride, "duration": self.duration}

    def views(self, clips: int, crops: int) -> list["Sampler"]:
        """Returns samplers for so many places in time, each at so many along the longer side."""
        offsets = [(n + 0.5) / clips for n in range(clips)] if clips > 1 else [self.offset]
        places = np.linspace(0, 1, crops).tolist() if crops > 1 else [self.crop]
        return [dataclasses.replace(self, offset=o, crop=p) for o in offsets for p in places]

    def read(self, path: str | Path, size: int, thorough: bool = False) -> Clip:
        return read_video(
            path,
            self.num_frames,
            size,
            stride=self.stride or None,
            duration=self.duration or None,
            offset=self.offset,
            crop=self.crop,
            thorough=thorough,
        )

    def read_example(self, example: Example, size: int) -> Clip:
        """Reads an example, and raises unless its file is still the one that its digest names."""
        clip = self.read(example.path, size)
        if cache.file_digest(example.path) != example.digest:
            raise UnreadableFileError(example.path, "has changed since it was listed")
        return clip

    def span(self, path: str | Path) -> float:
        """Returns the seconds that `num_frames` cover at the pace at which a video is sampled."""
        times = container.scan(Path(path)).shown_times
        chosen = sample.choose(times, self.num_frames, self.stride or None, self.duration or None)
        if len(chosen) == 1:
            return 0
        return float(np.diff(times[chosen]).mean() * self.num_frames)

    @property
    def key(self) -> tuple[Any, ...]:
        view = [] if (self.offset, self.crop) == (None, 0.5) else [(self.offset, self.crop)]
        return decode.VERSION, self.num_frames, self.stride, *filter(None, [self.duration]), *view
