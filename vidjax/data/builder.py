"""The base of every TFDS builder: from a list of labelled files to a checked, split data set."""

import abc
import contextlib
import dataclasses
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from vidjax.base import cache, plugins
from vidjax.base.errors import UserError, bullets
from vidjax.data import layouts
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import SPLITS, Dataset, Example, Listing
from vidjax.data.groups import with_groups

_TEXT = ("id", "path", "group", "digest")

# Or TFDS asks a public bucket about every data set, by name.
tfds.core.utils.gcs_utils._is_gcs_disabled = True


class VideoBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Subclasses define `list_examples`.

    A record refers to its video by path and digest, so that a user's data is never copied.
    """

    VERSION = tfds.core.Version("1.0.0")

    @classmethod
    @abc.abstractmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        """Returns the examples for the `data` part of a config, quickly."""

    @classmethod
    def discover(cls, path: Path, data: ConfigDict) -> Listing:
        """Returns the examples of other data, on which a run of this builder is to be scored."""
        return layouts.discover(path, data.split)

    @classmethod
    def create_files(cls, data: ConfigDict) -> None:
        """Makes the listed files that do not exist yet, if this data set is generated."""

    @classmethod
    def create_test_files(cls, data: ConfigDict) -> None:
        """Makes at least those of the test split."""
        cls.create_files(data)

    @classmethod
    def listing(cls, data: ConfigDict) -> Listing:
        """Returns the examples of the classes asked for, with their groups."""
        found = cls.list_examples(data)
        if unknown := [name for name in data.classes if name not in found.classes]:
            raise UserError(
                f"data.classes names {unknown[0]!r}, but the data has:{bullets(found.classes)}"
            )
        examples = [e for e in found.examples if not data.classes or e.label in data.classes]
        found = dataclasses.replace(found, examples=examples)
        return with_groups(found, data.group_pattern)

    @classmethod
    def build(cls, data: ConfigDict, listing: Listing) -> Dataset:
        """Checks and splits the listed files, and returns them as TFDS has stored them."""
        cls.create_files(data)
        dataset = checked_dataset(listing, data)
        # TFDS reuses whatever it finds in its folder, so the folder is named after the content.
        content = cache.key(dataset.classes, list(map(dataclasses.asdict, dataset.examples)))
        (home := cache.root() / "datasets" / content).mkdir(parents=True, exist_ok=True)
        # A builder looks at its folder as it is made, so that too must wait for the lock.
        with filelock.FileLock(home / "lock"):
            return dataclasses.replace(dataset, examples=cls(dataset, home).stored_examples())

    def __init__(self, dataset: Dataset, home: Path) -> None:
        self._dataset = dataset
        super().__init__(data_dir=home, file_format="array_record")

    def stored_examples(self) -> list[Example]:
        # TFDS prints banners, and draws bars for work that takes no time.
        tfds.disable_progress_bar()
        with contextlib.redirect_stdout(io.StringIO()):
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
        return [
            Example(
                **{name: record[name].decode(errors="surrogateescape") for name in _TEXT},
                label=self._dataset.classes[record["label"]],
                split=split,
                parameters={k: float(v) for k, v in record.get("parameters", {}).items()},
            )
            for split in SPLITS
            for record in self.as_data_source(split=split)
        ]

    def _info(self) -> tfds.core.DatasetInfo:
        features: dict[str, Any] = {name: tfds.features.Text() for name in _TEXT}
        # Names go in the metadata: ClassLabel would trim them and read "01" as a class number.
        features["label"] = tfds.features.ClassLabel(num_classes=len(self._dataset.classes))
        if parameters := self._dataset.examples[0].parameters:
            exact = tfds.features.Tensor(shape=(), dtype=np.float64, encoding="bytes")
            features["parameters"] = dict.fromkeys(parameters, exact)
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(classes=self._dataset.classes),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        return {split: [functools.partial(self._records, split)] for split in SPLITS}

    def _records(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        for place, example in enumerate(self._dataset.split(split)):
            record = {n: getattr(example, n).encode(errors="surrogateescape") for n in _TEXT}
            record["label"] = self._dataset.classes.index(example.label)
            if example.parameters:
                record["parameters"] = {k: np.float64(v) for k, v in example.parameters.items()}
            yield place, record


def load_builder(name: str) -> type[VideoBuilder]:
    """Returns the `Builder` class of a bundled builder, or of the Python file at that path."""
    path: Path = plugins.locate(name, "data_builders")
    with tfds.core.registered.skip_registration():
        builder = getattr(plugins.load(path), "Builder", None)
    if not (isinstance(builder, type) and issubclass(builder, VideoBuilder)):
        raise UserError(f"{path} must define a class Builder(VideoBuilder).")
    return builder
