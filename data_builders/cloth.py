"""The cloth paper's grid of videos, simulated; or a folder of videos named the paper's way."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import cache, storage
from vidjax.base.errors import UserError
from vidjax.cloth.paper import file_names, film, grid
from vidjax.data import folds, layouts
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Example, Listing
from vidjax.video import find_media

PROTOCOLS = ("settings", "time_step", "random")


class Builder(VideoBuilder):
    name = "cloth"
    discover = staticmethod(VideoBuilder.any_layout)
    settings: ClassVar[Mapping[str, Any]] = {
        "scene": "freefall",
        "mesh": 24,
        "size": 224,
        "steps": 960,
        "frames": 960,
        "masses": (10.0, 20.0, 30.0, 40.0),
        "protocol": "settings",
        "test_time_step": 0.02,
    }

    @classmethod
    def unused_keys(cls, data: ConfigDict, listing: Listing) -> dict[str, str]:
        unused = {}
        if data.protocol != "time_step":
            unused["data.test_time_step"] = "it counts only with data.protocol=time_step"
        if data.path:
            for key in ("mesh", "size", "steps", "frames", "masses"):
                unused[f"data.{key}"] = "it counts only for simulated videos, without data.path"
        return unused | super().unused_keys(data, listing)

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        _check_protocol(data)
        leaky = data.protocol == "random"
        if data.path:
            found = _named_videos(layouts.existing(data.path), data.scene)
            # Only the simulator's own videos come with their groups.
            generated = all(example.group for example in found.examples)
            return dataclasses.replace(found, leaky=leaky, generated=generated)
        held_out = data.test_time_step if data.protocol == "time_step" else None
        examples = [
            # Mass cancels under gravity, so videos of one solver setting can be twins.
            Example(
                id=path.name,
                path=str(path),
                label=grid.CLASSES[cloth.stiffness],
                group=f"{data.scene} {cloth.solver_setting}",
                split="test" if cloth.time_step == held_out else "",
                parameters=dataclasses.asdict(cloth),
            )
            for cloth, path in _videos(data).items()
        ]
        return Listing(examples, tuple(grid.CLASSES.values()), leaky=leaky, generated=True)

    @classmethod
    def create_files(cls, data: ConfigDict) -> None:
        if data.path:
            return
        videos, shoot = _videos(data), _film(data)
        folder = next(iter(videos.values())).parent
        examples = cls.list_examples(data).examples
        rows = [[e.id, e.label, e.group, *e.parameters.values()] for e in examples]
        storage.write_csv(
            folder / "videos.csv", [["path", "label", "group", *examples[0].parameters], *rows]
        )

        # Without wind, one simulation serves all the masses.
        moving = {
            c: c if shoot.scene().wind else dataclasses.replace(c, mass=data.masses[0])
            for c in videos
        }
        shoot.produce(videos, shoot.batches(list(dict.fromkeys(moving.values()))))
        for cloth, twin in moving.items():
            if not videos[cloth].exists():
                with storage.atomic(videos[cloth]) as scratch:
                    shutil.copyfile(videos[twin], scratch)


def _check_protocol(data: ConfigDict) -> None:
    if data.protocol not in PROTOCOLS:
        raise UserError(f"data.protocol is one of {', '.join(PROTOCOLS)}, not {data.protocol!r}.")
    if data.protocol == "time_step" and data.path:
        raise UserError("File names give no time step to hold out. Use another data.protocol.")
    if data.protocol == "time_step" and folds.rotates_test(data):
        raise UserError("data.protocol=time_step fixes the test split, so that cannot rotate.")
    if data.test_time_step not in grid.TIME_STEPS:
        raise UserError(
            f"data.test_time_step is one of {grid.TIME_STEPS}, not {data.test_time_step}."
        )


def _film(data: ConfigDict) -> film.Film:
    return film.Film(data.mesh, data.size, data.scene, data.steps, data.frames, data.seed)


def _videos(data: ConfigDict) -> dict[grid.Parameters, Path]:
    key = cache.key(film.VERSION, dataclasses.asdict(_film(data)), data.masses)
    folder = cache.root() / "cloth" / f"{data.scene}-{key}"
    return {
        cloth: folder / f"{grid.file_stem(data.scene, cloth.stiffness, number)}.mp4"
        for number, cloth in enumerate(grid.paper_grid(data.masses))
    }


def _named_videos(root: Path, scene: str) -> Listing:
    if not root.is_dir():
        raise UserError(
            f"{root} should be a folder of videos named like PBD_Freefall_stf0.25_c0102.avi."
        )
    listing = file_names.listing(root, find_media(root))
    examples = [
        e for e in listing.examples if Path(e.path).name.casefold().startswith(f"pbd_{scene}")
    ]
    if not examples:
        raise UserError(
            f"{root} has no video named like {grid.file_stem(scene, 0.25, 102)}.avi. "
            "For another scene, set --config.data.scene."
        )
    return dataclasses.replace(listing, examples=examples)
