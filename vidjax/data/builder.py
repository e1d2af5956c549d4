"""The base of every builder: from a list of labelled files to a checked, split data set."""

import abc
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from vidjax.base import plugins
from vidjax.base.errors import UserError
from vidjax.data import folds, labels, layouts, rare_classes, segments
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import SPLITS, Dataset, Example, Listing, normalize_label
from vidjax.data.formats import records
from vidjax.data.groups import with_groups


class VideoBuilder(abc.ABC):
    """Subclasses define `list_examples`. The files are read where they lie, and never copied."""

    name: ClassVar[str] = ""
    settings: ClassVar[Mapping[str, Any]] = {}  # its own keys under `data`, with their defaults

    @classmethod
    @abc.abstractmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        """Returns the examples for the `data` part of a config, quickly."""

    @classmethod
    def discover(cls, path: Path, data: ConfigDict) -> Listing:
        """Returns the examples of other data, on which a run of this builder is to be scored."""
        own = cls.list_examples(ConfigDict(data.to_dict() | {"path": str(path)}))
        return own if own.examples else cls.any_layout(path, data)

    @staticmethod
    def any_layout(path: Path, data: ConfigDict) -> Listing:
        """Reads data to score in whichever of the usual layouts it has."""
        return layouts.discover(path, layouts.Options.of(data, scoring=True))

    @classmethod  # noqa: B027  (Most builders have nothing to make.)
    def create_files(cls, data: ConfigDict) -> None:
        """Makes the listed files that do not exist yet, if this data set is generated."""

    @classmethod
    def create_test_files(cls, data: ConfigDict) -> None:
        """Makes at least those of the test split."""
        cls.create_files(data)

    @classmethod
    def calibration_examples(cls, data: ConfigDict) -> list[Example]:
        """Returns examples, with their digests, to calibrate on beside the validation split.

        They are of another source, so that a run's doubts hold beyond its own data. Each group is
        a kind of example for which the intervals must hold.
        """
        return []

    @classmethod
    def generates(cls, data: ConfigDict) -> bool:
        """Says whether it has files to make, which it has not if they come from records."""
        makes_files = cls.create_files.__func__ is not VideoBuilder.create_files.__func__  # type: ignore[attr-defined]
        return makes_files and not records.is_records(data.path)

    @classmethod
    def listing(cls, data: ConfigDict) -> Listing:
        """Returns the examples of the classes asked for, with their targets and groups."""
        is_records = records.is_records(data.path)
        found = layouts.discover(Path(data.path)) if is_records else cls.list_examples(data)
        found = with_targets(found, data, scoring=False)
        if is_records:
            return found
        found = segments.grouped_by_recording(with_groups(found, data.group_pattern))
        return rare_classes.without_confined(found, folds.rotates_test(data))

    @classmethod
    def listing_to_score(cls, path: Path, data: ConfigDict) -> Listing:
        """Returns the examples at `path` with their groups, for scoring a run of this builder."""
        is_records = records.is_records(path)
        found = layouts.discover(path) if is_records else cls.discover(path, data)
        found = with_targets(found, data, scoring=True)
        if is_records:
            return found
        found = with_groups(found, data.group_pattern, strict=False)
        return segments.grouped_by_recording(found, scoring=True)

    @classmethod
    def build(cls, data: ConfigDict, listing: Listing) -> Dataset:
        """Checks and splits the listed files."""
        if cls.generates(data):
            cls.create_files(data)
        dataset = checked_dataset(listing, data)
        in_order = [example for split in SPLITS for example in dataset.split(split)]
        return dataclasses.replace(dataset, examples=in_order)

    @classmethod
    def unused_keys(cls, data: ConfigDict, listing: Listing) -> dict[str, str]:
        """Returns the keys that can have no effect on this data, and what would make each count."""
        unused = {}
        rotates = folds.rotates_test(data)
        given_splits = set() if rotates else {example.split for example in listing.examples}
        if "test" in given_splits:
            unused["data.test_fraction"] = "it counts only for data that gives no test split"
        if data.folds:
            unused["data.validation_fraction"] = "it counts only without data.folds"
        elif "validation" in given_splits:
            unused["data.validation_fraction"] = (
                "it counts only for data that gives no validation split"
            )
        if not (data.folds or rotates):
            unused["data.fold"] = f"it counts only with one of {', '.join(folds.KEYS)}"
        if not listing.timelines:
            for key in segments.KEYS:
                unused[f"data.{key}"] = "it counts only for segments, which have a start and an end"
        if records.is_records(data.path):
            for key in ("test_fraction", "split", "group_pattern", *segments.KEYS, *cls.settings):
                unused[f"data.{key}"] = "it counts only when the records are built"
        elif "split" not in cls.settings and not cls.has_official_lists(data):
            unused["data.split"] = "it counts only for data with official splits, as UCF101 has"
        if rotates:
            for key in ("data.test_fraction", "data.split"):
                unused[key] = "it counts only where the test split does not rotate"
        if listing.generated:
            for key in ("data.group_pattern", "data.near_duplicates"):
                unused[key] = "it counts only for files of your own, not for generated data"
        elif "data.group_pattern" not in unused and _has_only_given_groups(listing, data):
            unused["data.group_pattern"] = "it counts only for examples that are given no group"
        return unused

    @classmethod
    def has_official_lists(cls, data: ConfigDict) -> bool:
        """Returns whether the data has UCF101's lists, among which `data.split` picks."""
        return False


def with_targets(listing: Listing, data: ConfigDict, scoring: bool) -> Listing:
    """Turns the labels as they were read into the targets that a config's `data` asks for."""
    found = labels.renamed(listing, data.task, data.rename, data.drop, strict=not scoring)
    # The background gets its examples only from the segments.
    classes = [name for name in data.classes if name != data.background or name in found.classes]
    if not scoring:
        found = labels.of_classes(found, classes)
    elif classes and data.background:
        # The other classes were background in training, and so they are here.
        wanted = set(map(normalize_label, classes))
        names = {name: name for name in found.classes if normalize_label(name) in wanted}
        found = (
            labels.relabelled(found, names) if names else dataclasses.replace(found, examples=[])
        )
    return labels.for_task(segments.as_examples(found, listing, data), data.task)


def _has_only_given_groups(listing: Listing, data: ConfigDict) -> bool:
    """Returns whether every example has a group, and not the one that its name would give."""
    if not all(example.group for example in listing.examples):
        return False
    ungrouped = [dataclasses.replace(example, group="") for example in listing.examples]
    by_name = with_groups(Listing(ungrouped), data.group_pattern, strict=False)
    pairs = zip(listing.examples, by_name.examples, strict=True)
    return all(given.group != named.group for given, named in pairs)


def load_builder(name: str) -> type[VideoBuilder]:
    """Returns the `Builder` class of a bundled builder, or of the Python file at that path."""
    path = plugins.locate(name, "data_builders")
    builder = getattr(plugins.load(path), "Builder", None)
    if not (isinstance(builder, type) and issubclass(builder, VideoBuilder)):
        raise UserError(f"{path} must define a class Builder(VideoBuilder).")
    return builder
