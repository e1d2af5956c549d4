"""The keys of a config that decide how data is read."""

import dataclasses
from typing import Self

from ml_collections import ConfigDict


@dataclasses.dataclass(frozen=True)
class Options:
    split: int = 1  # which official split, of a data set that has several
    columns: tuple[str, ...] = ()  # what a table's columns mean
    class_level: int = 0  # the level of the class folders, from 1 at the top; 0 finds it
    task: str = ""  # "" leaves it to the data
    scoring: bool = False  # the data will not be split, so it may have however few groups
    pictures: str = ""  # "frames" or "stills", for the pictures in a folder; "" looks at them

    @classmethod
    def of(cls, data: ConfigDict, scoring: bool = False) -> Self:
        """Returns the options in the `data` part of a config."""
        return cls(
            data.split, tuple(data.columns), data.class_level, data.task, scoring, data.pictures
        )


DEFAULT = Options()
