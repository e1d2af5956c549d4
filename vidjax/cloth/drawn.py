"""The base of the builders whose videos are all drawn from the seed, and then simulated."""

import abc
import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import UserError
from vidjax.cloth.paper import grid
from vidjax.cloth.simulator import Simulator
from vidjax.data import folds
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import SPLITS, Example, Listing

CLASSES = tuple(grid.CLASSES.values())
MAX_VIDEOS = 1_000_000


def band(value: float, low: float, high: float) -> str:
    """Returns the class of a number, where the classes are equal bands of its logarithm."""
    place = math.floor(len(CLASSES) * math.log(value / low, high / low))
    return CLASSES[min(max(place, 0), len(CLASSES) - 1)]


class DrawnBuilder(VideoBuilder):
    """Its settings include `train_videos`, `validation_videos` and `test_videos`."""

    quantity: ClassVar[Mapping[str, Any]]  # its name, its unit, and its range from low to high
    discover = staticmethod(VideoBuilder.any_layout)

    @classmethod
    @abc.abstractmethod
    def simulator(cls, data: ConfigDict) -> Simulator: ...

    @classmethod
    @abc.abstractmethod
    def folder_name(cls, data: ConfigDict) -> str:
        """Returns a name that changes whenever the same take would give another video."""

    @classmethod
    @abc.abstractmethod
    def draw(cls, data: ConfigDict, split: str, number: int) -> Any:
        """Returns a take, which has a `name` and a `scene`."""

    @classmethod
    @abc.abstractmethod
    def example(cls, take: Any) -> Example:
        """Returns the take's target, with its group and its parameters if it has any."""

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        if data.path or data.classes or data.folds or folds.rotates_test(data):
            raise UserError(
                f"{cls.name} simulates its own videos and splits, so it takes no data.path, "
                "data.classes or folds."
            )
        examples = [
            dataclasses.replace(cls.example(take), id=path.name, path=str(path), split=split)
            for split in SPLITS
            for take, path in cls.videos(data, split).items()
        ]
        settings = dict(cls.quantity)
        return Listing(examples, CLASSES, task="number", task_settings=settings, generated=True)

    @classmethod
    def create_files(cls, data: ConfigDict) -> None:
        for split in SPLITS:
            cls.simulator(data).produce(cls.videos(data, split))

    @classmethod
    def create_test_files(cls, data: ConfigDict) -> None:
        cls.simulator(data).produce(cls.videos(data, "test"))

    @classmethod
    def folder(cls, data: ConfigDict) -> Path:
        return cache.root() / "cloth" / cls.folder_name(data)

    @classmethod
    def videos(cls, data: ConfigDict, split: str) -> dict[Any, Path]:
        count = data[f"{split}_videos"]
        if not len(CLASSES) <= count <= MAX_VIDEOS:
            raise UserError(
                f"data.{split}_videos must be from {len(CLASSES)} to {MAX_VIDEOS:,}, not {count}."
            )
        folder, drawn = cls.folder(data), (cls.draw(data, split, n) for n in range(count))
        return {take: folder / f"{take.name}-{take.scene}.mp4" for take in drawn}
