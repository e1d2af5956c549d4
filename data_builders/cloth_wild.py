"""Simulated cloth whose every video has its own scene, camera, look and recording."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.cloth import drawn
from vidjax.cloth.wild import shoot, takes
from vidjax.data.examples import Example


class Builder(drawn.DrawnBuilder):
    name = "cloth_wild"
    quantity: ClassVar[Mapping[str, Any]] = {
        "name": "stiffness",
        "unit": "m²/s²",
        "low": takes.SOFTEST,
        "high": takes.STIFFEST,
    }
    settings: ClassVar[Mapping[str, Any]] = {
        "mesh": 16,
        "size": 128,
        "train_videos": 48_000,
        "validation_videos": 1000,
        "test_videos": 1000,
    }

    @classmethod
    def simulator(cls, data: ConfigDict) -> shoot.Shoot:
        return shoot.Shoot(data.mesh, data.size, data.duration)

    @classmethod
    def folder_name(cls, data: ConfigDict) -> str:
        return f"wild-{cache.key(shoot.VERSION, dataclasses.asdict(cls.simulator(data)))}"

    @classmethod
    def draw(cls, data: ConfigDict, split: str, number: int) -> takes.Take:
        return takes.draw(data.seed, split, number)

    @classmethod
    def example(cls, take: takes.Take) -> Example:
        fields = vars(take) | take.solver._asdict()
        numbers = {name: float(x) for name, x in fields.items() if isinstance(x, int | float)}
        return Example(label=take.label, parameters=numbers, value=take.stiffness)
