"""Writing a data set's videos as ArrayRecord shards, with the files that TFDS needs to read them.

TFDS's builder classes are not used. Without TensorFlow they either stop at 1,000 MiB or hold a
whole shard in memory, and they reuse an earlier build of data that has changed.
"""

import collections
import contextlib
import dataclasses
import hashlib
import io
import itertools
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter

from vidjax.base import progress
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.base.outputs import Writer
from vidjax.data.examples import SPLITS, Dataset, Example
from vidjax.data.formats.records import FORMAT_VERSION, RECORDINGS_SPLIT, Shard
from vidjax.data.recordings import recording
from vidjax.video import Encoded
from vidjax.video.source import open_bytes

NAME = "videos"
PATTERN = f"{NAME}-*.array_record-[0-9]*-of-[0-9]*"
METADATA_FILES = ("features.json", "label.labels.txt", "metadata.json", "dataset_info.json")

RECORD_BYTES = 32 << 20  # of video, at most. It bounds the memory of writing and of reading.
SHARD_BYTES = 256 << 20
SHARD_RECORDS = 4096  # Opening a shard takes longer the more records it has.

# One record to a chunk gives random access, and video does not compress any further.
_WRITER_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"


@dataclasses.dataclass(frozen=True)
class _Record:
    """An example, or one part of a file in the split of recordings."""

    example: Example
    size: int  # of the video that it holds
    offset: int = 0  # of that within the file
    parts: range = range(0)  # an example's records in the split of recordings


def write(dataset: Dataset, writer: Writer) -> tuple[list[Shard], dict[str, tuple[int, int]]]:
    """Returns the shards, and for each file's digest its first record and how many it has."""
    by_split = _plan(dataset.examples)
    encoder = _Encoder(dataset)
    total = sum(map(len, by_split.values()))
    ticks = iter(progress.bar(range(total), "Writing", "record"))
    shards = []
    for split, split_records in by_split.items():
        batches = _in_shards(split_records)
        for number, batch in enumerate(batches):
            name = f"{NAME}-{split}.array_record-{number:05d}-of-{len(batches):05d}"
            sizes: list[int] = []
            serialized = (
                encoder.serialize(record) for record, _ in zip(batch, ticks, strict=False)
            )
            writer.write(name, _write_shard, serialized, sizes)
            shards.append(Shard(name, split, len(batch), sizes[0]))
    next(ticks, None)  # This closes the bar.
    _write_metadata(dataset, encoder.features, shards, writer)
    return shards, _locations(list(itertools.chain(*by_split.values())))


def _plan(examples: Sequence[Example]) -> dict[str, list[_Record]]:
    """Puts a file in its example's record, unless it is long or several stretches share it."""
    uses = collections.Counter(example.digest for example in examples)
    sizes: dict[str, int] = {}
    parts: dict[str, range] = {}
    by_split: dict[str, list[_Record]] = {split: [] for split in (*SPLITS, RECORDINGS_SPLIT)}
    shared = by_split[RECORDINGS_SPLIT]
    for example in examples:
        if example.digest not in sizes:
            sizes[example.digest] = _size(recording(example))
        size = sizes[example.digest]
        is_whole = example.content == example.digest
        if size <= RECORD_BYTES and (is_whole or uses[example.digest] == 1):
            by_split[example.split].append(_Record(example, size))
            continue
        if example.digest not in parts:
            first = len(shared)
            for offset in range(0, size, RECORD_BYTES):
                shared.append(_Record(example, min(RECORD_BYTES, size - offset), offset))
            parts[example.digest] = range(first, len(shared))
        by_split[example.split].append(_Record(example, 0, parts=parts[example.digest]))
    return {split: found for split, found in by_split.items() if found}


def _size(source: Path | Encoded) -> int:
    with open_bytes(source) as file:
        return file.seek(0, io.SEEK_END)


def _in_shards(records: Sequence[_Record]) -> list[list[_Record]]:
    shards: list[list[_Record]] = [[]]
    filled = 0
    for record in records:
        is_full = filled + record.size > SHARD_BYTES or len(shards[-1]) == SHARD_RECORDS
        if shards[-1] and is_full:
            shards.append([])
            filled = 0
        shards[-1].append(record)
        filled += record.size
    return shards


def _locations(records: Sequence[_Record]) -> dict[str, tuple[int, int]]:
    locations: dict[str, tuple[int, int]] = {}
    for number, record in enumerate(records):
        digest = record.example.digest
        if record.offset:
            first, count = locations[digest]
            locations[digest] = (first, count + 1)
        elif record.size:
            locations[digest] = (number, 1)
    return locations


def _write_shard(path: Path, serialized: Iterator[bytes], sizes: list[int]) -> None:
    """Writes the records, and appends the file's size to `sizes`."""
    try:
        with contextlib.closing(ArrayRecordWriter(str(path), _WRITER_OPTIONS)) as shard:
            for record in serialized:
                shard.write(record)
    except RuntimeError as error:  # ArrayRecord has no other error for a full disk.
        raise UserError(f"Cannot write {path.name}: {error}") from error
    sizes.append(path.stat().st_size)


class _Encoder:
    """Turns records into bytes. It must be given the parts of a file in their order."""

    def __init__(self, dataset: Dataset):
        self._numbers = {name: number for number, name in enumerate(dataset.classes)}
        names = {name for example in dataset.examples for name in example.parameters}
        # TFDS reads a slash in a feature's name as nesting. The index has every parameter.
        self._parameters = sorted(name for name in names if name and "/" not in name)
        self._has_tags = any(example.tags is not None for example in dataset.examples)
        self.features = _features(dataset.classes, self._parameters, self._has_tags)
        self._hash = hashlib.sha256()

    def serialize(self, record: _Record) -> bytes:
        example = record.example
        text = {"id": example.id, "group": example.group, "digest": example.digest}
        text["file_name"] = Path(example.path).name
        fields: dict[str, Any] = {
            name: value.encode(errors="surrogateescape") for name, value in text.items()
        }
        fields |= {
            "label": self._numbers.get(example.label, -1) if example.tags is None else -1,
            "value": np.float64(math.nan if example.value is None else example.value),
            "start": np.float64(example.start),
            "end": np.float64(math.inf if example.end is None else example.end),
            "video": self._video(record) if record.size else b"",
            "first_part": record.parts.start,
            "num_parts": len(record.parts),
        }
        if self._has_tags:
            fields["tags"] = [self._numbers[tag] for tag in example.labels]
        if self._parameters:
            fields["parameters"] = {
                name: np.float64(example.parameters.get(name, math.nan))
                for name in self._parameters
            }
        serialized: bytes = self.features.serialize_example(fields)
        return serialized

    def _video(self, record: _Record) -> bytes:
        """Returns the record's bytes, and raises at a file's end if they are not its digest's."""
        example = record.example
        if record.offset == 0:
            self._source, self._hash = recording(example), hashlib.sha256()
        with open_bytes(self._source) as file:
            file.seek(record.offset)
            content = file.read(record.size)
            is_last_part = not file.read(1)
        self._hash.update(content)
        if is_last_part and self._hash.hexdigest() != example.digest:
            raise UnreadableFileError(example.path, "has changed since it was listed")
        return content


def _features(classes: Sequence[str], parameters: Sequence[str], has_tags: bool) -> Any:
    def exact_number() -> Any:
        # Without this encoding, TFDS would round it to float32.
        return tfds.features.Tensor(shape=(), dtype=np.float64, encoding="bytes")

    # TFDS keeps class names one to a line, and trims them.
    if classes and all(name and name == name.strip() and name.isprintable() for name in classes):
        label = tfds.features.ClassLabel(names=classes)
    else:
        label = tfds.features.ClassLabel(num_classes=len(classes))
    features = {
        **{name: tfds.features.Text() for name in ("id", "group", "digest", "file_name")},
        **{name: exact_number() for name in ("value", "start", "end")},
        "label": label,
        "video": tfds.features.Tensor(shape=(), dtype=np.str_),
        "first_part": np.int64,
        "num_parts": np.int64,
    }
    if has_tags:
        features["tags"] = tfds.features.Sequence(np.int64)
    if parameters:
        features["parameters"] = {name: exact_number() for name in parameters}
    return tfds.features.FeaturesDict(features)


def _write_metadata(
    dataset: Dataset, features: Any, shards: Sequence[Shard], writer: Writer
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        version = tfds.core.Version(f"{FORMAT_VERSION}.0.0")
        identity = tfds.core.DatasetIdentity(NAME, version, data_dir=scratch, module_name="vidjax")
        info = tfds.core.DatasetInfo(
            builder=identity,
            description="Labelled videos, written by `vidjax build`.",
            features=features,
            supervised_keys=("video", "label"),
            metadata=tfds.core.MetadataDict(classes=dataset.classes),
        )
        info.set_file_format("array_record")
        splits = []
        for split, own in itertools.groupby(shards, key=lambda shard: shard.split):
            lengths, sizes = zip(*((shard.records, shard.size) for shard in own), strict=True)
            splits.append(tfds.core.SplitInfo(split, list(lengths), num_bytes=sum(sizes)))
        info.set_splits(tfds.core.SplitDict(splits))
        info.write_to_directory(scratch)
        for name in METADATA_FILES:
            if Path(scratch, name).exists():
                writer.write(name, _copy, Path(scratch, name))


def _copy(target: Path, source: Path) -> None:
    shutil.copyfile(source, target)
