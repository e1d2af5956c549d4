"""Labelled files, as a builder lists them and as a run uses them."""

import collections
import dataclasses
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vidjax.base import cache
from vidjax.base.errors import UserError, bullets
from vidjax.data.events import Timeline
from vidjax.video import files

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """A stretch of a recording, by default the whole of it, with its target and its group."""

    id: str = ""  # unique, and the same after the data set has moved
    path: str = ""
    label: str = ""  # its class
    group: str = ""  # examples of one group stay in one split; "" stands alone
    split: str = ""  # "" leaves the choice to vidjax
    parameters: Mapping[str, float] = dataclasses.field(default_factory=dict)
    digest: str = ""  # of the file's bytes, once it has been read
    start: float = 0.0  # in seconds since the recording's first frame
    end: float | None = None  # None is the end of the recording
    value: float | None = None  # a number to estimate, alone or behind its class
    tags: tuple[str, ...] | None = None  # all the labels that apply, if there may be several
    has_frames: bool = False  # it is named like a still, but was found to be a clip when read

    def __post_init__(self) -> None:
        if not isinstance(self.path, str) and isinstance(self.path, os.PathLike):
            object.__setattr__(self, "path", os.fspath(self.path))
        if self.tags is not None and isinstance(self.tags, list | tuple | set | frozenset):
            object.__setattr__(self, "tags", tuple(sorted(set(self.tags), key=str)))
            object.__setattr__(self, "label", "; ".join(map(str, self.tags)))

    @property
    def labels(self) -> tuple[str, ...]:
        """Returns its tags, or else its one class, if it has any."""
        if self.tags is not None:
            return self.tags
        return (self.label,) if self.label else ()

    @property
    def is_plain_number(self) -> bool:
        """Returns whether its target is a number that has no class."""
        return self.value is not None and not self.label

    @property
    def is_labelled(self) -> bool:
        """Returns whether its target is known. Having none of the tags is a target too."""
        return bool(self.label) or self.tags is not None or self.value is not None

    @property
    def caption(self) -> str:
        """Returns its target, for people to read."""
        if self.is_plain_number:
            return f"{self.value:.6g}"
        return self.label or ("no tag" if self.is_labelled else "")

    def without_target(self) -> "Example":
        return dataclasses.replace(self, label="", tags=None, value=None)

    @property
    def target(self) -> str | float:
        """Returns what a model should answer. A task gives it its meaning."""
        return self.label if self.value is None else self.value

    @property
    def content(self) -> str:
        """Returns a name for the bytes and the span, which keys all that is computed from them."""
        if not self.is_stretch:
            return self.digest
        return cache.key(self.digest, float(self.start), self.end and float(self.end))

    @property
    def is_stretch(self) -> bool:
        """Returns whether it is only a part of its recording."""
        return (self.start, self.end) != (0, None)

    @property
    def name(self) -> str:
        """Returns its path, with its span if it has one, for messages."""
        if not self.is_stretch:
            return self.path
        end = "the end" if self.end is None else f"{self.end:g} s"
        return f"{self.path} ({self.start:g} s to {end})"

    @property
    def is_still(self) -> bool:
        return files.is_still(self.path) and not (self.has_frames or self.is_stretch)

    @property
    def fingerprints(self) -> frozenset[str]:
        """Returns short hashes, one of which it shares with any copy and any other of its group."""
        return frozenset(cache.key(name)[:16] for name in (self.digest, self.group) if name)


@dataclasses.dataclass(frozen=True)
class LeftOut:
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class Listing:
    """What a builder finds, before any file is opened."""

    examples: list[Example]
    class_order: tuple[str, ...] = ()  # by default, alphabetical with numbers in order
    ignored: list[LeftOut] = dataclasses.field(default_factory=list)
    task: str = "class"  # the one that suits the targets, unless `data.task` names another
    task_settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # such as their unit
    leaky: bool = False  # split at random, with no regard for groups or identical files
    grouped_by: str = ""  # where the groups came from, such as "the column subject"
    generated: bool = False  # its builder made the files, so it knows which are related
    reading: str = ""  # one sentence on how the data was read
    unused: list[str] = dataclasses.field(default_factory=list)  # files and columns
    timelines: list[Timeline] = dataclasses.field(default_factory=list)  # if it has segments
    background: str = ""  # the class of the time that no segment covers

    @property
    def classes(self) -> list[str]:
        labels = {label for example in self.examples for label in example.labels}
        known = [name for name in self.class_order if name in labels]
        return known + sorted(labels.difference(known), key=natural)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Readable examples, each with its digest, group and split."""

    classes: list[str]
    examples: list[Example]
    unreadable: list[LeftOut]
    dropped: list[LeftOut]
    task: str = "class"  # this and `task_settings` are as in its listing
    task_settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    leaky: bool = False
    target: list[Example] = dataclasses.field(default_factory=list)  # an unknown label is ""
    generated: bool = False  # this and `grouped_by` are as in its listing
    grouped_by: str = ""
    near_duplicates: int = 0  # the tolerance with which pictures were compared; 0 if they were not
    # The ids of the held-out examples that look much like a training example.
    same_scene: list[str] = dataclasses.field(default_factory=list)
    # These two are as in its listing.
    timelines: list[Timeline] = dataclasses.field(default_factory=list)
    background: str = ""
    reading: str = ""  # this and `unused` are as in its listing
    unused: list[str] = dataclasses.field(default_factory=list)

    def split(self, name: str) -> list[Example]:
        return [example for example in self.examples if example.split == name]

    def validated_on(self, others: Sequence[Example]) -> "Dataset":
        """Returns the data set with these added to its validation split."""
        added = [dataclasses.replace(example, split="validation") for example in others]
        return dataclasses.replace(self, examples=[*self.examples, *added])


def most_frames(examples: Iterable[Example], num_frames: int) -> int:
    """Returns the frames that a batch needs room for: stills are not padded to be videos."""
    return 1 if all(example.is_still for example in examples) else num_frames


def composed(text: str) -> str:
    """Returns text with each accented letter as one character; macOS stores two in file names."""
    return unicodedata.normalize("NFC", text)


def normalize_label(text: str) -> str:
    """Returns text without the differences of case and spacing."""
    return "".join(composed(text).casefold().split())


def find_class(name: str, classes: Sequence[str], where: str) -> str:
    """Returns the class that a user means by `name`. `where` says where they typed it."""
    for known in classes:
        if normalize_label(known) == normalize_label(name):
            return known
    raise UserError(f"{where}: there is no class {name!r}. The classes are:{bullets(classes)}")


def check_labels(labels: Iterable[str], source: object) -> None:
    """Raises for labels that are probably one class typed in two ways."""
    spellings = collections.defaultdict(set)
    for label in labels:
        spellings[normalize_label(label)].add(composed(label))
    alike = [" and ".join(map(repr, sorted(s))) for s in spellings.values() if len(s) > 1]
    if alike:
        raise UserError(
            f"{source} has labels that differ only in case or spaces. "
            f"Spell each class one way:{bullets(alike)}"
        )


def natural(label: str) -> tuple[list[str], str]:
    """Returns a key that sorts alphabetically, with numbers in order: 2 comes before 10."""
    parts = re.split(r"(\d+)", label)
    return [part.rjust(20, "0") if part.isdecimal() else part for part in parts], label
