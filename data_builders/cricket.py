"""Cricket scenes, from labelled frames or from matches with tables of segments."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base.errors import UserError
from vidjax.data import layouts
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing
from vidjax.data.formats import matches

# In the order in which the paper's tables number them.
SCENES = ("bowling", "batting", "boundary", "close-up", "crowd")
_BY_NUMBER = {str(number): scene for number, scene in enumerate(SCENES)}
_SPELLINGS = _BY_NUMBER | {scene.replace("-", ""): scene for scene in SCENES}


class Builder(VideoBuilder):
    name = "cricket"
    settings: ClassVar[Mapping[str, Any]] = {"only_scenes": True}

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        return _listing(layouts.existing(data.path), data, scoring=False)

    @classmethod
    def discover(cls, path: Path, data: ConfigDict) -> Listing:
        return _listing(path, data, scoring=True)


def _listing(path: Path, data: ConfigDict, scoring: bool) -> Listing:
    check = functools.partial(_checked, data.only_scenes)
    segment_tables = [] if data.columns else matches.find_tables(path)
    if segment_tables:
        return _named(matches.listing(segment_tables, check, scoring))
    found = layouts.discover(path, layouts.Options.of(data, scoring))
    if data.only_scenes and not all(map(_scene, found.classes)):
        # The tables are read again only to name the line that is wrong.
        for table in layouts.label_tables(path):
            for row in table.rows:
                check(row.label, table.where(row))
        for example in found.examples:
            check(example.label, example.path)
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
