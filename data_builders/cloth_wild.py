"""Simulated cloth whose every video has its own scene, camera, look and recording."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import UserError
from vidjax.cloth import film
from vidjax.cloth.wild import shoot, takes
from vidjax.data import folds
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Example, Listing

STIFFNESS = {"name": "stiffness", "unit": "m²/s²", "low": takes.SOFTEST, "high": takes.STIFFEST}
MAX_VIDEOS = 1_000_000


class Builder(VideoBuilder):
    name = "cloth_wild"
    discover = staticmethod(VideoBuilder.any_layout)
    settings: ClassVar[Mapping[str, Any]] = {
        "mesh": 16,
        "size": 128,
        "train_videos": 48_000,
        "validation_videos": 1000,
        "test_videos": 1000,
    }

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        if data.path or data.classes or data.folds or folds.rotates_test(data):
            raise UserError(
                "cloth_wild simulates its own videos and splits, so it takes no data.path, "
                "data.classes or folds."
            )
        examples = [
            Example(
                path.name,
                str(path),
                take.label,
                split=split,
                parameters=_numbers(take),
                value=take.stiffness,
            )
            for split in takes.RESERVED
            for take, path in _videos(data, split).items()
        ]
        return Listing(
            examples, takes.CLASSES, task="number", task_settings=STIFFNESS, generated=True
        )

    @classmethod
    def create_files(cls, data: ConfigDict) -> None:
        for split in takes.RESERVED:
            _create(data, split)

    @classmethod
    def create_test_files(cls, data: ConfigDict) -> None:
        _create(data, "test")


def _create(data: ConfigDict, split: str) -> None:
    one, videos = _shoot(data), _videos(data, split)
    film.produce(one.batches(list(videos)), videos, one.simulate, one.write)


def _shoot(data: ConfigDict) -> shoot.Shoot:
    return shoot.Shoot(data.mesh, data.size, data.duration)


def _videos(data: ConfigDict, split: str) -> dict[takes.Take, Path]:
    count = data[f"{split}_videos"]
    if not len(takes.CLASSES) <= count <= MAX_VIDEOS:
        raise UserError(
            f"data.{split}_videos must be from {len(takes.CLASSES)} to {MAX_VIDEOS:,}, not {count}."
        )
    key = cache.key(shoot.VERSION, dataclasses.asdict(_shoot(data)))
    folder = cache.root() / "cloth" / f"wild-{key}"
    drawn = (takes.draw(data.seed, split, number) for number in range(count))
    return {take: folder / f"{take.name}-{take.scene}.mp4" for take in drawn}


def _numbers(take: takes.Take) -> dict[str, float]:
    fields = vars(take) | take.solver._asdict()
    return {name: float(value) for name, value in fields.items() if isinstance(value, int | float)}
