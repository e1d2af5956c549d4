"""Cricket scenes, from labelled frames or from matches with tables of segments."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base.errors import UserError
from vidjax.data import layouts, matches, tables
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing

SCENES = (
    "bowling",
    "batting",
    "boundary",
    "close-up",
    "crowd",
)  # as the paper's tables number them
_SPELLINGS = {
    key: scene for n, scene in enumerate(SCENES) for key in (str(n), scene.replace("-", ""))
}


class Builder(VideoBuilder):
    name = "cricket"
    settings: ClassVar[Mapping[str, Any]] = {"only_scenes": True}

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        return cls.discover(layouts.existing(data.path), data)

    @classmethod
    def discover(cls, path: Path, data: ConfigDict) -> Listing:
        name = functools.partial(_checked, data.only_scenes)
        if segments := matches.find_tables(path):
            return _named(matches.listing(segments, name))
        found = layouts.discover(path)
        for table in [path] if path.is_file() else layouts.label_tables(path):
            for row in tables.read(table):
                name(row.label, f"{table}, line {row.line}")
        for example in found.examples:
            name(example.label, example.path)
        return _named(found)


def _scene(label: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"\.0$|[\s_-]", "", label.casefold()))


def _checked(only_scenes: bool, label: str, where: str) -> str:
    if only_scenes and _scene(label) is None:
        raise UserError(
            f"{where}: {label!r} is not one of the scenes ({', '.join(SCENES)}, or 0 to 4). "
            "To take the classes from the data, pass --config.data.only_scenes=false."
        )
    return label


def _named(found: Listing) -> Listing:
    """Gives the classes the scenes' names and order, if they are all scenes."""
    if not all(map(_scene, found.classes)):
        return found
    examples = [dataclasses.replace(e, label=str(_scene(e.label))) for e in found.examples]
    return dataclasses.replace(found, examples=examples, class_order=SCENES)
