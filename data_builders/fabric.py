"""Simulated swatches of woven fabric, dropped on a ball or let go as a curtain."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import cache
from vidjax.base.errors import check_number
from vidjax.cloth import drawn
from vidjax.cloth.fabric import clips, materials, measured, studio, takes
from vidjax.data import survey
from vidjax.data.examples import Example, Listing
from vidjax.video import write_video


class Builder(drawn.DrawnBuilder):
    name = "fabric"
    quantity: ClassVar[Mapping[str, Any]] = {
        "name": "bending length",
        "unit": "sides",
        "low": materials.SOFTEST,
        "high": materials.STIFFEST,
    }
    settings: ClassVar[Mapping[str, Any]] = {
        "mesh": 25,
        "size": 128,
        "cameras": 6,
        "train_videos": 57_600,
        "validation_videos": 960,
        "test_videos": 960,
        "calibration_path": "",
    }

    @classmethod
    def simulator(cls, data: ConfigDict) -> studio.Studio:
        return studio.Studio(data.mesh, data.size)

    @classmethod
    def folder_name(cls, data: ConfigDict) -> str:
        return f"fabric-{cache.key(studio.VERSION, data.mesh, data.size, data.cameras)}"

    @classmethod
    def draw(cls, data: ConfigDict, split: str, number: int) -> takes.Take:
        return takes.draw(data.seed, split, number, views=data.cameras)

    @classmethod
    def example(cls, take: takes.Take) -> Example:
        # A swatch's creases are its own, so their seed names the views that show it.
        return _example(take.material.bending_length, group=f"swatch {take.setup.creases}")

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        check_number("data.cameras", data.cameras, 1, 100, whole=True)
        if data.calibration_path:
            measured.read(Path(data.calibration_path))  # A mistake must not wait for training.
        return super().list_examples(data)

    @classmethod
    def calibration_examples(cls, data: ConfigDict) -> list[Example]:
        """Cuts the videos in `data.calibration_path` as the model reads them."""
        if not data.calibration_path:
            return []
        examples = []
        for video in measured.read(Path(data.calibration_path)):
            key = cache.key(cache.file_digest(video.path), video.size, video.release)
            path = cls.folder(data) / f"{key}.mp4"
            if not path.exists():
                write_video(path, clips.read(video.path, video.size, video.release), 1, 0)
            example = _example(video.bending_length, id=key, path=str(path), group=video.scene)
            examples.append(survey.with_digest(example))
        return examples


def _example(bending_length: float, **fields: Any) -> Example:
    label = drawn.band(bending_length, materials.SOFTEST, materials.STIFFEST)
    return Example(label=label, value=bending_length, **fields)
